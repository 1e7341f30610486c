//! The gradient check finds a stray `.value()`, with its region and its rank.

use ampi::check::{self, Check, Verdict};
use ampi::function::Function;
use ampi::{Communicator, Distributed, Result, Scalar, Sum};

struct Drag {
    has_bug: bool,
}

impl<T: Scalar> Function<T> for Drag {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let (speed, density) = (x.local[0], x.replicated[0]);
        let pressure = check::region("pressure", || density * speed * speed);
        let force = check::region("outflow", || match self.has_bug && world.rank() == world.size() - 1 {
            true => pressure * speed.value(),
            false => pressure * speed,
        });
        Ok(Distributed::replicated([world.all_reduce(force, Sum)?]))
    }
}

fn main() {
    ampi::run(|world| {
        let at = Distributed { local: vec![1.0 + world.rank() as f64], replicated: vec![1.2] };
        Check::new().run(world, &Drag { has_bug: false }, &at)?.assert_passed();

        let report = Check::new().run(world, &Drag { has_bug: true }, &at)?;
        if world.rank() == 0 {
            println!("{report}");
        }
        assert_eq!(report.verdict, Verdict::WrongDerivative);
        assert_eq!(report.place.map(|place| (place.region, place.rank)), Some(("outflow".into(), world.size() - 1)));
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
