//! The forms that one call takes because the others do.

use ampi::check::{self, Check};
use ampi::function::Function;
use ampi::testing::{Job, on_ranks};
use ampi::{Communicator, Distributed, Field, Result, Scalar, Sum};

use crate::simulations::{column, squares};

#[test]
fn a_gradient_takes_a_distributed() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let x = recording.distributed_input(&Distributed { local: vec![world.rank() as f64], replicated: vec![5.0] });
        let gradient = recording.gradient_of_sum(x.local[0] * x.replicated[0])?;
        assert_eq!(gradient.of(&x)?, Distributed { local: vec![5.0], replicated: vec![3.0] });
        Ok(())
    });
}

/// Its second region drops a derivative.
struct Careless;

impl<T: Scalar> Function<T> for Careless {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let total = check::region("total", || world.all_reduce(x.local[0], Sum))?;
        let field = check::region("field", || -> Result<Field<T, 1>> { Ok(column([total * x.local[0].value()])) })?;
        Ok(Distributed::local([check::region("squares", || squares(&field))?]))
    }
}

#[test]
fn a_checked_region_may_fail_and_may_give_a_field() {
    on_ranks(3, |world| {
        let report = Check::new().run(world, &Careless, &Distributed::local([1.0 + world.rank() as f64]))?;
        assert_eq!(report.place.unwrap().region, "field");
        assert_eq!(check::region("failing", || Err::<f64, _>("no")), Err("no"));
        Ok(())
    });
}

#[test]
fn reading_a_fields_adjoints_warns_only_before_a_sweep() {
    for is_swept in [false, true] {
        let output = Job::new([1]).env("IS_SWEPT", is_swept.to_string()).run(|world| {
            let recording = world.record()?;
            let field = recording.field_input(&[[3.0]]);
            if std::env::var("IS_SWEPT")?.parse()? {
                recording.gradient(squares(&field)?)?;
            }
            Ok(recording.field_adjoint(&field).map(drop)?)
        });
        assert_eq!(output.contains("nothing has been swept yet"), !is_swept, "{output}");
    }
}
