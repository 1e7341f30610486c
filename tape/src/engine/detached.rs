//! A finished recording that any thread can sweep.

use std::mem::{replace, take};
use std::sync::Arc;

use super::opaque::{Handle, Opaque};
use super::recording::{Recording, ValueType};
use super::regions::Marks;
use super::reverse::{Halt, SweepMode};
use super::stream::{Boundary, Stream};
use super::sweep::Interruption;
use super::{Error, ErrorKind, Result};

/// The entries of a recording, without its identifiers and adjoints.
pub struct Detached {
    value_type: &'static ValueType,
    stream: Stream,
    end: Boundary,
    opaques: Vec<Arc<dyn Opaque + Send + Sync>>,
    marks: Marks,
}

impl Detached {
    /// Gives a new recording memory from the pool, and gives back its own, which is usually far larger than needed.
    pub fn prepare(recording: &mut Recording) -> Stream {
        replace(&mut recording.stream, Stream::pooled())
    }

    /// Takes the entries out of a [prepared](Self::prepare) recording, which can then only be closed.
    pub fn new(recording: &mut Recording, own_stream: Stream) -> Result<Self> {
        let shared = recording.opaques.iter().map(|entry| match &entry.handle {
            Handle::Shared(entry) => Ok(entry.clone()),
            Handle::Local(_) => {
                let message = "an external function cannot be called inside a parallel map; an `Elementary` can";
                Err(Error::new(ErrorKind::Unsupported, message))
            }
        });
        let opaques = shared.collect::<Result<_>>()?;
        let end = recording.position().place;
        recording.status.is_full = true;
        let (stream, marks) = (replace(&mut recording.stream, own_stream), take(&mut recording.marks));
        Ok(Self { value_type: recording.value_type, stream, end, opaques, marks })
    }

    /// One more than the highest slot.
    pub fn slots(&self) -> usize {
        self.end.slot as usize
    }

    /// Sweeps all entries. A finding comes back with what is known here of its place.
    #[allow(unsafe_code)]
    pub fn sweep(&self, adjoints: &mut [f64], directions: usize, checks_finite: bool) -> Result<(), Halt> {
        let mode = SweepMode { value_type: self.value_type, directions, checks_finite };
        let mut progress = self.end.into();
        let mut sweep = || {
            while let Some(Interruption::Opaque(entry)) =
                // SAFETY: the value type is the stream's, and the range is all of it.
                unsafe { mode.advance(&self.stream, Boundary::START, &mut progress, adjoints, None) }?
            {
                mode.reverse(&*self.opaques[entry.index], adjoints, entry.outputs)?;
            }
            Ok(())
        };
        sweep().map_err(|halt| match halt {
            Halt::NotFinite(finding, slot) => Halt::NotFinite(finding.located(&self.marks, slot), slot),
            failed @ Halt::Failed(_) => failed,
        })
    }
}
