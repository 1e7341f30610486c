//! Starting and stopping.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use ampi_tape::hook;

use crate::communicator::Communicator;
use crate::context::{Context, JobState};
use crate::error::{At, Error, Result, Site, set_own_rank};
use crate::ffi::{self, Attachment, Comm, end_the_job};
use crate::request;
use crate::support::settings::Settings;

/// Starts MPI, runs `program` on this rank, and stops MPI. If MPI was running already, it is left running.
///
/// A panic or an `Err` on one rank prints the rank and the cause, and ends the whole job with a non-zero status.
/// Without a launcher the program runs as one rank.
///
/// ```no_run
/// ampi::run(|world| {
///     let ranks = world.all_reduce(1, ampi::Sum)?;
///     assert_eq!(ranks, world.size());
///     Ok(())
/// });
/// ```
#[doc(alias = "MPI_Init", alias = "MPI_Finalize", alias = "MPI_Abort")]
#[track_caller]
pub fn run<T>(program: impl FnOnce(&Communicator) -> Result<T, Box<dyn std::error::Error>>) -> T {
    let site = Site::here("run");
    let has_started = ffi::initialize().at(site).unwrap_or_else(|error| end_the_job(&error.to_string()));
    let result = attached(&mpi::topology::SimpleCommunicator::world(), program);
    let result = result.at(site).unwrap_or_else(|error| end_the_job(&error.to_string()));
    if has_started {
        ffi::finalize();
    }
    result
}

/// As [`run`], in a program that has started MPI itself. `world` is the communicator that ampi works within.
///
/// It is collective over `world`, and can be called again and again.
///
/// ```no_run
/// let universe = ampi::mpi::initialize().unwrap();
/// let size = ampi::attach(&universe.world(), |world| Ok(world.size()))?;
/// # Ok::<(), ampi::Error>(())
/// ```
///
/// # Errors
/// If ampi is running already, or this thread may not call MPI.
#[track_caller]
pub fn attach<T>(
    world: &impl mpi::traits::Communicator,
    program: impl FnOnce(&Communicator) -> Result<T, Box<dyn std::error::Error>>,
) -> Result<T> {
    attached(world, program).at(Site::here("attach"))
}

fn attached<T>(
    world: &impl mpi::traits::Communicator,
    program: impl FnOnce(&Communicator) -> Result<T, Box<dyn std::error::Error>>,
) -> Result<T> {
    let attachment = Attachment::new()?;
    let world = start(Comm::for_attachment(world)?, attachment.tag_bound()?)?;
    match catch_unwind(AssertUnwindSafe(|| program(&world))) {
        Ok(Ok(result)) => stop(&world).map(|()| result),
        Ok(Err(error)) => report_error(world.rank(), &*error),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            end_the_job(&format!("rank {} panicked: {}", world.rank(), text.unwrap_or("(not with a text)")))
        }
    }
}

/// As [`attach`], from one call to another, for a program that cannot be a closure.
pub struct Attached {
    world: Communicator,
    _attachment: Attachment,
}

impl Attached {
    /// Starts ampi within `world`. It is collective.
    pub fn new(world: impl mpi::traits::Communicator + 'static) -> Result<Self> {
        let attachment = Attachment::new()?;
        Ok(Self { world: start(Comm::from_rsmpi(world)?, attachment.tag_bound()?)?, _attachment: attachment })
    }

    /// The communicator that ampi works within.
    pub fn world(&self) -> &Communicator {
        &self.world
    }

    /// Stops ampi. It is collective.
    pub fn stop(self) -> Result<()> {
        stop(&self.world)
    }
}

fn start(world: Comm, tag_bound: i32) -> Result<Communicator> {
    crate::error::ensure!(world.remote_size()?.is_none(), InvalidArgument, "ampi cannot start on an intercommunicator");
    let rank = world.rank()?;
    set_own_rank(rank);
    let mut settings = Settings::from_environment(|warning| {
        if rank == 0 {
            eprintln!("ampi: {warning}");
        }
    });
    // A launcher may pass the environment to some nodes only. The checks are collective, so ranks that differ in them
    // would hang: they are on for all if they are on for any.
    settings.checks = Some(world.all_reduce_sum((settings.checks == Some(true)).into())? > 0);
    hook::begin_job(world.all_reduce_max(hook::job_proposal(rank))?, rank, world.size()?);
    let job = Rc::new(JobState::new(&world, tag_bound)?);
    Context::new(job, world, None, settings).map(Communicator::new)
}

fn stop(world: &Communicator) -> Result<()> {
    let job = &world.context.job;
    hook::end_job();
    job.recorder.shut_down()?;
    job.side_channel.shut_down()?;
    job.buffered_sends.take().release_all()?;
    request::finish_abandoned()
}

fn report_error(rank: usize, error: &(dyn std::error::Error + 'static)) -> ! {
    let own = error.downcast_ref::<Error>();
    if let Some((is_lowest, report)) = own.and_then(Error::shared_report) {
        // All ranks have this error, and it should be printed once. So the lowest of them waits briefly, in case
        // another rank is about to print the cause. The others wait longer, and print it only if that rank has handled
        // the error and goes on.
        std::thread::sleep(Duration::from_millis(if is_lowest { 500 } else { 5000 }));
        end_the_job(&report);
    }
    let mut report = if own.is_some() { error.to_string() } else { format!("rank {rank}: {error}") };
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !report.contains(&cause) {
            report = format!("{report}: {cause}");
        }
    }
    end_the_job(&report)
}
