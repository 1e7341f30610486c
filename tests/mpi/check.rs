//! The gradient check finds each planted fault, and no fault in right programs.

use ampi::check::{self, Check, Report, Verdict};
use ampi::external::{External, Failure};
use ampi::function::{self, Function};
use ampi::testing::Job;
use ampi::{Communicator, Distributed, Result, Scalar, Sum};

use crate::ring;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    /// So much of a derivative is lost.
    StrayValue(f64),
    WrongAdjoint,
    WrongAdjointAndNoTangent,
    CountedOnEachRank,
    ShareCalledReplicated,
    SharedInputCalledLocal,
    Kink,
    KinkAndStrayValue,
}

struct Square {
    x: f64,
    fault: Fault,
}

impl External for Square {
    fn value(&mut self, x: &[f64]) -> Result<Vec<f64>, Failure> {
        self.x = x[0];
        Ok(vec![x[0] * x[0]])
    }

    fn adjoint(&mut self, of_y: &[f64], of_x: &mut [f64]) -> Result<(), Failure> {
        let is_wrong = matches!(self.fault, Fault::WrongAdjoint | Fault::WrongAdjointAndNoTangent);
        of_x[0] = of_y[0] * self.x * if is_wrong { 1.0 } else { 2.0 };
        Ok(())
    }

    fn tangent(&mut self, of_x: &[f64], of_y: &mut [f64]) -> Result<(), Failure> {
        of_y[0] = of_x[0] * self.x * 2.0;
        if self.fault == Fault::WrongAdjointAndNoTangent { Err("there is none".into()) } else { Ok(()) }
    }
}

impl<T: Scalar> Function<T> for Fault {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let (here, (left, right)) = (if world.rank() + 1 == world.size() { *self } else { Fault::None }, ring(world));
        let (mach, mut u) = (x.replicated.first().or(x.local.last()).copied().unwrap(), x.local[0]);
        for step in 0..3 {
            let flux = check::region("flux", || match here {
                Fault::StrayValue(share) if step == 1 => (u * (1.0 - share) + u.value() * share).sin() * mach,
                Fault::KinkAndStrayValue => u.sin() * mach.value(),
                _ => u.sin() * mach,
            });
            let mut inflow = flux;
            world.send_receive_replace(&mut inflow, right, left)?;
            u = check::region("update", || u + inflow * 0.3);
        }
        let limited = check::region("limiter", || u + (x.local[1] - x.local[2]).max(T::zero()));
        let square = Square { x: 0.0, fault: here }.call(&[limited])?;
        let share = check::region("square", || square[0]);
        Ok(match self {
            Fault::CountedOnEachRank => Distributed::local([world.all_reduce(share, Sum)?]),
            Fault::ShareCalledReplicated => Distributed::replicated([share]),
            _ => Distributed::local([share]),
        })
    }
}

fn report(world: &Communicator, fault: Fault, seed: u64) -> Result<Report> {
    let own = 0.3 + 0.2 * world.rank() as f64;
    let gap = if matches!(fault, Fault::Kink | Fault::KinkAndStrayValue) { 0.0 } else { 0.5 };
    let mut at = Distributed { local: vec![own, own + 1.0 + gap, own + 1.0], replicated: vec![0.8] };
    if fault == Fault::SharedInputCalledLocal {
        at.local.append(&mut at.replicated);
    }
    Check::new().seed(seed).run(world, &fault, &at)
}

#[test]
fn each_fault_gets_its_verdict_and_its_place() {
    Job::new([1, 2, 3]).run(|world| {
        let (last, among_ranks) =
            (world.size() - 1, |verdict| if world.size() > 1 { verdict } else { Verdict::Passed });
        let cases = [
            (Fault::None, Verdict::Passed, None),
            (Fault::StrayValue(1.0), Verdict::WrongDerivative, Some(("flux", 2, last))),
            (Fault::StrayValue(0.01), Verdict::WrongDerivative, Some(("flux", 2, last))),
            (Fault::WrongAdjoint, Verdict::WrongAdjoint, Some(("square", 1, last))),
            (Fault::WrongAdjointAndNoTangent, Verdict::WrongDerivative, Some(("square", 1, last))),
            (Fault::CountedOnEachRank, among_ranks(Verdict::OutputIsReplicated), None),
            (Fault::ShareCalledReplicated, among_ranks(Verdict::OutputNotReplicated), None),
            (Fault::SharedInputCalledLocal, among_ranks(Verdict::InputIsReplicated), None),
            (Fault::Kink, Verdict::Kink, Some(("limiter", 1, 0))),
            (Fault::KinkAndStrayValue, Verdict::WrongDerivative, Some(("flux", 1, last))),
        ];
        for ((fault, verdict, place), seed) in cases.into_iter().flat_map(|case| (0..5).map(move |seed| (case, seed))) {
            let report = report(world, fault, seed)?;
            let found = report.place.as_ref().map(|place| (place.region.as_str(), place.call, place.rank));
            assert_eq!((report.verdict, found), (verdict, place), "{fault:?}, seed {seed}: {report}");
        }
        let right = report(world, Fault::None, 0)?;
        assert!((right.order.unwrap() - 2.0).abs() < 0.1 && right.to_string().contains("passed"), "{right}");
        Ok(())
    });
}

/// Right programs that are hard on differences.
#[derive(Clone, Copy, Debug)]
enum Awkward {
    Linear,
    Constant,
    AtAMinimum,
    HugeOffset,
    Steep,
    Cancelling,
}

impl<T: Scalar> Function<T> for Awkward {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let (x, start) = (x.local[0], 1.0 + world.rank() as f64);
        Ok(Distributed::local([match self {
            Self::Linear => x * 3.0,
            Self::Constant => T::one(),
            Self::AtAMinimum => (x - start).powi(2) + (x - start).powi(3),
            Self::HugeOffset => x.sin() + 1e5,
            Self::Steep => (x * 300.0).sin(),
            Self::Cancelling => (x.exp() + 1e3) - 1e3,
        }]))
    }
}

#[test]
fn awkward_but_right_programs_pass() {
    use Awkward::{AtAMinimum, Cancelling, Constant, HugeOffset, Linear, Steep};
    Job::new([1, 3]).run(|world| {
        for (function, seed) in [Linear, Constant, AtAMinimum, HugeOffset, Steep, Cancelling]
            .into_iter()
            .flat_map(|it| (0..10).map(move |seed| (it, seed)))
        {
            let report =
                Check::new().seed(seed).run(world, &function, &Distributed::local([1.0 + world.rank() as f64]))?;
            assert_eq!(report.verdict, Verdict::Passed, "{function:?}, seed {seed}: {report}");
        }
        Ok(())
    });
}

/// Each rank's k-th output is k times the left neighbour's input.
struct Multiples;

impl<T: Scalar> Function<T> for Multiples {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let (mut of_left, (left, right)) = (x.local[0], ring(world));
        world.send_receive_replace(&mut of_left, right, left)?;
        Ok(Distributed {
            local: (0..7).map(|k| of_left * f64::from(k) + x.replicated[0]).collect(),
            replicated: x.replicated.clone(),
        })
    }
}

#[test]
fn a_jacobian_has_a_row_for_each_output_of_each_rank() {
    Job::new([1, 2, 3]).run(|world| {
        let rows = function::jacobian(world, &Multiples, &Distributed { local: vec![1.0], replicated: vec![1.0] })?;
        let own = (0..world.size())
            .flat_map(|rank| (0..7).map(move |k| if rank == ring(world).1 { f64::from(k) } else { 0.0 }));
        let expected =
            [0.0].into_iter().chain(own).map(|entry| Distributed { local: vec![entry], replicated: vec![1.0] });
        assert_eq!(rows, expected.collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_rank_that_leaves_the_others_in_a_collective_ends_the_check() {
    struct Fussy;

    impl<T: Scalar> Function<T> for Fussy {
        fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
            if world.rank() == 1 && (x.local[0].value() - 2.0).abs() > 1e-3 {
                return Err(ampi::Error::other("the step is too long"));
            }
            Ok(Distributed::replicated([world.all_reduce(x.local[0], Sum)?]))
        }
    }

    let output = Job::new([3]).expect_failure().run(|world| {
        Check::new().run(world, &Fussy, &Distributed::local([1.0 + world.rank() as f64]))?.assert_passed();
        Ok(())
    });
    assert!(output.contains("rank 1: `Check::run`") && output.contains("the step is too long"), "{output}");
}

#[test]
fn a_failed_check_names_the_exact_ties() {
    struct Shortcut;

    impl<T: Scalar> Function<T> for Shortcut {
        fn evaluate(&self, _: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
            let x = x.local[0];
            Ok(Distributed::local([check::region("growth", || if x == T::zero() { T::one() } else { x.exp() })]))
        }
    }

    Job::new([3]).run(|world| {
        let report = Check::new().run(world, &Shortcut, &Distributed::local([f64::from(world.rank() == 0)]))?;
        assert_eq!((report.verdict, report.ties, report.tie_places.len()), (Verdict::WrongDerivative, 2, 1));
        let text = report.to_string();
        assert!(text.contains("rank 1: 1 exact tie") && text.contains("tests/mpi/check.rs"), "{text}");
        Ok(())
    });
}
