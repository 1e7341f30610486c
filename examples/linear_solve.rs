//! The derivatives of a distributed linear solve by its right-hand side and its matrix, with no iteration on the tape.

use ampi::external::Failure;
use ampi::linear::{self, Gmres, Solver};
use ampi::{Communicator, Result, Scalar};
use approx::assert_relative_eq;

/// A x for a ring with one row on each rank: an entry on the diagonal, and one for the rank to the left.
fn multiply<T: Scalar>(world: &Communicator, [diagonal, left]: [T; 2], x: &[T]) -> Result<Vec<T>> {
    Ok(vec![diagonal * x[0] + left * shifted(world, x[0], 1)?])
}

/// The value of the rank so many places to the left.
fn shifted<T: Scalar>(world: &Communicator, mut own: T, places: usize) -> Result<T> {
    let (rank, size) = (world.rank(), world.size());
    world.send_receive_replace(&mut own, (rank + places) % size, (rank + size - places % size) % size)?;
    Ok(own)
}

struct Krylov {
    world: Communicator,
    row: [f64; 2],
}

impl Krylov {
    fn invert(&self, multiply: impl Fn(&[f64]) -> Result<Vec<f64>>, b: &[f64]) -> Result<Vec<f64>, Failure> {
        let mut x = vec![0.0; b.len()];
        let outcome = Gmres::new(1e-13).solve(&self.world, multiply, |x| x[0] /= self.row[0], b, &mut x)?;
        if outcome.is_converged { Ok(x) } else { Err("GMRES did not converge".into()) }
    }
}

impl Solver for Krylov {
    fn solve(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
        self.invert(|x| multiply(&self.world, self.row, x), b)
    }

    fn solve_transposed(&mut self, b: &[f64]) -> Result<Vec<f64>, Failure> {
        let (world, [diagonal, left]) = (&self.world, self.row);
        self.invert(|x| Ok(vec![diagonal * x[0] + shifted(world, left * x[0], world.size() - 1)?]), b)
    }
}

fn main() {
    ampi::run(|world| {
        let (row, load) = ([4.0 + world.rank() as f64, -1.0], 1.0 + world.rank() as f64);
        let recording = world.record()?;
        let (entries, b) = recording.input(&(row, load));
        let solver = Krylov { world: world.clone(), row };
        let x = linear::solve_with_matrix(world, solver, &[b], |x| multiply(world, entries, x))?[0];
        println!("rank {}: {} entries on the tape", world.rank(), recording.statistics().entries);

        // Jacobi's iteration, with all of it on the tape, gives the same.
        let mut taped = b;
        for _ in 0..40 {
            taped += (b - multiply(world, entries, &[taped])?[0]) / entries[0];
        }
        let gradient = recording.gradients_of_sums(&[x * x, taped * taped])?;
        let of = |direction| gradient.of_direction(direction, &[entries[0], entries[1], b]);
        assert_relative_eq!(of(0)?[..], of(1)?[..], max_relative = 1e-10);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
