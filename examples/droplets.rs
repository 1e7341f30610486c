//! How long a spray takes to evaporate: a checkpointed loop whose state shrinks, and whose number of steps is not known.

use std::path::PathBuf;

use ampi::checkpoint::{Checkpointed, Folder, Progress, Simulation};
use ampi::{Communicator, Min, Result, Scalar, Structure, Sum};
use approx::assert_relative_eq;
use clap::Parser;

/// The derivatives of a spray's lifetime by the size of its droplets and the rate of evaporation.
#[derive(Parser)]
struct Options {
    /// The droplets on each rank
    #[arg(long, default_value_t = 20)]
    droplets: u32,
    /// The states that may be kept, the initial one among them
    #[arg(long, default_value_t = 6)]
    snapshots: usize,
    /// Keep all but the latest two snapshots in this folder, so that a killed run can resume
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

#[derive(Structure)]
struct Spray<T> {
    time: T,
    /// The number and the squared diameter of each droplet that is left on this rank.
    droplets: Vec<(u32, T)>,
}

/// The squared diameters fall at one rate, which all droplets together slow down. A step ends when the smallest is gone.
struct Evaporation;

impl<T: Scalar> Simulation<T> for Evaporation {
    type State = Spray<T>;
    type Parameters = T;

    fn step(&self, world: &Communicator, _: usize, mut spray: Spray<T>, rate: &T) -> Result<Spray<T>> {
        let squares = || spray.droplets.iter().map(|droplet| droplet.1);
        let smallest = world.all_reduce(squares().fold(T::infinity(), T::min), Min)?;
        let crowding = world.all_reduce(squares().map(T::sqrt).sum::<T>(), Sum)? * 0.01 + 1.0;
        spray.time += smallest * crowding / *rate;
        spray.droplets.retain_mut(|(_, square)| {
            *square -= smallest;
            square.value() > 0.0
        });
        Ok(spray)
    }
}

fn lifetime<T: Scalar>(
    world: &Communicator,
    options: &Options,
    [size, rate]: [T; 2],
    shows_progress: bool,
) -> Result<T> {
    let first = options.droplets * world.rank() as u32;
    let droplet = |number: u32| (number, (size * (1.5 + f64::from(number).sin())).powi(2));
    let spray = Spray { time: T::zero(), droplets: (first..first + options.droplets).map(droplet).collect() };

    let mut driver = Checkpointed::new(Evaporation, options.snapshots).watch(move |progress| {
        let Progress { step, is_reversing, calls_left, .. } = progress;
        match calls_left {
            _ if !shows_progress || !step.is_multiple_of(10) => {}
            None => println!("step {step}"),
            Some(left) if is_reversing => println!("back at step {step}, with {left} calls to go"),
            Some(_) => {}
        }
    });
    if let Some(path) = &options.folder {
        driver = driver.store(Folder::new(path)).in_memory(2);
    }
    let is_gone = |_, spray: &Spray<_>| Ok(world.all_reduce(spray.droplets.len(), Sum)? == 0);
    Ok(driver.run_until(world, is_gone, spray, &rate)?.time)
}

fn run(world: &Communicator, options: &Options) -> Result<()> {
    let at = [0.5, 2.0];
    let recording = world.record()?;
    let inputs = recording.replicated_input(&at);
    let time = lifetime(world, options, inputs, world.rank() == 0)?;
    let [by_size, by_rate] = recording.gradient(time)?.of(&inputs)?;
    if world.rank() == 0 {
        println!("lifetime {time:.6}, by the size {by_size:.6}, by the rate {by_rate:.6}");
    }

    // The time is inversely proportional to the rate. For the size, central differences of the plain run serve.
    assert_relative_eq!(by_rate, -time.value() / at[1], max_relative = 1e-12);
    let plain = |step: f64| lifetime(world, options, [at[0] + step, at[1]], false);
    assert_relative_eq!(by_size, (plain(1e-5)? - plain(-1e-5)?) / 2e-5, max_relative = 1e-7);
    Ok(())
}

fn main() {
    let options = Options::parse();
    ampi::run(|world| Ok(run(world, &options)?))
}

#[test]
fn runs_with_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    ampi::testing::Job::new([3]).env("FOLDER", folder.path()).run(|world| {
        Ok(run(world, &Options::parse_from(["droplets", "--droplets", "7", "--folder", &std::env::var("FOLDER")?]))?)
    });
}
