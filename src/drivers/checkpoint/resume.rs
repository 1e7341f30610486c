//! What a run leaves in its store beside the snapshots, and how another goes on from there.

use ampi_tape::hook::shapes::{Adjoints, Buffer, buffer_of};
use ampi_tape::{Real, Value};
use bytemuck::cast_slice;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::archive::Kind;
use super::reversal::{Cursor, Reversal};
use super::simulation::{Simulation, State};
use crate::error::{Result, ensure, error};
use crate::op::{BitXor, LogicalAnd};

/// The number of fields, and for each its length and its adjoints. The length is 0 if all are zero.
fn write_fields(words: &mut Vec<u64>, fields: &[Option<Buffer>]) {
    words.push(fields.len() as u64);
    for field in fields {
        let adjoints = field.as_deref().unwrap_or_default();
        words.push(adjoints.len() as u64);
        words.extend_from_slice(cast_slice(adjoints));
    }
}

fn read_fields(words: &mut &[u64]) -> Option<Vec<Option<Buffer>>> {
    let count = *words.split_off_first()?;
    let read = |_| {
        let length = *words.split_off_first()? as usize;
        words.split_off(..length).map(|adjoints| (length > 0).then(|| buffer_of(cast_slice(adjoints))))
    };
    (0..count).map(read).collect()
}

impl<V: Value> Cursor<V> {
    fn to_words(&self, is_flat: bool) -> Vec<u64> {
        let mut words = [&self.label, cast_slice(&self.of_parameters.scalars)].concat();
        if !is_flat {
            write_fields(&mut words, &self.of_parameters.fields);
            write_fields(&mut words, &self.of_state.fields);
        }
        words.extend_from_slice(cast_slice(&self.of_state.scalars));
        words
    }

    /// Fills a cursor that has zeros for the parameters.
    fn read(mut self, mut words: &[u64], label_words: usize, is_flat: bool) -> Option<Self> {
        self.label = words.split_off(..label_words)?.into();
        self.of_parameters.scalars =
            cast_slice(words.split_off(..size_of_val(&*self.of_parameters.scalars) / 8)?).into();
        if !is_flat {
            (self.of_parameters.fields, self.of_state.fields) = (read_fields(&mut words)?, read_fields(&mut words)?);
        }
        self.of_state.scalars = bytemuck::try_cast_slice(words).ok()?.into();
        Some(self)
    }
}

impl<V: Value, L: Simulation<V> + Simulation<Real<V>>> Reversal<'_, L, V> {
    /// The lowest step for which all ranks have a block of this kind.
    fn saved_step(&self, kind: Kind) -> Result<Option<usize>> {
        let Some(storage) = &self.snapshots.storage else { return Ok(None) };
        Ok(storage.common_steps(&self.private, kind)?.first().copied())
    }

    pub(super) fn saved_last_state(&mut self) -> Result<Option<State<L, V>>> {
        let Some(steps) = self.saved_step(Kind::Last)? else { return Ok(None) };
        self.steps = steps;
        self.snapshots.stored(|storage| storage.get(Kind::Last, steps))
    }

    pub(super) fn save_last_state(&mut self, last: &State<L, V>) -> Result<()> {
        let steps = self.steps;
        self.save_fingerprints()?;
        self.snapshots.stored(|storage| storage.put(Kind::Last, steps, last)).map(drop)
    }

    pub(super) fn save_fingerprints(&mut self) -> Result<()> {
        let words = || self.fingerprints.iter().flat_map(|fingerprint| fingerprint.to_words()).collect::<Vec<_>>();
        self.snapshots.stored(|storage| storage.archive.put(Kind::Fingerprints, 0, &words())).map(drop)
    }

    /// The newest cursor that all ranks have saved. Its label has so many words.
    pub(super) fn saved_cursor(&mut self, label_words: usize) -> Result<Option<Cursor<V>>> {
        let Some(end) = self.saved_step(Kind::Adjoint)? else { return Ok(None) };
        let blank = Cursor { end, ..self.cursor_at_end(Adjoints::default()) };
        self.snapshots.stored(|storage| {
            let cursor =
                blank.read(&storage.archive.get(Kind::Adjoint, end)?.words, label_words, storage.codec.is_flat);
            cursor.ok_or_else(|| error!(Storage, "a block `adjoint-{end}` does not fit the state and the parameters"))
        })
    }

    /// Where a sweep from these `seeds` starts: at the end, unless one from the same seeds has been saved.
    pub(super) fn resumed(&mut self, seeds: Adjoints<V>) -> Result<Cursor<V>> {
        let mut cursor = self.cursor_at_end(seeds);
        if self.snapshots.storage.is_none() {
            return Ok(cursor);
        }
        // Which fields get adjoints is part of the question too.
        let mut words = cursor.to_words(false);
        words.extend(self.active_fields.iter().map(|&is_active| u64::from(is_active)));
        let own = xxh3_64_with_seed(cast_slice(&words), self.world.rank() as u64);
        cursor.label = vec![self.private.all_reduce(own, BitXor)?];
        let saved = self.saved_cursor(cursor.label.len())?.filter(|saved| saved.label == cursor.label);
        let is_common = self.private.all_reduce(saved.is_some(), LogicalAnd)?;
        Ok(saved.filter(|_| is_common).unwrap_or(cursor))
    }

    /// Removes the blocks that a sweep which goes on at `end` has no use for.
    pub(super) fn remove_outdated(&mut self, end: usize) -> Result<()> {
        self.snapshots.stored(|storage| storage.archive.remove(Kind::Adjoint, ..end))?;
        self.snapshots.keep_common()?;
        self.remove_reversed(end)
    }

    fn remove_reversed(&mut self, end: usize) -> Result<()> {
        self.snapshots.stored(|storage| storage.archive.remove(Kind::Adjoint, end + 1..))?;
        self.snapshots.remove(end..)
    }

    /// Removes what the last reversed step has outdated, but only once all ranks have saved the `cursor`.
    ///
    /// While the sweep works on snapshots in memory, the store stays as it is.
    pub(super) fn save_cursor(&mut self, cursor: &Cursor<V>, has_own_objective: bool) -> Result<()> {
        let end = cursor.end;
        if self.options.in_memory > 0 && self.snapshots.stored_steps(end..).next().is_none() {
            return self.snapshots.remove(end..);
        }
        self.snapshots.stored(|storage| {
            ensure!(
                cursor.of_held.is_empty(),
                InvalidArgument,
                "the step holds a variable of the recording, whose adjoint cannot be stored; give it as a parameter"
            );
            storage.archive.put(Kind::Adjoint, end, &cursor.to_words(storage.codec.is_flat))
        })?;
        // Such a loop runs its last step for the first time when it records it.
        if has_own_objective && end + 1 == self.steps {
            self.save_fingerprints()?;
        }
        self.remove_reversed(end)
    }

    pub(super) fn clear_store(&mut self) -> Result<()> {
        let kinds = [Kind::Snapshot, Kind::Fingerprints, Kind::Adjoint, Kind::Last];
        self.snapshots.stored(|it| kinds.into_iter().try_for_each(|kind| it.archive.remove(kind, ..))).map(drop)
    }
}
