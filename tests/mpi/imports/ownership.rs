//! Who owns a value, and what becomes of one that nobody does.

use ampi::testing::Job;
use ampi::{Dual, ErrorKind, Real, Sum, Tape, pause};

use super::{inputs, on_three, receive_bytes, send_bytes, shift, shift_all};
use crate::{refused, refused_on_all, ring};

#[test]
fn bytes_keep_their_derivative() {
    Job::new([1, 2, 3, 5]).run(|world| {
        let ([own, left, right], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let theirs = shift(world, x * x)?;
        assert!(theirs.is_active());
        let gradient = recording.gradient_of_sum(theirs * x * theirs)?;
        assert_eq!(gradient.of(&x)?, left.powi(4) + 4.0 * own.powi(3) * right);
        assert_eq!(recording.statistics().imports, usize::from(world.size() > 1));
        Ok(())
    });
}

#[test]
fn a_copy_imports_nothing_and_may_come_home() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let home = (0..3).try_fold(x * x, |value, _| shift(world, value))?;
        assert_eq!(recording.gradient_of_sum(home * 5.0)?.of(&x)?, 10.0 * own);
        assert_eq!(recording.statistics().imports, 0);
        Ok(())
    });
}

#[test]
fn typed_calls_import_what_they_send() {
    on_three(|world| {
        let ([own, ..], (left, right), recording) = (inputs(world), ring(world), world.record()?);
        let x = recording.input(&own);
        let theirs = shift(world, x * x)?;
        let mut passed_on = Real::ZERO;
        world.send_receive_into(&theirs, right, &mut passed_on, left)?;
        let total = world.all_reduce(theirs, Sum)?;
        assert_eq!(recording.gradient_of_sum(total + passed_on * 10.0)?.of(&x)?, 2.0 * own * 13.0);
        Ok(())
    });
}

#[test]
fn nothing_is_imported_while_paused() {
    on_three(|world| {
        let ([own, left, _], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let theirs = shift(world, x)?;
        let frozen = (pause(), theirs * 2.0).1;
        (pause(), world.all_reduce(theirs, Sum), ampi::import(&mut [theirs])).1?;
        assert_eq!(recording.statistics().imports, 0);
        assert_eq!(recording.gradient_of_sum(frozen * x + theirs * 3.0)?.of(&x)?, 2.0 * left + 3.0);
        Ok(())
    });
}

#[test]
fn seed_on_a_foreign_value_survives_a_pause_and_a_range() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let (x, start) = (recording.input(&own), recording.position());
        let (theirs, end) = (shift(world, x * x)?, recording.position());
        (pause(), recording.seed(&theirs, &3.0)).1?;
        recording.sweep_between(start, end)?;
        assert_eq!(recording.adjoint(&x)?, 6.0 * own);

        recording.seed(&theirs, &100.0)?;
        assert_eq!(recording.gradient_of_sum(theirs)?.of(&x)?, 2.0 * own, "clearing drops a seed that has not left");
        Ok(())
    });
}

#[test]
fn replicated_objective_may_be_foreign() {
    on_three(|world| {
        let ([own, ..], recording) = (inputs(world), world.record()?);
        let x = recording.input(&own);
        let mut bytes = (x * x).to_bytes();
        world.broadcast(&mut bytes, 2)?;
        assert_eq!(recording.gradient(Real::from_bytes(bytes))?.of(&x)?, if world.rank() == 2 { 8.0 } else { 0.0 });
        Ok(())
    });
}

#[test]
fn foreign_adjoint_is_read_at_its_owner() {
    on_three(|world| {
        let recording = world.record()?;
        let theirs = shift(world, recording.input(&1.0))?;
        let gradient = recording.gradient_of_sum(theirs * 2.0)?;
        let owner = format!("belongs to world rank {}, and so does its adjoint: read it there", ring(world).0);
        refused(recording.adjoint(&theirs), ErrorKind::Tape, &[&owner]);
        assert!(gradient.of(&theirs).unwrap_err().to_string().contains(&owner));
        Ok(())
    });
}

#[test]
fn buffer_is_imported_once() {
    on_three(|world| {
        let (count, recording) = (5000, world.record()?);
        let x = recording.input(&vec![1.5; count]);
        let mut theirs = shift_all(world, &x)?;
        ampi::import(&mut theirs);
        let sum: Real = (0..3).flat_map(|_| &theirs).map(|&value| value * value).sum();
        assert_eq!(recording.statistics().imports, count);
        assert_eq!(recording.gradient_of_sum(sum)?.of(&x)?, vec![9.0; count]);
        Ok(())
    });
}

#[test]
fn finished_rewound_and_unissued_values_are_stale_on_the_importer() {
    on_three(|world| {
        let finished = world.record()?.input(&2.0);
        let recording = world.record()?;
        let (x, before) = (recording.input(&1.0), recording.position());
        let rewound = x * 3.0;
        let [value, id]: [u64; 2] = bytemuck::cast(x * 5.0);
        let unissued: Real = bytemuck::cast([value, id + 1000]);
        let theirs = shift_all(world, &[finished, rewound, unissued])?;
        recording.rewind(before)?;
        let objective = theirs.iter().map(|&factor| factor * x).sum();
        for _ in 0..2 {
            assert_eq!(recording.gradient_of_sum(objective)?.of(&x)?, 10.0);
            assert_eq!(recording.statistics().stale_uses, 3);
        }
        recording.set_hint("ampi_strict", if world.rank() == 1 { "true" } else { "false" });
        refused_on_all(world, recording.gradient_of_sum(objective), ErrorKind::Tape, &["rank 1", "strict mode"]);
        Ok(())
    });
}

#[test]
fn value_of_an_earlier_job_is_a_constant() {
    let folder = tempfile::tempdir().unwrap();
    let file = std::env::var_os("RESTART_FILE").map_or(folder.path().join("restart"), Into::into);
    // Each run writes the file for the next.
    Job::new([3, 3, 3]).env("RESTART_FILE", &file).run(|world| {
        let recording = world.record()?;
        let x = recording.input(&[2.0; 3]);
        let old =
            std::fs::read(&file).map_or(vec![Real::passive(2.0); 3], |bytes| bytemuck::pod_collect_to_vec(&bytes));
        assert_eq!(recording.gradient_of_sum(old[0] * old[1] * old[2] * x[0])?.of(&x)?, [8.0, 0.0, 0.0]);
        if world.rank() == 0 {
            std::fs::write(&file, bytemuck::cast_slice(&x))?;
        }
        Ok(())
    });
}

#[test]
fn any_bits_are_constants() {
    on_three(|world| {
        let recording = world.record()?;
        let x = recording.input(&1.0);
        let [_, own]: [u64; 2] = bytemuck::cast(x);
        let scattered = (0..4000_u64).map(|k| (k + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let nearby =
            (20..63).flat_map(|bit| [own.wrapping_add(1 << bit), own.wrapping_sub(1 << bit)].map(|id| id ^ (1 << 19)));
        let ids: Vec<u64> = scattered.chain(nearby).chain([1, u64::MAX, u64::MAX - 1, 1.0_f64.to_bits()]).collect();
        let sum: Real = ids.iter().map(|&id| bytemuck::cast::<_, Real>([1.0_f64.to_bits(), id]) * x).sum();
        assert_eq!(recording.gradient_of_sum(sum)?.of(&x)?, ids.len() as f64);
        assert_eq!(recording.statistics().stale_uses, ids.len());
        Ok(())
    });
}

#[test]
fn import_belongs_to_the_innermost_recording_with_its_owner() {
    on_three(|world| {
        let ([own, left, _], outer) = (inputs(world), world.record()?);
        let x = outer.input(&own);
        let theirs = shift(world, x * x)?;
        let slope = {
            let inner = world.split(Some(world.rank()), 0)?.expect("each has a colour").record()?;
            let slope = inner.gradient(theirs * theirs)?.of(&theirs)?;
            assert_eq!((slope, inner.statistics().imports), (2.0 * left * left, 0));
            slope
        };
        assert_eq!(outer.gradient_of_sum(theirs * slope)?.of(&x)?, 4.0 * own.powi(3));
        Ok(())
    });
}

#[test]
fn owner_outside_every_recording_is_an_error() {
    on_three(|world| {
        let part = world.split(Some(world.rank() / 2), 0)?.expect("each has a colour");
        let recording = part.record()?;
        let result = recording.gradient_of_sum(shift(world, recording.input(&1.0))? * 2.0);
        let outsider =
            format!("world rank {}, which is outside every open recording", if world.rank() < 2 { 2 } else { 1 });
        refused_on_all(&part, result, ErrorKind::Tape, &[&outsider]);
        Ok(())
    });
}

#[test]
fn recording_on_a_subcommunicator_imports_among_its_ranks() {
    on_three(|world| {
        let Some(pair) = world.split((world.rank() > 0).then_some(0), -(world.rank() as i32))? else { return Ok(()) };
        let ([own, other, _], recording) = (inputs(&pair), pair.record()?);
        let x = recording.input(&own);
        assert_eq!(recording.gradient_of_sum(shift(&pair, x * x)? * x)?.of(&x)?, other * other + 2.0 * own * other);
        Ok(())
    });
}

#[test]
fn value_of_another_type_is_an_error() {
    on_three(|world| {
        let outer = world.record()?;
        let [_, id]: [u64; 2] = bytemuck::cast(shift(world, outer.input(&1.0))?);
        let inner = world.record_with::<Dual>()?;
        let disguised: Real<Dual> = bytemuck::cast([0, 0, id]);
        let words = ["a `Real<f64>` of an enclosing recording was used in a recording of"];
        refused_on_all(world, inner.gradient_of_sum(disguised * 2.0), ErrorKind::Tape, &words);
        Ok(())
    });
}

#[test]
fn tape_from_before_the_job_aliases_nothing() {
    Job::new([3]).run_main(|| {
        let early = Tape::new();
        let x = early.input(&3.0);
        // The recording takes over this one's memory, and must not go on with its identifiers.
        Tape::new().input(&1.0);
        ampi::run(|world| {
            let recording = world.record()?;
            let y = recording.input(&2.0);
            assert_eq!(recording.gradient_of_sum(shift(world, x * y)? * 5.0)?.of(&(x, y))?, (10.0, 15.0));
            if world.rank() == 0 {
                send_bytes(world, &[x], 1)?;
            }
            let used = if world.rank() == 1 { receive_bytes(world, 1, 0)?[0] * y } else { y };
            refused_on_all(world, recording.gradient_of_sum(used), ErrorKind::Tape, &["opened before ampi started"]);
            Ok(())
        });
    });
}
