//! The communication of all ranks, in the JSON trace format that Perfetto opens.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use super::clock::{Clock, Offset};
use crate::communicator::Communicator;
use crate::error::{At, Result, Site, ensure, error};
use crate::support::spans::{self, Activity, ArrowEnd, Log, Span};

/// A trace that is being taken, from [`Communicator::trace`]. Dropping it throws it away.
///
/// ```
/// # ampi::testing::on_ranks(2, |world| {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("trace.json");
/// let trace = world.trace()?;
/// let recording = world.record()?;
/// recording.gradient(world.all_reduce(recording.input(&1.0), ampi::Sum)?)?;
/// trace.write(&path)?;
/// assert!(world.rank() > 0 || std::fs::read_to_string(path)?.contains("adjoint of all_reduce"));
/// # Ok(()) });
/// ```
#[derive(Debug)]
#[must_use = "a trace is lost unless it is written"]
pub struct Trace {
    private: Communicator,
    clock: Clock,
    /// Rank 0's time when it began, which the file calls 0.
    origin: i64,
    first_offset: Offset,
}

impl Communicator {
    /// Starts to note each rank's calls, waits and adjoint communication. It is collective.
    ///
    /// The ranks' clocks are aligned with rank 0's by ping-pong, here and when the trace is written.
    #[track_caller]
    pub fn trace(&self) -> Result<Trace> {
        let begin = || {
            let private = self.private()?;
            let clock = Clock::new();
            let mut origin = clock.read(Instant::now());
            private.broadcast(&mut origin, 0)?;
            let first_offset = clock.offset(&private)?;
            ensure!(spans::start(), InvalidState, "a trace is being taken already");
            Ok(Trace { private, clock, origin, first_offset })
        };
        begin().at(Site::here("trace"))
    }
}

impl Trace {
    /// Ends the trace. Rank 0 writes it, for <https://ui.perfetto.dev>. It is collective.
    #[track_caller]
    pub fn write(self, path: impl AsRef<Path>) -> Result<()> {
        let (world, path, log) = (&self.private, path.as_ref(), spans::stop());
        let write = || {
            let own = self.events(log, self.clock.offset(world)?);
            if world.rank() > 0 {
                // Rank 0 asks each rank in turn, so that it holds only one rank's events at a time.
                return world.receive_vec::<u8>(0).and_then(|_| world.send(own.as_bytes(), 0));
            }
            let mut file = File::create(path).map(BufWriter::new);
            let mut append = |text: &[u8]| {
                if let Err(error) = file.as_mut().map_or(Ok(()), |file| file.write_all(text)) {
                    file = Err(error);
                }
            };
            append(format!("{{\"traceEvents\":[\n{own}").as_bytes());
            for rank in 1..world.size() {
                world.send(&[0_u8; 0], rank)?;
                append(b",\n");
                append(&world.receive_vec(rank)?.0);
            }
            append(b"\n]}\n");
            let flushed: io::Result<()> = file.and_then(|mut file| file.flush());
            flushed.map_err(|cause| error!(Storage, "{} cannot be written: {cause}", path.display()))
        };
        world.agree(write()).at(Site::here("Trace::write"))
    }

    /// This rank's part of the file.
    fn events(&self, log: Log, last_offset: Offset) -> String {
        let rank = self.private.rank();
        let microseconds =
            |time| (self.first_offset.align(last_offset, self.clock.read(time)) - self.origin) as f64 / 1e3;
        let name = format!("rank {rank}{}", if log.is_cut_off { " (cut off: too many events)" } else { "" });
        let title = json!({"ph": "M", "name": "process_name", "args": {"name": name}});
        let spans = log.spans.into_iter().map(|Span { activity, site, region, start, end }| {
            let (category, lead) = match activity {
                Activity::Call => ("forward", ""),
                Activity::Wait => ("forward", "wait for "),
                Activity::Completion => ("forward", "completion of "),
                Activity::Sweep => ("reverse", ""),
                Activity::Adjoint => ("reverse", "adjoint of "),
            };
            json!({
                "ph": "X", "cat": category, "name": format!("{lead}{}", site.call),
                "ts": microseconds(start), "dur": microseconds(end) - microseconds(start),
                "args": {"at": site.location.to_string(), "region": region.as_deref()},
            })
        });
        let arrows = log.arrows.into_iter().map(|ArrowEnd { id, is_tail, time }| {
            let (phase, id) = (if is_tail { "s" } else { "f" }, format!("{id:#x}"));
            json!({"ph": phase, "bp": "e", "cat": "message", "name": "message", "id": id, "ts": microseconds(time)})
        });
        let line = |mut event: Value| {
            (event["pid"], event["tid"]) = ((rank + 1).into(), (rank + 1).into());
            event.to_string()
        };
        [title].into_iter().chain(spans).chain(arrows).map(line).collect::<Vec<_>>().join(",\n")
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        spans::stop();
    }
}
