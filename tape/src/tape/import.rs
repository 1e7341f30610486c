//! Importing a whole buffer at once.

use crate::engine::origin::Origin;
use crate::engine::{CONSTANT, Id, Slot, cursor, stack};
use crate::scalar::{Private, Scalar, Shape};

/// Imports the values in `buffer` that other ranks or threads own, and makes them variables of this thread's tape.
///
/// It is never needed, since the first use of such a value imports it. But a small cache is all that remembers that
/// import. So this saves time and tape for a large buffer whose values are each used many times. With `f64` and
/// `Dual`, and while paused, it does nothing.
pub fn import<T: Scalar, S: Shape<Scalar = T, With<T> = S>>(buffer: &mut [S]) {
    if !T::mode(Private).is_taped {
        return;
    }
    for item in buffer {
        *item = S::map_scalars(item, &mut |x| {
            let (value, id) = x.split(Private);
            T::join(value, imported(id), Private)
        });
    }
}

/// This tape's own identifier for `id`, if that is an import, and else `id`.
fn imported(id: Id) -> Id {
    let own_id = |slot: Slot| {
        let run = cursor::with(|cursor| cursor.current_run());
        if slot == 0 { CONSTANT } else { run.start + Id::from(slot - run.first_slot) }
    };
    if id == CONSTANT || cursor::with(|cursor| cursor.is_paused() || cursor.current_run().slot(id).is_some()) {
        return id;
    }
    if let Some(slot) = cursor::with(|cursor| cursor.import(id)) {
        return own_id(slot);
    }
    let slot = stack::try_with(|stack| {
        let level = stack.open_recordings().len().checked_sub(1)?;
        matches!(stack.origin(level, id), Origin::Import { .. }).then(|| stack.operand(id))
    });
    slot.flatten().map_or(id, own_id)
}
