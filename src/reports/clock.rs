//! Putting the ranks' times on rank 0's clock.
//!
//! A rank asks rank 0 for its time, and knows that the answer was read between the question's leaving and the answer's
//! arrival. Several such ping-pongs bound the offset between the two clocks to within the fastest round trip.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::communicator::Communicator;
use crate::error::Result;

const PING_PONGS: usize = 8;

/// A rank's own time in nanoseconds: the wall clock as it was once, carried on by the monotonic clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    instant: Instant,
    wall: i64,
}

/// What must be added to a rank's time, at about the time `at`, to get rank 0's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offset {
    at: i64,
    nanoseconds: i64,
}

/// A question's leaving and its answer's arrival on this rank's clock, and between them the answer on rank 0's.
type PingPong = [i64; 3];

fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos() as i64
}

impl Clock {
    pub fn new() -> Self {
        // The process may be descheduled between reading the two clocks, so the quickest of a few readings counts.
        let read = |_| {
            let (instant, wall) = (Instant::now(), SystemTime::now());
            (
                instant.elapsed(),
                Self { instant, wall: nanoseconds(wall.duration_since(UNIX_EPOCH).unwrap_or_default()) },
            )
        };
        (0..16).map(read).min_by_key(|&(taken, _)| taken).expect("there are readings").1
    }

    /// `time` must not be earlier than the clock was made.
    pub fn read(self, time: Instant) -> i64 {
        self.wall + nanoseconds(time - self.instant)
    }

    /// Measures this rank's offset. It is collective, and rank 0 answers the others one by one.
    pub fn offset(self, world: &Communicator) -> Result<Offset> {
        let now = || self.read(Instant::now());
        if world.rank() == 0 {
            for rank in (1..world.size()).flat_map(|rank| [rank; PING_PONGS]) {
                world.receive::<u8>(rank)?;
                world.send(&now(), rank)?;
            }
            return Ok(Offset { at: now(), nanoseconds: 0 });
        }
        let mut ping_pongs = [[0; 3]; PING_PONGS];
        for ping_pong in &mut ping_pongs {
            let left = now();
            world.send(&0_u8, 0)?;
            *ping_pong = [left, world.receive::<i64>(0)?.0, now()];
        }
        Ok(Offset::estimate(&ping_pongs))
    }
}

impl Offset {
    fn estimate(ping_pongs: &[PingPong; PING_PONGS]) -> Self {
        let least = ping_pongs.iter().fold(i64::MIN, |least, [_, answer, arrived]| least.max(answer - arrived));
        let most = ping_pongs.iter().fold(i64::MAX, |most, [left, answer, _]| most.min(answer - left));
        // Ranks on one node share their wall clock, and then 0 is exact, however slow the round trips were.
        let nanoseconds = if (least..=most).contains(&0) { 0 } else { least.midpoint(most) };
        Self { at: ping_pongs[PING_PONGS - 1][2], nanoseconds }
    }

    /// Rank 0's time at this rank's `time`. Clocks drift, so it interpolates between this offset and a `later` one.
    pub fn align(self, later: Self, time: i64) -> i64 {
        let fraction = (time - self.at) as f64 / (later.at - self.at).max(1) as f64;
        time + self.nanoseconds + (fraction * (later.nanoseconds - self.nanoseconds) as f64) as i64
    }
}

#[cfg(test)]
mod tests {
    use super::Offset;

    #[test]
    fn a_clock_that_is_off_and_drifts_is_aligned_to_within_the_fastest_round_trip() {
        // This rank is 3 s behind, and loses 50 microseconds a second.
        let own = |true_time: i64| true_time - 3_000_000_000 - true_time / 20_000;
        // Out and back, in nanoseconds. The first waits for rank 0 to come, and others are held up on one way.
        let ways = [[40_000_000, 900], [1100, 700_000], [800, 1300], [90_000, 1000], [1200, 900]];
        let measure = |mut time: i64| {
            Offset::estimate(&std::array::from_fn(|index| {
                let (left, [out, back]) = (time, ways[index % ways.len()]);
                time += out + back;
                [own(left), left + out, own(time)]
            }))
        };
        let (first, last) = (measure(1_000_000_000), measure(61_000_000_000));
        for time in [2_000_000_000, 30_000_000_000, 60_000_000_000] {
            let error = first.align(last, own(time)) - time;
            assert!(error.abs() < 2100, "{error} ns");
        }
    }
}
