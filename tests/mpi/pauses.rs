//! A pause that begins or ends between a call and the moment at which its data moves.

use ampi::testing::on_ranks;
use ampi::{Paused, Real, pause};

use crate::ring;

/// Whether the recording is paused at the call, and later.
const CASES: [[bool; 2]; 4] = [[false, false], [true, false], [false, true], [true, true]];

fn set(paused: &mut Option<Paused>, is_paused: bool) {
    *paused = is_paused.then(pause);
}

#[test]
fn a_window_call_is_paused_as_it_was_when_made() {
    on_ranks(3, |world| {
        // Rank 0 is the origin and pauses, rank 2 is the target, and rank 1 makes the same calls without a pause.
        for [at_call, at_fence] in CASES {
            let (recording, rank) = (world.record()?, world.rank());
            let [put, added, exposed] = recording.input(&[1.0, 2.0, 3.0]);
            let (mut window, mut got, mut paused) = (world.window(vec![exposed; 5])?, Real::ZERO, None);
            window.epoch(|epoch| {
                set(&mut paused, rank == 0 && at_call);
                if rank < 2 {
                    epoch.put(put, 2, rank)?;
                    epoch.accumulate(added, 2, 2 + rank)?;
                    epoch.get(&mut got, 2, 4)?;
                }
                set(&mut paused, rank == 0 && at_fence);
                Ok(())
            })?;
            assert_eq!(ampi::is_paused(), rank == 0 && at_fence);
            drop(paused);

            let share = if rank == 2 { window.data()[..4].iter().copied().sum() } else { got * 10.0 };
            assert_eq!(share.value(), [30.0, 30.0, 12.0][rank]);
            let counts = f64::from(!at_call);
            let expected = [[counts, counts, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 2.0 + 10.0 + 10.0 * counts]][rank];
            let derivatives = recording.gradient_of_sum(share)?.of(&[put, added, exposed])?;
            assert_eq!(derivatives, expected, "paused at the call: {at_call}, at the fence: {at_fence}");
        }
        Ok(())
    });
}

#[test]
fn a_send_is_paused_as_it_was_when_started_or_marked_ready() {
    on_ranks(3, |world| {
        let (left, right) = ring(world);
        for [at_start, otherwise] in CASES {
            let (recording, mut paused) = (world.record()?, None);
            let x = recording.input(&[1.0; 3]);
            set(&mut paused, otherwise);
            let mut persistent = world.persistent_send(x[0], (right, 0))?;
            let mut partitioned = world.partitioned_send(vec![x[1]], 1, right)?;
            partitioned.start()?;
            set(&mut paused, at_start);
            persistent.start()?;
            partitioned.ready(0)?;
            let mut structure = world.immediate_send_structure(vec![x[2]], (right, 1))?;
            set(&mut paused, otherwise);
            partitioned.wait()?;
            set(&mut paused, false);

            let mut partition = world.partitioned_receive(vec![Real::ZERO], 1, left)?;
            partition.start()?;
            let share = world.receive::<Real>((left, 0))?.0
                + partition.into_data()?[0]
                + world.receive_structure::<Vec<Real>>((left, 1))?.0[0];
            set(&mut paused, otherwise);
            persistent.wait()?;
            structure.wait()?;
            drop(paused);
            assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, [f64::from(!at_start); 3]);
        }
        Ok(())
    });
}
