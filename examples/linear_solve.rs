//! The derivatives of a distributed linear solve by its right-hand side and its matrix, with no iteration on the tape.

use ampi::linear::{Gmres, System};
use ampi::{Communicator, Equations, Error, Result, Scalar, values};
use approx::assert_relative_eq;

/// A ring with one row on each rank: an entry on the diagonal, and one for the rank to the left.
struct Ring;

impl<T: Scalar> Equations<T> for Ring {
    type State = T;
    type Parameters = [T; 2];

    fn evaluate(&self, world: &Communicator, &x: &T, &[diagonal, left]: &[T; 2]) -> Result<T> {
        Ok(diagonal * x + left * shifted(world, x, 1)?)
    }
}

/// The value of the rank so many places to the left.
fn shifted<T: Scalar>(world: &Communicator, mut own: T, places: usize) -> Result<T> {
    let (rank, size) = (world.rank(), world.size());
    world.send_receive_replace(&mut own, (rank + places) % size, (rank + size - places % size) % size)?;
    Ok(own)
}

/// The x for which `multiply` gives `b`.
fn invert(world: &Communicator, multiply: impl Fn(f64) -> Result<f64>, b: f64) -> Result<f64> {
    let mut x = [0.0];
    let outcome = Gmres::new(1e-13).solve(world, |x| Ok(vec![multiply(x[0])?]), |_| (), &[b], &mut x)?;
    if outcome.is_converged { Ok(x[0]) } else { Err(Error::other("GMRES did not converge")) }
}

fn main() {
    ampi::run(|world| {
        let recording = world.record()?;
        let (entries, b) = recording.input(&([4.0 + world.rank() as f64, -1.0], 1.0 + world.rank() as f64));
        let row @ [diagonal, left] = values(&entries);
        let multiply = |x| Ring.evaluate(world, &x, &row);
        let multiply_transposed = |x| Ok(diagonal * x + shifted(world, left * x, world.size() - 1)?);
        let system = System::new(Ring, |&b| invert(world, multiply, b), |&b| invert(world, multiply_transposed, b));

        // The solvers borrow, so the solve and the sweep are in one scope.
        let gradient = world.scope(|world| {
            let x = system.solution(world, &b, &entries)?;
            println!("rank {}: {} entries on the tape", world.rank(), recording.statistics().entries);

            // Jacobi's iteration, with all of it on the tape, gives the same.
            let mut taped = b;
            for _ in 0..40 {
                taped += (b - Ring.evaluate(world, &taped, &entries)?) / entries[0];
            }
            recording.gradients_of_sums(&[x * x, taped * taped])
        })?;
        let of = |direction| gradient.of_direction(direction, &[entries[0], entries[1], b]);
        assert_relative_eq!(of(0)?[..], of(1)?[..], max_relative = 1e-10);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
