//! Profiles and traces.

use std::time::Duration;

use ampi::external::{External, Failure};
use ampi::testing::Job;
use ampi::{ErrorKind, Real, Sum};
use serde_json::Value;

use crate::{refused, ring};

const AWKWARD_NAME: &str = "a \"b\"\\\n<c>";

/// The identity, whose adjoint takes 0.3 s.
struct Slow;

impl External for Slow {
    fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
        Ok(x.into())
    }

    fn adjoint(&mut self, of_outputs: &[f64], of_inputs: &mut [f64]) -> Result<(), Failure> {
        std::thread::sleep(Duration::from_millis(300));
        of_inputs.copy_from_slice(of_outputs);
        Ok(())
    }
}

#[test]
fn a_profile_sums_each_region_and_names_the_largest_rank() {
    Job::new([1, 2, 3]).run(|world| {
        let (recording, (left, right), size) = (world.record()?, ring(world), world.size());
        let mut x = recording.input(&1.0);
        let halo = ampi::region(AWKWARD_NAME);
        (0..2).try_for_each(|_| world.send_receive_replace(&mut x, right, left).map(drop))?;
        drop(halo);
        if world.rank() + 1 == size {
            let _region = ampi::region("only here");
            x = Slow.call(&[x * x * x])?[0];
        }
        recording.gradient_of_sum(x)?;

        let profile = recording.profile()?;
        let [outside, halo, only_here] = &profile.regions[..] else { panic!("{profile}") };
        assert_eq!(
            (outside.entries.total, halo.messages.total, halo.messages.max),
            (size as f64, 2.0 * size as f64, 2.0)
        );
        assert_eq!((only_here.entries.total, only_here.entries.max_rank), (3.0, size - 1));
        assert_eq!(halo.seconds_waited.max > 0.0, size > 1);
        let bytes: f64 = profile.regions.iter().map(|region| region.bytes.total).sum();
        assert_eq!(bytes as usize, world.all_reduce(recording.statistics().bytes, Sum)?);
        assert_eq!(profile.to_string().lines().count(), 2 + 3);
        #[cfg(feature = "serde")]
        assert_eq!(serde_json::from_str::<ampi::Profile>(&serde_json::to_string(&profile)?)?, profile);
        Ok(())
    });
}

#[test]
fn a_trace_has_both_directions_of_all_ranks_and_both_ends_of_each_arrow() {
    Job::new([1, 2, 3]).run(|world| {
        let (folder, (left, right)) = (tempfile::tempdir()?, ring(world));
        refused(
            world.trace()?.write(folder.path().join("missing/trace.json")),
            ErrorKind::Storage,
            &["cannot be written"],
        );
        let (trace, recording, _region) = (world.trace()?, world.record()?, ampi::region(AWKWARD_NAME));
        let request = world.immediate_receive(Real::ZERO, left)?;
        world.send(&recording.input(&1.0), right)?;
        recording.gradient_of_sum(request.into_data()?)?;
        trace.write(folder.path().join("trace.json"))?;
        if world.rank() > 0 {
            return Ok(());
        }
        let file: Value = serde_json::from_slice(&std::fs::read(folder.path().join("trace.json"))?)?;
        let with = |key: &'static str, value: &'static str| {
            file["traceEvents"].as_array().unwrap().iter().filter(move |event| event[key] == value)
        };
        for name in ["immediate_receive", "send", "wait for immediate_receive", "sweep", "adjoint of send"] {
            assert!(
                with("name", name).map(|event| event["pid"].as_u64().unwrap() as usize).eq(1..=world.size()),
                "{name}"
            );
            assert!(with("name", name).all(|event| event["args"]["region"] == AWKWARD_NAME));
        }
        let ends =
            |phase| with("ph", phase).map(|event| event["id"].as_str()).collect::<std::collections::BTreeSet<_>>();
        assert!(ends("s") == ends("f") && ends("s").len() == 2 * world.size());
        Ok(())
    });
}

#[test]
fn every_arrow_has_its_ends_inside_spans_and_in_order_whatever_completes_the_receive() {
    Job::new([3]).run(|world| {
        let (folder, (left, right)) = (tempfile::tempdir()?, ring(world));
        // The ranks begin at very different times.
        std::thread::sleep(Duration::from_millis(30 * world.rank() as u64));
        let (trace, recording) = (world.trace()?, world.record()?);
        let x = recording.input(&1.0);
        let mut sum = x;
        for way in 0..6 {
            let mut requests = [world.immediate_receive(Real::ZERO, left)?];
            world.send(&x, right)?;
            while requests[0].is_open() {
                match way {
                    0 => drop(requests[0].test()?),
                    1 => drop(ampi::wait_any(&mut requests)?),
                    2 => drop(ampi::wait_some(&mut requests)?),
                    3 => drop(ampi::test_any(&mut requests)?),
                    4 => drop(ampi::test_some(&mut requests)?),
                    _ => drop(ampi::test_all(&mut requests)?),
                }
            }
            sum += *requests[0].data()?;
        }
        world.send(&x, right)?;
        drop(world.matched_probe::<Real>(left)?);
        let mut send = world.partitioned_send(vec![x], 1, right)?;
        let mut receive = world.partitioned_receive(vec![Real::ZERO], 1, left)?;
        send.start().and_then(|()| receive.start()).and_then(|()| send.ready(0))?;
        while !receive.arrived(0)? {}
        send.wait().and_then(|_| receive.wait())?;
        world.window(vec![x])?.epoch(|epoch| epoch.put(x, right, 0))?;
        recording.gradient_of_sum(sum)?;
        trace.write(folder.path().join("trace.json"))?;
        if world.rank() > 0 {
            return Ok(());
        }

        let file: Value = serde_json::from_slice(&std::fs::read(folder.path().join("trace.json"))?)?;
        let of_phase = |phase: &'static str| {
            file["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase)
        };
        let time = |event: &Value| event["ts"].as_f64().unwrap();
        assert_eq!([of_phase("s").count(), of_phase("f").count()], [2 * 9 * 3; 2]);
        for head in of_phase("f") {
            let tail = of_phase("s").find(|tail| tail["id"] == head["id"]).unwrap();
            assert!(0.0 < time(tail) && time(tail) < time(head), "{tail} {head}");
            for end in [tail, head] {
                let holds =
                    |span: &Value| time(span) < time(end) && time(end) < time(span) + span["dur"].as_f64().unwrap();
                assert!(of_phase("X").any(|span| span["pid"] == end["pid"] && holds(span)), "{end}");
            }
        }
        Ok(())
    });
}
