//! Seismic inversion: finds the speed of sound in a square of rock from the waves that have crossed it.
//!
//! `solver.rs` is the time step, on fields. `inversion.rs` checkpoints it, and takes the misfit's gradient.

mod inversion;
mod picture;
mod plain;
mod solver;
mod survey;

use std::path::PathBuf;
use std::time::Instant;

use ampi::{Communicator, Grid};
use anyhow::{Context, Result};
use clap::Parser;

use inversion::{Inversion, speed};
use survey::Survey;

/// Recovers a velocity model from the recordings of a ring of receivers, and draws it beside the true one.
#[derive(Parser)]
#[command(bin_name = "./run example wave")]
struct Options {
    /// The points along each side, which are 10 m apart
    #[arg(long, default_value_t = 80, value_parser = clap::value_parser!(u16).range(30..=2000))]
    size: u16,
    /// The sources, each of which has a simulation of its own
    #[arg(long, default_value_t = 6, value_parser = clap::value_parser!(u16).range(1..=1000))]
    shots: u16,
    /// The iterations of the optimizer
    #[arg(long, default_value_t = 30)]
    iterations: u64,
    /// The states that each simulation may keep
    #[arg(long, default_value_t = 20)]
    snapshots: usize,
    /// Where to draw the models
    #[arg(long, value_name = "FILE", default_value = "wave.svg")]
    picture: PathBuf,
}

fn true_speeds(survey: &Survey) -> Vec<f64> {
    Grid::new([survey.side; 2]).points().map(|point| survey.true_speed(point)).collect()
}

/// The root mean square of a model's errors in speed.
fn error(model: &[f64], truth: &[f64]) -> f64 {
    (model.iter().zip(truth).map(|(&model, truth)| (speed(model) - truth).powi(2)).sum::<f64>() / truth.len() as f64)
        .sqrt()
}

/// The recovered model.
fn run(world: &Communicator, options: &Options) -> Result<Vec<f64>> {
    let survey = Survey { side: options.size.into(), shots: options.shots.into() };
    let (truth, clock, is_root) = (true_speeds(&survey), Instant::now(), world.rank() == 0);
    if is_root {
        println!(
            "{} shots of {} steps on {}² points, on {} ranks",
            survey.shots,
            survey.steps(),
            survey.side,
            world.size()
        );
        println!("iteration  misfit left  error in m/s  seconds");
    }
    let model =
        Inversion::new(world, &survey, options.snapshots)?.solve(options.iterations, |iteration, model, left| {
            if is_root {
                println!(
                    "{iteration:9} {left:12.2e} {:13.2} {:8.1}",
                    error(model, &truth),
                    clock.elapsed().as_secs_f64()
                );
            }
        })?;
    if is_root {
        let (recovered, file): (Vec<_>, _) = (model.iter().copied().map(speed).collect(), options.picture.display());
        let svg = picture::draw(&survey, [("True model", &truth), ("Recovered model", &recovered)])?;
        std::fs::write(&options.picture, svg).with_context(|| format!("cannot write {file}"))?;
        println!("The models are drawn in {file}. Triangles are sources, and dots are receivers.");
    }
    Ok(model)
}

fn main() {
    let options = Options::parse();
    ampi::run(|world| run(world, &options).map(drop).map_err(|error| format!("{error:#}").into()))
}

#[test]
fn the_solver_is_the_plain_one_and_its_gradient_that_of_differences() {
    ampi::testing::Job::new([1, 4]).run(|world| {
        let survey = Survey { side: 31, shots: 1 };
        let (inversion, uniform) = (Inversion::new(world, &survey, 12)?, vec![0.0; 31 * 31]);
        let truth: Vec<_> =
            true_speeds(&survey).iter().map(|speed| ((speed / survey::BACKGROUND - 1.0) / 0.2).atanh()).collect();
        let (misfit, gradient) = inversion.gradient(&uniform)?;
        assert!(inversion.misfit(&truth)? < 1e-20 * misfit);
        let along = |step: f64| inversion.misfit(&truth.iter().map(|model| model * step).collect::<Vec<_>>());
        let slope: f64 = gradient.iter().zip(&truth).map(|(gradient, model)| gradient * model).sum();
        approx::assert_relative_eq!(slope, (along(1e-4)? - along(-1e-4)?) / 2e-4, max_relative = 1e-7);
        Ok(())
    });
}

#[test]
fn the_inversion_comes_closer_to_the_truth() {
    ampi::testing::on_ranks(2, |world| {
        let folder = tempfile::tempdir()?;
        let picture = folder.path().join("models.svg");
        let model =
            run(world, &Options { size: 36, shots: 2, iterations: 2, snapshots: 200, picture: picture.clone() })?;
        let (survey, uniform) = (Survey { side: 36, shots: 2 }, vec![0.0; model.len()]);
        let (inversion, truth) = (Inversion::new(world, &survey, 1)?, true_speeds(&survey));
        assert!(
            inversion.misfit(&model)? < inversion.misfit(&uniform)? && error(&model, &truth) < error(&uniform, &truth)
        );
        assert!(world.rank() > 0 || std::fs::read_to_string(picture)?.contains("Recovered model"));
        Ok(())
    });
}
