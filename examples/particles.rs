//! Particles that drift from rank to rank, as a `Vec` of structs with active and plain fields.

use ampi::{Communicator, Element, Result, Scalar};
use approx::assert_relative_eq;

const STEPS: usize = 6;

#[derive(Clone, Copy, Debug, Element)]
struct Particle<T> {
    id: u32,
    position: T,
    velocity: T,
}

/// Rank r owns the positions from r to r + 1, in a periodic box.
fn drift<T: Scalar>(world: &Communicator, mut particles: Vec<Particle<T>>) -> Result<Vec<Particle<T>>> {
    for _ in 0..STEPS {
        let mut leaving = vec![Vec::new(); world.size()];
        for mut particle in particles {
            particle.position += particle.velocity;
            leaving[particle.position.value() as usize % world.size()].push(particle);
        }
        particles = world.all_to_all_varcount(&leaving)?.concat();
    }
    Ok(particles)
}

fn main() {
    ampi::run(|world| {
        let particle = |k: u32| Particle {
            id: 10 * world.rank() as u32 + k,
            position: world.rank() as f64 + 0.1,
            velocity: 0.17 * f64::from(k),
        };
        let recording = world.record()?;
        let start = recording.input(&(0..5).map(particle).collect::<Vec<_>>());
        let end = drift(world, start.clone())?;
        let share = end.iter().map(|particle| particle.position * f64::from(particle.id)).sum();

        // The gradient has the particles' own shape, and is with the rank on which each began.
        for derivative in recording.gradient_of_sum(share)?.of(&start)? {
            println!("rank {}: {derivative:?}", world.rank());
            assert_relative_eq!(derivative.position, f64::from(derivative.id));
            assert_relative_eq!(derivative.velocity, f64::from(derivative.id) * STEPS as f64);
        }
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
