//! Schedules: the adjoints of broadcasts, all-gathers, reductions and scans.
//!
//! A collective need not synchronise its ranks (MPI 3.1, sections 5.1 and 5.13). So the adjoint of a rank's operand
//! may wait only for the ranks whose results used that operand; waiting for any other to reach the collective in its
//! sweep can deadlock. Forwarding a message, or supplying an operand's values, needs no such wait: every rank does
//! that from the start of the sweep.

mod algorithms;

pub(super) use self::algorithms::ScheduleComm;
use self::algorithms::add;
use super::any_tape::AnyTape;
use super::channel::Address;
use super::journal::{CollectiveAdjoint, CollectiveEnd, Schedule};
use super::rule::{Replay, Rule, keep_winners};
use crate::error::Result;
use crate::support::pool::Bytes;

/// Runs this rank's part in the adjoint of a collective. `end` is `None` if the collective's request was dropped.
///
/// It gets the adjoints of this rank's result from the inbox, and leaves those of its operand there.
pub(super) async fn run(
    mut comm: ScheduleComm<'_>,
    collective: &CollectiveAdjoint<'_>,
    end: Option<&CollectiveEnd<'_>>,
    tape: &dyn AnyTape,
) -> Result<()> {
    let (channel, inbox, width) = (comm.channel, comm.inbox, tape.width());
    let address = |round, peer| Address { key: collective.key, round, peer };
    let of_own_result = async || match end.and_then(|end| end.result) {
        Some((key, _)) if key == collective.key => inbox.receive(address(Address::RESULT, channel.rank)).await,
        _ => Bytes::zeros(collective.result_reals * width),
    };
    // First the transposed collective brings together the adjoints of all results that this rank's operand went into.
    let of_results = match collective.schedule {
        Schedule::Reduce(root) => comm.reduce(root, of_own_result().await).await?,
        Schedule::Broadcast(root) => Some(comm.broadcast(root, of_own_result().await).await?),
        Schedule::AllReduce => Some(comm.all_reduce(of_own_result().await).await?),
        Schedule::ReduceScatter(sizes) => Some(comm.reduce_scatter(sizes, width, of_own_result().await).await?),
        Schedule::AllGather(sizes) => Some(comm.all_gather(sizes, width, of_own_result().await).await?),
        Schedule::InterReduce { to, alone } => {
            let sum = if alone { Some(of_own_result().await) } else { comm.reduce(0, of_own_result().await).await? };
            return sum.map_or(Ok(()), |sum| channel.send(inbox.sweep, address(Address::BETWEEN_GROUPS, to), sum));
        }
        Schedule::InterBroadcast { from, alone } => {
            let sum = if alone || comm.rank == 0 {
                inbox.receive(address(Address::BETWEEN_GROUPS, from)).await
            } else {
                Bytes::default()
            };
            Some(if alone { sum } else { comm.broadcast(0, sum).await? })
        }
        Schedule::ReverseScan { exclusive } => {
            Some(reverse_scan(&mut comm, collective, exclusive, of_own_result, tape).await?)
        }
    };
    // Then the op's rule gives the operand its share. A reverse scan has applied the rule on its way.
    let of_operand = match (of_results, collective.rule, collective.schedule) {
        (None, ..) => return Ok(()),
        (Some(adjoint), Rule::Sum, _) | (Some(adjoint), _, Schedule::ReverseScan { .. }) => adjoint,
        (Some(adjoint), Rule::FirstWinner, _) => {
            let winners = end.expect("only blocking calls have this rule").winners;
            share_of_first_winner(&mut comm, winners, adjoint, width).await?
        }
        (Some(adjoint), Rule::Replay(op), _) => {
            share_by_replay(&mut comm, op, collective.operand, adjoint, tape).await?
        }
    };
    if !collective.operand_slots.is_empty() {
        inbox.insert(address(Address::OPERAND, channel.rank), of_operand);
    }
    Ok(())
}

/// Keeps the adjoints of the elements where this rank's operand equals the result, and no lower rank's does.
async fn share_of_first_winner(
    comm: &mut ScheduleComm<'_>,
    winners: &[u8],
    mut adjoint: Bytes,
    width: usize,
) -> Result<Bytes> {
    let mut own = Bytes::copy_of(winners);
    comm.butterfly(own.clone(), |mut half, other, is_lower| {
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
    comm: &mut ScheduleComm<'_>,
    op: Replay,
    operand: &[u8],
    mut adjoint: Bytes,
    tape: &dyn AnyTape,
) -> Result<Bytes> {
    let (items, mut path) = (operand.len() / op.item.bytes, Vec::new());
    comm.butterfly(padded(operand), |own, other, is_lower| {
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

/// The transpose of a scan by doubling, in which each rank combines its partial result with that of the rank 1, 2,
/// 4, ... places before it. For an op other than a sum, that scan is first run again to get the partial results.
async fn reverse_scan(
    comm: &mut ScheduleComm<'_>,
    collective: &CollectiveAdjoint<'_>,
    exclusive: bool,
    of_own_result: impl AsyncFn() -> Bytes,
    tape: &dyn AnyTape,
) -> Result<Bytes> {
    let (rank, size) = (comm.rank, comm.size());
    let mut operands = Vec::new();
    comm.begin_phase();
    if let Rule::Replay(op) = collective.rule {
        let mut partial = padded(collective.operand);
        for (step, distance) in comm.doublings() {
            if rank + distance < size {
                comm.send(rank + distance, step, partial.clone())?;
            }
            if distance <= rank {
                let before = comm.receive(rank - distance, step).await;
                let combined = op.combined(collective.operand.len() / op.item.bytes, &before, &partial);
                operands.push((before, std::mem::replace(&mut partial, combined)));
            }
        }
    }

    let mut adjoint = of_own_result().await;
    comm.begin_phase();
    if exclusive {
        // An exclusive scan is an inclusive one shifted up by a rank, so the adjoints shift down. The last rank's is 0.
        let words = adjoint.words().len();
        if rank > 0 {
            comm.send(rank - 1, 0, adjoint)?;
        }
        adjoint = if rank + 1 < size { comm.receive(rank + 1, 0).await } else { Bytes::zeros(words) };
    }

    comm.begin_phase();
    for (step, distance) in comm.doublings().rev() {
        if distance <= rank {
            let of_before;
            [of_before, adjoint] = match (collective.rule, operands.pop()) {
                (Rule::Replay(op), Some((before, own))) => op.pull_back(tape, &before, &own, &adjoint)?,
                _ => [adjoint.clone(), adjoint],
            };
            comm.send(rank - distance, step, of_before)?;
        }
        if rank + distance < size {
            add(adjoint.words_mut(), comm.receive(rank + distance, step).await.words());
        }
    }
    Ok(adjoint)
}
