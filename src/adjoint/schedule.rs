//! The adjoints of broadcasts, all-gathers, reductions and scans.
//!
//! What a rank is owed may depend only on the ranks whose results depended on its operand: only of those does the
//! forward program prove that the sweep reaches them first. Operands are at hand from the start.

use super::any_tape::AnyTape;
use super::channel::Address;
use super::link::{Link, add};
use super::rule::keep_winners;
use super::{CollectiveAdjoint, CollectiveEnd, Replay, Rule, Schedule};
use crate::error::Result;
use crate::support::pool::Bytes;

/// Runs this rank's part in a flow. `completed` is `None` if the collective's request was dropped.
pub(super) async fn run(
    mut link: Link<'_>,
    flow: &CollectiveAdjoint<'_>,
    completed: Option<&CollectiveEnd<'_>>,
    tape: &dyn AnyTape,
) -> Result<()> {
    let (post, width) = (link.post, tape.width());
    let address = |round, peer| Address { key: flow.key, round, peer };
    let seed = async || match completed.and_then(|completed| completed.result) {
        Some((key, _)) if key == flow.key => post.receive(address(Link::SEED, post.channel.rank)).await,
        _ => Bytes::zeros(flow.result_reals * width),
    };
    let of_result = match flow.schedule {
        Schedule::SumTo(root) => link.sum_to(root, seed().await).await?,
        Schedule::SpreadFrom(root) => Some(link.spread_from(root, seed().await).await?),
        Schedule::SumForAll => Some(link.sum_for_all(seed().await).await?),
        Schedule::SumAndScatter(sizes) => Some(link.sum_and_scatter(sizes, width, seed().await).await?),
        Schedule::GatherForAll(sizes) => Some(link.gather_for_all(sizes, width, seed().await).await?),
        Schedule::SumAcross { to, alone } => {
            let sum = if alone { Some(seed().await) } else { link.sum_to(0, seed().await).await? };
            return sum.map_or(Ok(()), |sum| post.send(address(Link::ACROSS, to), sum));
        }
        Schedule::SpreadAcross { from, alone } => {
            let sum = if alone || link.rank == 0 {
                post.receive(address(Link::ACROSS, from)).await
            } else {
                Bytes::default()
            };
            Some(if alone { sum } else { link.spread_from(0, sum).await? })
        }
        Schedule::Suffix { exclusive } => Some(scan(&mut link, flow, exclusive, seed, tape).await?),
    };
    let owed = match (of_result, flow.rule, flow.schedule) {
        (None, ..) => return Ok(()),
        (Some(adjoint), Rule::Sum, _) | (Some(adjoint), _, Schedule::Suffix { .. }) => adjoint,
        (Some(adjoint), Rule::FirstWinner, _) => {
            let winners = completed.expect("only blocking calls have this rule").winners;
            share_of_first_winner(&mut link, winners, adjoint, width).await?
        }
        (Some(adjoint), Rule::Replay(op), _) => share_by_replay(&mut link, op, flow.operand, adjoint, tape).await?,
    };
    if flow.operand_slots.is_empty() { Ok(()) } else { post.send(address(Link::OWED, post.channel.rank), owed) }
}

async fn share_of_first_winner(link: &mut Link<'_>, winners: &[u8], mut adjoint: Bytes, width: usize) -> Result<Bytes> {
    let mut own = Bytes::copy_of(winners);
    link.butterfly(own.clone(), |mut half, other, is_lower| {
        let bits = bytemuck::cast_slice::<f64, u64>(other.words());
        bytemuck::cast_slice_mut::<f64, u64>(half.words_mut())
            .iter_mut()
            .zip(bits)
            .for_each(|(mask, other)| *mask |= other);
        if !is_lower {
            bytemuck::cast_slice_mut::<f64, u64>(own.words_mut())
                .iter_mut()
                .zip(bits)
                .for_each(|(mask, lower)| *mask &= !lower);
        }
        half
    })
    .await?;
    keep_winners(adjoint.words_mut(), width, bytemuck::cast_slice(own.words()));
    Ok(adjoint)
}

/// An operand as the channel carries it, in whole words.
fn padded(operand: &[u8]) -> Bytes {
    let mut bytes = Bytes::copy_of(operand);
    bytes.append(&[0; 8][..operand.len().next_multiple_of(8) - operand.len()]);
    bytes
}

/// Recomputes the partial results on this rank's way up the tree, and pulls the adjoint back down that way.
async fn share_by_replay(
    link: &mut Link<'_>,
    op: Replay,
    operand: &[u8],
    mut adjoint: Bytes,
    tape: &dyn AnyTape,
) -> Result<Bytes> {
    let (items, mut path) = (operand.len() / op.item.bytes, Vec::new());
    link.butterfly(padded(operand), |own, other, is_lower| {
        let (left, right) = if is_lower { (own, other) } else { (other, own) };
        let combined = op.combined(items, &left, &right);
        path.push((left, right, is_lower));
        combined
    })
    .await?;
    for (left, right, is_lower) in path.into_iter().rev() {
        let [of_left, of_right] = op.pull_back(tape, &left, &right, &adjoint)?;
        adjoint = if is_lower { of_left } else { of_right };
    }
    Ok(adjoint)
}

/// The transpose of a scan by doubling, in which each rank combines what it has with what lies 1, 2, 4, ... before.
async fn scan(
    link: &mut Link<'_>,
    flow: &CollectiveAdjoint<'_>,
    exclusive: bool,
    seed: impl AsyncFn() -> Bytes,
    tape: &dyn AnyTape,
) -> Result<Bytes> {
    let (rank, size) = (link.rank, link.size());
    let mut operands = Vec::new();
    link.begin_pattern();
    if let Rule::Replay(op) = flow.rule {
        let mut partial = padded(flow.operand);
        for (step, distance) in link.doublings() {
            if rank + distance < size {
                link.send(rank + distance, step, partial.clone())?;
            }
            if distance <= rank {
                let before = link.receive(rank - distance, step).await;
                let combined = op.combined(flow.operand.len() / op.item.bytes, &before, &partial);
                operands.push((before, std::mem::replace(&mut partial, combined)));
            }
        }
    }

    let mut adjoint = seed().await;
    link.begin_pattern();
    if exclusive {
        // Each rank's result is the inclusive one of the rank before it, and the last of those reaches nobody.
        let words = adjoint.words().len();
        if rank > 0 {
            link.send(rank - 1, 0, adjoint)?;
        }
        adjoint = if rank + 1 < size { link.receive(rank + 1, 0).await } else { Bytes::zeros(words) };
    }

    link.begin_pattern();
    for (step, distance) in link.doublings().rev() {
        if distance <= rank {
            let of_before;
            [of_before, adjoint] = match (flow.rule, operands.pop()) {
                (Rule::Replay(op), Some((before, own))) => op.pull_back(tape, &before, &own, &adjoint)?,
                _ => [adjoint.clone(), adjoint],
            };
            link.send(rank - distance, step, of_before)?;
        }
        if rank + distance < size {
            add(adjoint.words_mut(), link.receive(rank + distance, step).await.words());
        }
    }
    Ok(adjoint)
}
