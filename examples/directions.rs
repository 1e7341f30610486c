//! Many directions at once: vector tangents, a Jacobian and a Hessian-vector product.

use ampi::function::{self, Function};
use ampi::{Communicator, Distributed, Product, Result, Scalar, Sum};

/// The sum of the ranks' squares, and the product of their values.
struct Moments;

impl<T: Scalar> Function<T> for Moments {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let x = x.local[0];
        Ok(Distributed::replicated([world.all_reduce(x * x, Sum)?, world.all_reduce(x, Product)?]))
    }
}

fn main() {
    ampi::run(|world| {
        let (at, ones) = (Distributed::local([2.0]), Distributed::local([1.0]));
        let (ranks, product) = (world.size() as f64, 2_f64.powi(world.size() as i32));

        // Both rows come from one sweep, with one message for both.
        let jacobian = function::jacobian(world, &Moments, &at)?;
        println!("rank {}: its column is {:?}", world.rank(), [jacobian[0].local[0], jacobian[1].local[0]]);
        assert_eq!(jacobian, [Distributed::local([4.0]), Distributed::local([product / 2.0])]);

        let first_rank = Distributed::local([f64::from(world.rank() == 0)]);
        let (_, [along_all, along_first]) = function::tangents(world, &Moments, &at, [&ones, &first_rank])?;
        assert_eq!(along_all.replicated, [4.0 * ranks, ranks * product / 2.0]);
        assert_eq!(along_first.replicated, [4.0, product / 2.0]);

        // The objective is the sum of the outputs.
        let curvature = function::hessian_product(world, &Moments, &at, &ones)?;
        assert_eq!(curvature.local, [2.0 + (ranks - 1.0) * product / 4.0]);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
