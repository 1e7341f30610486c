//! The agreement that opens every sweep: one all-reduce, which shows whether the ranks' proposals fit together.

use super::diagnosis::diagnose;
use super::proposal::{Proposal, objectives_agree};
use crate::adjoint::schedule::ScheduleComm;
use crate::error::{Result, Verdict};
use crate::support::pool::Bytes;
use crate::wire::mix;

/// The proposals of one or more ranks, as a message. Its words are, in order:
///
/// - the sum of the checksum's terms, which over all ranks is zero if their events and their settings match;
/// - the flags below, each set if any rank sets it;
/// - the values of the replicated objectives;
/// - for each of those, the lowest rank on which it is a variable, or infinity.
struct Summary(Bytes);

impl Summary {
    const HEAD_WORDS: usize = 2;
    /// A rank has a fault, or objectives differ.
    const IS_FAULTY: u64 = 1;
    const HAS_IMPORTS: u64 = 2;
    const LACKS_LISTS: u64 = 4;

    fn of(proposal: &Proposal<'_>) -> Self {
        let Proposal { record, objectives, fault, .. } = proposal;
        let (tape, replicated) = (&record.tape, record.replicated.borrow());
        let common = record.membership.ring_share(mix([tape.directions() as u64, tape.value_words() as u64]));
        let of_inputs = replicated.iter().map(|(&id, inputs)| inputs.sharers.ring_share(mix([id, inputs.digest()])));
        let checksum = proposal.checksum_terms().map(|(_, term)| term).chain(of_inputs).fold(common, u64::wrapping_add);

        let flags = [
            (fault.is_some(), Self::IS_FAULTY),
            (proposal.has_imports, Self::HAS_IMPORTS),
            (!proposal.has_lists, Self::LACKS_LISTS),
        ];
        let flags = flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).sum();
        let mut bytes = Bytes::copy_of(bytemuck::bytes_of(&[checksum, flags]));
        bytes.append(bytemuck::cast_slice(objectives.values));
        for &is_active in objectives.are_active {
            bytes.append(&if is_active { record.membership.rank as f64 } else { f64::INFINITY }.to_ne_bytes());
        }
        Self(bytes)
    }

    fn head(&self) -> [u64; Self::HEAD_WORDS] {
        std::array::from_fn(|index| self.0.words()[index].to_bits())
    }

    /// The objectives' values, and the ranks that seed them.
    fn objectives(&self) -> (&[f64], &[f64]) {
        let tail = &self.0.words()[Self::HEAD_WORDS..];
        tail.split_at(tail.len() / 2)
    }

    fn merge(mut self, higher: &Self) -> Self {
        let (([sum, flag], (values, _)), [their_sum, their_flag]) = ((self.head(), self.objectives()), higher.head());
        let (their_values, their_ranks) = higher.objectives();
        let flag = flag | their_flag | if objectives_agree(values, their_values) { 0 } else { Self::IS_FAULTY };
        let ranks_start = Self::HEAD_WORDS + values.len();
        let words = self.0.words_mut();
        words[..Self::HEAD_WORDS].copy_from_slice(&[sum.wrapping_add(their_sum), flag].map(f64::from_bits));
        words[ranks_start..].iter_mut().zip(their_ranks).for_each(|(rank, theirs)| *rank = rank.min(*theirs));
        self
    }
}

/// What the ranks have agreed to.
pub(super) struct Agreed {
    /// The indices of the objectives that this rank seeds.
    pub seeded_here: Vec<usize>,
    /// Whether any rank has imports.
    pub has_imports: bool,
    /// Whether every rank has lists of them that serve this sweep.
    pub has_lists: bool,
}

/// Decides with the other ranks whether to sweep.
///
/// An `Err` means that there is no verdict, because the channel has failed.
pub(super) async fn agree(mut comm: ScheduleComm<'_>, proposal: Proposal<'_>) -> Result<Verdict<Agreed>> {
    let merge = |own, other, is_lower| {
        let (lower, higher) = if is_lower { (own, other) } else { (other, own) };
        Summary(lower).merge(&Summary(higher)).0
    };
    let all = Summary(comm.butterfly(Summary::of(&proposal).0, merge).await?);
    let [checksum, flags] = all.head();
    if checksum != 0 || flags & Summary::IS_FAULTY != 0 {
        return diagnose(comm, proposal).await.map(Verdict::Refused);
    }
    let ranks = all.objectives().1.iter().enumerate();
    Ok(Verdict::Accepted(Agreed {
        seeded_here: ranks.filter(|&(_, &rank)| rank == comm.rank as f64).map(|(index, _)| index).collect(),
        has_imports: flags & Summary::HAS_IMPORTS != 0,
        has_lists: flags & Summary::LACKS_LISTS == 0,
    }))
}
