//! Who has which identifiers.
//!
//! Identifiers are dealt out in blocks, to the job's ranks in turn, from a random start. So the owner of any
//! identifier follows from a division, and one from an earlier job is almost surely nobody's.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::run::{Run, find};
use super::{Id, TapeId, lock};

/// The identifiers in a block. A place in one fits a `u32`.
pub const BLOCK: Id = 1 << 32;

/// The most blocks for one rank. A small job thus leaves most bit patterns to nobody.
const MOST_BLOCKS: u64 = 1 << 22;

/// Jobs deal from here on. Below it, each process deals to itself until it joins one.
const FIRST_OF_JOBS: Id = 1 << 62;

/// The start of the present deal, to be read without a lock.
static DEAL_START: AtomicU64 = AtomicU64::new(0);

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(|| {
    let deal = Deal { start: BLOCK + random(FIRST_OF_JOBS / 4), ranks: 1, rank: 0, taken: 0, job: None };
    RwLock::new(Registry { deal, blocks: Vec::new(), leftovers: Vec::new() })
});

struct Registry {
    deal: Deal,
    /// This process's blocks, by their ascending first identifiers.
    blocks: Vec<(Id, Arc<Published>)>,
    /// What threads that have ended left of their blocks.
    leftovers: Vec<Claim>,
}

struct Deal {
    start: Id,
    ranks: u64,
    rank: u64,
    /// How many blocks this rank has taken.
    taken: u64,
    /// None unless other ranks take part.
    job: Option<Job>,
}

#[derive(Clone, Copy)]
struct Job {
    /// Whether some rank had a tape open when the job began. Its variables have no known owner.
    has_older_tapes: bool,
}

impl Deal {
    fn blocks_of_each(&self) -> u64 {
        MOST_BLOCKS.min((Id::MAX - self.start) / BLOCK / self.ranks)
    }

    fn next_block(&self) -> Id {
        self.start + (self.taken * self.ranks + self.rank) * BLOCK
    }
}

/// What other threads can see of a tape's identifiers. They got its values by synchronising with it, so no ordering
/// is needed.
pub struct Published {
    /// The start of the current run, or `Id::MAX` between recordings.
    pub live_from: AtomicU64,
    pub earlier: Mutex<Vec<Run>>,
    /// The recording that the tape is, or is part of.
    pub recording: AtomicU64,
}

/// A block, and the first identifier in it that is still unused.
pub struct Claim {
    pub published: Arc<Published>,
    pub block: Id,
    pub unused: Id,
}

/// Whose an identifier is.
#[derive(Clone, Copy)]
pub enum Owner {
    /// An open recording of this process has it. The tape's live identifiers in this block begin at `lowest`.
    Recording {
        name: TapeId,
        block: Id,
        lowest: Id,
    },
    /// It is of this world rank's block. Only that rank knows whether it is live.
    Rank {
        rank: u32,
        block: Id,
    },
    /// It is of this process's block, but of no open recording.
    Finished {
        block: Id,
    },
    /// It may be of a tape that another rank opened before the job began.
    Unknown,
    Nobody,
}

fn random(below: u64) -> u64 {
    RandomState::new().hash_one(()) % below
}

fn registry() -> RwLockReadGuard<'static, Registry> {
    REGISTRY.read().unwrap_or_else(PoisonError::into_inner)
}

fn registry_mut() -> RwLockWriteGuard<'static, Registry> {
    REGISTRY.write().unwrap_or_else(PoisonError::into_inner)
}

pub fn owner(id: Id) -> Owner {
    let Registry { deal, blocks, .. } = &*registry();
    let below = blocks[..blocks.partition_point(|&(block, _)| block <= id)].last();
    if let Some(&(block, ref published)) = below.filter(|(block, _)| id - block < BLOCK) {
        let live_from = published.live_from.load(Ordering::Relaxed);
        let earlier = lock(&published.earlier);
        if id < live_from && find(&earlier, id).is_none() {
            return Owner::Finished { block };
        }
        let lowest = earlier.first().map_or(live_from, |run| run.start).max(block);
        return Owner::Recording { name: TapeId(published.recording.load(Ordering::Relaxed)), block, lowest };
    }
    let Some(job) = deal.job else { return Owner::Nobody };
    let Some(index) = id.checked_sub(deal.start).map(|offset| offset / BLOCK) else {
        return if job.has_older_tapes && id >= BLOCK { Owner::Unknown } else { Owner::Nobody };
    };
    match index % deal.ranks {
        rank if rank == deal.rank || index / deal.ranks >= deal.blocks_of_each() => Owner::Nobody,
        rank => Owner::Rank { rank: rank as u32, block: deal.start + index * BLOCK },
    }
}

/// The identifiers for a new tape.
pub fn claim() -> Claim {
    let leftover = registry_mut().leftovers.pop();
    leftover.unwrap_or_else(|| {
        let published = Published { live_from: Id::MAX.into(), earlier: Mutex::default(), recording: 0.into() };
        claim_next(Arc::new(published))
    })
}

/// One more block for a tape. It lies above all earlier ones.
pub fn claim_next(published: Arc<Published>) -> Claim {
    let Registry { deal, blocks, .. } = &mut *registry_mut();
    assert!(deal.taken < deal.blocks_of_each(), "this rank has used up the identifiers that it has in one job");
    let block = deal.next_block();
    deal.taken += 1;
    blocks.push((block, published.clone()));
    Claim { published, block, unused: block }
}

pub fn give_back(claim: Claim) {
    registry_mut().leftovers.push(claim);
}

/// Whether other ranks would not know `block` as this one's.
#[inline]
pub fn is_of_earlier_deal(block: Id) -> bool {
    block < DEAL_START.load(Ordering::Relaxed)
}

/// What a rank brings to the agreement on a job's identifiers. The job takes the maximum of each word.
pub fn job_proposal(rank: usize) -> [u64; 2] {
    let Registry { deal, blocks, .. } = &*registry();
    let has_open_tape = blocks.iter().any(|(_, published)| published.live_from.load(Ordering::Relaxed) != Id::MAX);
    // The maximum of many random numbers is hardly random, so only one rank draws.
    let draw = |below| if rank == 0 { random(below) } else { 0 };
    let start = match deal.next_block() {
        next if next < FIRST_OF_JOBS => FIRST_OF_JOBS + draw(FIRST_OF_JOBS),
        next => next + draw(BLOCK << 8),
    };
    [start, has_open_tape.into()]
}

/// Deals among the `ranks` of a job from now on, as they have `agreed`.
pub fn begin_job([start, has_open_tape]: [u64; 2], rank: usize, ranks: usize) {
    let job = Some(Job { has_older_tapes: has_open_tape != 0 });
    let registry = &mut *registry_mut();
    registry.deal = Deal { start, ranks: ranks as u64, rank: rank as u64, taken: 0, job };
    DEAL_START.store(start, Ordering::Relaxed);
}

/// Makes the other ranks' identifiers stale.
pub fn end_job() {
    registry_mut().deal.job = None;
}
