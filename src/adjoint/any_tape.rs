//! The tape, with its value type erased.

use ampi_tape::hook::shapes::{self, AnyField, Leaves};
use ampi_tape::hook::{self, TapeId};
use ampi_tape::{Tape, Value};

use crate::support::settings::Settings;

/// A [`Tape`] of any value type.
pub(crate) trait AnyTape {
    fn id(&self) -> TapeId;
    fn position(&self) -> ampi_tape::Position;
    fn sweep_between(&self, start: ampi_tape::Position, end: ampi_tape::Position) -> ampi_tape::Result<()>;
    fn rewind(&self, position: ampi_tape::Position) -> ampi_tape::Result<()>;
    fn check(&self) -> ampi_tape::Result<()>;
    fn poison(&self, message: String);
    fn clear_adjoints(&self);
    fn apply_settings(&self, settings: Settings);
    fn with_adjoints(&self, action: &mut dyn FnMut(&mut [f64]));
    /// Takes an input field's adjoints away, in all directions, and copies as many as fit over the `zeros`.
    fn move_field_adjoints(&self, field: &AnyField, zeros: &mut [f64]);
    /// Adds to a field's adjoints in all directions.
    fn seed_field(&self, field: &AnyField, seeds: &[f64]);
    fn directions(&self) -> usize;
    fn value_words(&self) -> usize;
    /// A new tape nested in this one, with as many directions and no memory limit.
    fn nested(&self) -> Box<dyn AnyTape>;

    /// The `f64` words of one variable's adjoint.
    fn width(&self) -> usize {
        self.directions() * self.value_words()
    }
}

impl<V: Value> AnyTape for Tape<V> {
    fn id(&self) -> TapeId {
        hook::id(self)
    }

    fn position(&self) -> ampi_tape::Position {
        self.position()
    }

    fn sweep_between(&self, start: ampi_tape::Position, end: ampi_tape::Position) -> ampi_tape::Result<()> {
        hook::sweep_own_tape(self.id(), start, end)
    }

    fn rewind(&self, position: ampi_tape::Position) -> ampi_tape::Result<()> {
        self.rewind(position)
    }

    fn check(&self) -> ampi_tape::Result<()> {
        self.check()
    }

    fn poison(&self, message: String) {
        hook::poison(self, message);
    }

    fn clear_adjoints(&self) {
        self.clear_adjoints();
    }

    fn apply_settings(&self, settings: Settings) {
        if let Some(strict) = settings.strict {
            self.set_strict(strict);
        }
        if let Some(is_on) = settings.finite_check {
            self.set_finite_check(is_on);
        }
        if let Some(is_on) = settings.locate_ties {
            self.set_locate_ties(is_on);
        }
        if let Some(limit) = settings.tape_limit {
            self.set_memory_limit((limit < usize::MAX).then_some(limit));
        }
    }

    fn with_adjoints(&self, action: &mut dyn FnMut(&mut [f64])) {
        hook::with_adjoints(self, action);
    }

    fn move_field_adjoints(&self, field: &AnyField, zeros: &mut [f64]) {
        match shapes::take_field_adjoints(self, std::slice::from_ref(field)) {
            Ok(taken) => taken.iter().flatten().for_each(|adjoints| zeros.copy_from_slice(&adjoints[..zeros.len()])),
            Err(error) => self.poison(error.to_string()),
        }
    }

    fn seed_field(&self, field: &AnyField, seeds: &[f64]) {
        let values = Leaves { scalars: Vec::new(), fields: vec![field.clone()] };
        for (direction, seeds) in seeds.chunks((seeds.len() / self.directions()).max(1)).enumerate() {
            let seeds = Leaves { scalars: Vec::new(), fields: vec![Some(shapes::buffer_of(seeds))] };
            shapes::seed(self, direction, &values, seeds).unwrap_or_else(|error| self.poison(error.to_string()));
        }
    }

    fn directions(&self) -> usize {
        self.directions()
    }

    fn value_words(&self) -> usize {
        size_of::<V>() / size_of::<f64>()
    }

    fn nested(&self) -> Box<dyn AnyTape> {
        let nested = Self::new();
        nested.set_memory_limit(None);
        nested.set_directions(self.directions());
        Box::new(nested)
    }
}
