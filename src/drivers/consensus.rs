//! Agreeing on whether a call failed, so that an error on one rank is an error on all.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use crate::collective::InPlace;
use crate::communicator::Communicator;
use crate::error::{Error, RankErrors, Result, Verdict};
use crate::op::Op;

/// A rank that has failed waits this long for the others, which may be stuck in a call that it never made.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The sums, and then the error of the lowest rank that has one: a length, and [`RankErrors`] as JSON.
///
/// All agreements have this one size. So a rank that has failed and skipped a nested driver still matches the others.
type Vote = [i64; 96];
const SUMS: usize = 3;
/// Where the JSON starts. Its length in bytes is the word before.
const TEXT: usize = SUMS + 1;

struct CombineVotes;

impl Op<Vote> for CombineVotes {
    const COMMUTATIVE: bool = false;

    fn combine(left: Vote, right: Vote) -> Vote {
        let mut combined = if left[TEXT - 1] > 0 { left } else { right };
        (0..SUMS).for_each(|index| combined[index] = left[index] + right[index]);
        combined
    }
}

impl Communicator {
    /// A duplicate for the drivers' own collectives, which must not mix with the user's. The first call is collective.
    pub(crate) fn private(&self) -> Result<Self> {
        self.context.refuse_intercommunicator()?;
        Ok(Self { context: self.context.private()? })
    }

    /// `result`, unless a rank has failed. All others then get the lowest such rank's error.
    pub(crate) fn agree<T>(&self, result: Result<T>) -> Result<T> {
        self.agree_and_sum(result, [0; SUMS]).map(|(result, _)| result)
    }

    /// As [`agree`](Self::agree), on the result of the user's code.
    pub(super) fn agree_on<T>(&self, user_code: impl FnOnce() -> Result<T>) -> Result<T> {
        self.agree(self.sharing_panic(user_code))
    }

    /// Runs the user's code just before an agreement.
    ///
    /// If it panics, this rank first gives that agreement an error: the user may catch the panic and go on, and the
    /// other ranks would wait for ever.
    pub(super) fn sharing_panic<T>(&self, user_code: impl FnOnce() -> T) -> T {
        catch_unwind(AssertUnwindSafe(user_code)).unwrap_or_else(|panic| {
            let _ = self.agree::<()>(Err(Error::of_panic(&*panic)));
            resume_unwind(panic)
        })
    }

    /// As [`agree`](Self::agree), with the sums of the ranks' `shares`.
    pub(super) fn agree_and_sum<T>(&self, result: Result<T>, shares: [i64; SUMS]) -> Result<(T, [i64; SUMS])> {
        match self.vote(result, shares)? {
            Verdict::Accepted(all) => Ok(all),
            Verdict::Refused(error) => Err(error),
        }
    }

    /// Runs code of the user's that may fail. If it does on any rank, all get `None` and can go on together.
    pub(crate) fn try_on_all<T>(&self, user_code: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        // The ranks cannot go on without one that has panicked, so that one fails a second agreement too.
        let result = self.sharing_panic(|| self.sharing_panic(user_code));
        match self.vote(result, [0; SUMS])? {
            Verdict::Accepted((result, _)) => Ok(Some(result)),
            Verdict::Refused(_) => self.agree(Ok(None)),
        }
    }

    /// An `Err` means that there is no verdict: this rank has failed, and the others have not come in time.
    fn vote<T>(&self, result: Result<T>, shares: [i64; SUMS]) -> Result<Verdict<(T, [i64; SUMS])>> {
        let mut vote: Vote = [0; _];
        vote[..SUMS].copy_from_slice(&shares);
        if let Err(error) = &result {
            let (room, reason) = (bytemuck::cast_slice_mut(&mut vote[TEXT..]), error.reason());
            let encode = |length| {
                let reason = &reason[..reason.floor_char_boundary(length)];
                serde_json::to_vec(&RankErrors::one(error.kind(), reason, self.context.membership.own()))
                    .ok()
                    .filter(|json| json.len() <= room.len())
            };
            let json = [600, 100].into_iter().find_map(encode).expect("JSON takes at most six bytes for one");
            room[..json.len()].copy_from_slice(&json);
            vote[TEXT - 1] = json.len() as i64;
        }
        let mut request = self.immediate_all_reduce(InPlace, [vote], CombineVotes)?;
        let deadline = result.is_err().then(|| Instant::now() + LONGEST_WAIT);
        while deadline.is_some_and(|deadline| Instant::now() < deadline) && request.test()?.is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        let result = match result {
            Err(error) if request.is_open() => {
                // Nothing can interrupt a rank that blocks inside MPI, so at least the cause is shown.
                eprintln!(
                    "ampi: the other ranks may be waiting in a call that this one left out after its error: {error}"
                );
                return Err(error);
            }
            Err(error) => return Ok(Verdict::Refused(error)),
            Ok(result) => result,
        };
        let (_, [combined]) = request.into_data()?;
        let json = &bytemuck::cast_slice(&combined[TEXT..])[..combined[TEXT - 1] as usize];
        Ok(match serde_json::from_slice::<RankErrors>(json).ok().and_then(|errors| errors.to_error()) {
            Some(error) => Verdict::Refused(error),
            None => Verdict::Accepted((result, std::array::from_fn(|index| combined[index]))),
        })
    }
}
