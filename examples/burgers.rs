//! The 2-D viscous Burgers equations, split by rows, with a checkpointed gradient and Hessian-vector product.

use std::ops::Range;
use std::path::PathBuf;

use ampi::checkpoint::{Checkpoints, Folder, Outcome, TimeLoop};
use ampi::{Communicator, Distributed, Dual, Real, Result, Scalar, Sum, Value};
use approx::assert_relative_eq;
use clap::Parser;

/// The gradient of the sum of the squared velocities after some steps, by the velocities at the start.
#[derive(Parser)]
struct Options {
    /// The points along each side
    #[arg(long, default_value_t = 61, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    size: u32,
    /// The time steps
    #[arg(long, default_value_t = 50)]
    steps: usize,
    /// The states that may be kept, the initial one among them
    #[arg(long, default_value_t = 4)]
    snapshots: usize,
    /// Keep the snapshots in this folder, so that a killed run can resume
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Write the results as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

/// The state has u and v for each point of this rank's rows.
struct Burgers {
    size: usize,
    rows: Range<usize>,
}

impl Burgers {
    /// With more ranks than rows, the last ranks have none.
    fn new(world: &Communicator, size: usize) -> Self {
        let ranks = world.size().min(size);
        let first = |rank: usize| rank.min(ranks) * size / ranks;
        Self { size, rows: first(world.rank())..first(world.rank() + 1) }
    }

    fn start(&self) -> Vec<f64> {
        let points = self.rows.start * self.size..self.rows.end * self.size;
        points.flat_map(|point| [point, point + self.size.pow(2)]).map(|index| (0.01 * index as f64).sin()).collect()
    }
}

impl<T: Scalar> TimeLoop<T> for Burgers {
    fn step(&self, world: &Communicator, _: usize, state: &[T], _: &Distributed<T>) -> Result<Vec<T>> {
        let (n, width) = (self.size, 2 * self.size);
        if self.rows.is_empty() {
            return Ok(Vec::new());
        }
        let (below, above) =
            ((self.rows.start > 0).then(|| world.rank() - 1), (self.rows.end < n).then(|| world.rank() + 1));
        let mut old = [&vec![T::zero(); width], state, &vec![T::zero(); width]].concat();
        world.send_receive_into(&state[state.len() - width..], above, &mut old[..width], below)?;
        world.send_receive_into(&state[..width], below, &mut old[width + state.len()..], above)?;

        let (old, mut new) = (old.as_chunks::<2>().0, state.to_vec());
        for row in self.rows.start.max(1)..self.rows.end.min(n - 1) {
            for point in (1..n - 1).map(|column| (row - self.rows.start + 1) * n + column) {
                let [u, v] = old[point];
                for field in 0..2 {
                    let [w, west, east, south, north] =
                        [point, point - 1, point + 1, point - n, point + n].map(|at| old[at][field]);
                    let (dx, dy) =
                        (if u >= 0.0 { w - west } else { east - w }, if v >= 0.0 { w - south } else { north - w });
                    new[2 * (point - n) + field] =
                        w - (u * dx + v * dy) * 0.05 + (west + east + south + north - w * 4.0) * 0.1;
                }
            }
        }
        Ok(new)
    }

    fn objective_share(&self, _: &Communicator, state: &[T], _: &Distributed<T>) -> Result<T> {
        Ok(state.iter().map(|&w| w * w).sum())
    }
}

fn differentiate<V: Value>(
    world: &Communicator,
    options: &Options,
    burgers: &Burgers,
    start: &[V],
) -> Result<Outcome<V>>
where
    Burgers: TimeLoop<Real<V>>,
{
    let (mut folder, mut checkpoints) = (
        options.folder.as_ref().map(|path| Folder::new(path.join(size_of::<V>().to_string()))),
        Checkpoints::binomial(options.snapshots),
    );
    if let Some(folder) = &mut folder {
        checkpoints = checkpoints.store(folder);
    }
    checkpoints.gradient_of_sum(world, burgers, options.steps, start, &Distributed::default())
}

fn run(world: &Communicator, options: &Options) -> Result<serde_json::Value> {
    let burgers = Burgers::new(world, options.size as usize);
    let first = differentiate(world, options, &burgers, &burgers.start())?;
    let along_ones: Vec<_> = burgers.start().into_iter().map(Dual::variable).collect();
    let second = differentiate(world, options, &burgers, &along_ones)?;

    let sums = first.by_state.iter().zip(&second.by_state).map(|(g, h)| [*g, g * g, h.tangent().powi(2)]);
    let [slope, gradient_norm2, hessian_norm2] =
        world.all_reduce(sums.fold([0.0; 3], |a, b| [0, 1, 2].map(|k| a[k] + b[k])), Sum)?;
    assert_relative_eq!(slope, second.objective.tangent(), epsilon = 1e-9 * (1.0 + first.objective));
    Ok(serde_json::json!({
        "objective": first.objective, "gradient_norm2": gradient_norm2, "hessian_norm2": hessian_norm2,
        "step_calls": first.step_calls,
    }))
}

fn main() {
    let options = Options::parse();
    ampi::run(|world| {
        let results = format!("{:#}\n", run(world, &options)?);
        if world.rank() == 0 {
            print!("{results}");
            if let Some(file) = &options.json {
                std::fs::write(file, results).map_err(|cause| format!("cannot write {}: {cause}", file.display()))?;
            }
        }
        Ok(())
    })
}

#[test]
fn the_gradient_is_that_of_one_tape_on_one_rank() {
    ampi::testing::Job::new([1, 2, 3]).run(|world| {
        let results =
            run(world, &Options::parse_from(["burgers", "--size", "7", "--steps", "10", "--snapshots", "3"]))?;
        let alone = world.split(world.rank(), 0)?.unwrap();
        let (recording, burgers, none) = (alone.record()?, Burgers::new(&alone, 7), Distributed::default());
        let start = recording.input(&burgers.start());
        let end = (0..10).try_fold(start.clone(), |state, index| burgers.step(&alone, index, &state, &none))?;
        let gradient = recording.gradient(burgers.objective_share(&alone, &end, &none)?)?.of(&start)?;
        let norm2: f64 = gradient.iter().map(|entry| entry * entry).sum();
        assert_relative_eq!(results["gradient_norm2"].as_f64().unwrap(), norm2, max_relative = 1e-12);
        assert_eq!(results["step_calls"], 15 + 10);
        Ok(())
    });
}
