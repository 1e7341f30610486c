//! The identifiers of the recordings that drivers have made and ended.
//!
//! A driver records the user's function several times. If the function keeps a value from one call to the next, that
//! value is stale, and its derivative is lost. So a driver's recording gives such a value a slot, as if it were of an
//! enclosing recording, and the driver can see after the sweep whether any adjoint reached it.

use std::any::TypeId;
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use super::Id;

/// Half of these are the first ranges of the process, and half the latest. Values of others are plain stale values.
const MOST_RANGES: usize = 256;

static EXPIRED: RwLock<Vec<(Range<Id>, TypeId)>> = RwLock::new(Vec::new());

/// Notes that `ids` were variables of a recording with this value type.
pub fn add(ids: Range<Id>, value_type: TypeId) {
    let mut expired = EXPIRED.write().unwrap_or_else(PoisonError::into_inner);
    // The one identifier between two consecutive runs is given to no variable, so they can share a range.
    match expired.iter_mut().rfind(|(known, of)| known.end + 1 == ids.start && *of == value_type) {
        Some((known, _)) => known.end = ids.end,
        None => expired.push((ids, value_type)),
    }
    if expired.len() > MOST_RANGES {
        expired.remove(MOST_RANGES / 2);
    }
}

/// Whether `id` was a variable of a driver's recording with this value type.
pub fn contains(id: Id, value_type: TypeId) -> bool {
    let expired = EXPIRED.read().unwrap_or_else(PoisonError::into_inner);
    expired.iter().any(|(ids, of)| ids.contains(&id) && *of == value_type)
}
