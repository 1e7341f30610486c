//! Records one chunk of a parallel map, on a tape that nests in the caller's from any thread.

use std::any::TypeId;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::engine::detached::Detached;
use crate::engine::origin::{capturable, reach};
use crate::engine::recording::{Recording, Settings};
use crate::engine::regions::Label;
use crate::engine::run::{Run, find};
use crate::engine::stack::{self, Stack};
use crate::engine::ties::Ties;
use crate::engine::{Id, Result, Slot, TapeId};
use crate::scalar::{Private, Scalar, Shape, Value};
use crate::tape::{Region, Tape};

/// The indices of a chunk's items. With the finite check on, each becomes the region's item as it is handed out.
pub struct Items<'a> {
    range: Range<usize>,
    region: Option<&'a Region>,
}

impl<'a> Items<'a> {
    pub fn new(range: Range<usize>, region: Option<&'a Region>) -> Self {
        Self { range, region }
    }
}

impl Iterator for Items<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.range.next().inspect(|&index| self.region.into_iter().for_each(|region| region.item(index)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }
}

/// What chunks take over from the thread that starts the map.
pub struct CallerState {
    variables: Arc<[Run]>,
    reach: Arc<[TapeId]>,
    settings: Settings,
    is_paused: bool,
    label: Label,
    /// The memory of the finished chunks. A new chunk's limit is the caller's minus this.
    bytes: AtomicUsize,
}

/// A recorded chunk.
pub struct Chunk {
    pub entries: Detached,
    /// The caller's variables that it used.
    pub captures: Vec<(Id, Slot)>,
    /// The slots of the scalars in its results, leaving out constants and the caller's variables.
    pub outputs: Vec<Slot>,
    pub bytes: usize,
    pub stale_uses: usize,
    pub ties: Ties,
}

/// The results of a chunk. They still have the identifiers of the chunk's tape, which the caller must replace.
pub struct ChunkResults<S> {
    results: Vec<S>,
    own: Vec<Run>,
}

impl<T: Scalar, S: Shape<Scalar = T, With<T> = S>> ChunkResults<S> {
    pub fn len(&self) -> usize {
        self.results.len()
    }

    /// The results, with each variable of the chunk replaced by `output` of its value.
    pub fn renumbered(&self, mut output: impl FnMut(T::Untaped) -> T) -> impl Iterator<Item = S> {
        self.results.iter().map(move |result| {
            S::map_scalars(result, &mut |y| match y.split(Private) {
                (value, id) if find(&self.own, id).is_some() => output(value),
                _ => y,
            })
        })
    }
}

impl CallerState {
    pub fn current<V: Value>() -> Self {
        let (value_type, innermost) = (TypeId::of::<V>(), |stack: &Stack| stack.open_recordings().len().checked_sub(1));
        stack::with(|stack| Self {
            variables: innermost(stack)
                .map(|level| capturable(stack.open_recordings(), level, value_type, true))
                .unwrap_or_default()
                .into(),
            reach: reach(stack.open_recordings(), value_type).into(),
            settings: stack.innermost().map_or(Settings::default(), |recording| recording.nested_settings()),
            is_paused: stack.innermost().is_some_and(|recording| !recording.is_recording()),
            label: Label { item: None, ..stack.current_region() },
            bytes: AtomicUsize::new(0),
        })
    }

    /// Records `work` on the items in `range`.
    pub fn record<T: Scalar, S: Shape<Scalar = T>>(
        &self,
        range: Range<usize>,
        work: impl Fn(Items<'_>) -> Vec<S>,
    ) -> (ChunkResults<S>, Result<Chunk>) {
        let region = Region::open(self.label.clone());
        let tape = Tape::<T::Untaped>::local();
        let own_stream = tape.with(|recording| {
            self.apply_to(recording);
            Detached::prepare(recording)
        });
        let results = work(Items::new(range, self.settings.checks_finite.then_some(&region)));
        let own: Vec<Run> = tape.with(|recording| recording.ids.runs().collect());
        let mut outputs = Vec::with_capacity(crate::scalar::shape::count(&results));
        Vec::<S>::for_each_scalar(&results, &mut |y| outputs.extend(find(&own, y.split(Private).1)));
        let chunk = tape.with(|recording| {
            recording.check_poison()?;
            let (captures, stale_uses) = (recording.captures.clone(), recording.status.stale_uses);
            let lists = size_of::<Chunk>() + size_of_val(&*outputs) + captures.len() * size_of::<[Slot; 2]>();
            let bytes = recording.extent().held + recording.marks.bytes() + lists;
            self.bytes.fetch_add(bytes, Ordering::Relaxed);
            let ties = take(&mut recording.status.ties);
            Ok(Chunk { entries: Detached::new(recording, own_stream)?, captures, outputs, bytes, stale_uses, ties })
        });
        (ChunkResults { results, own }, chunk)
    }

    fn apply_to(&self, recording: &mut Recording) {
        let memory_limit =
            self.settings.memory_limit.map(|limit| limit.saturating_sub(self.bytes.load(Ordering::Relaxed)));
        recording.settings = Settings { memory_limit, ..self.settings };
        recording.status.pauses = usize::from(self.is_paused);
        (recording.status.caller, recording.status.reach) = (Some(self.variables.clone()), Some(self.reach.clone()));
    }
}
