//! The drivers in any units.
