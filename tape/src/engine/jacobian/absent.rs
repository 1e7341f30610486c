//! Stands in where no code is generated.

use super::pattern::{LocalTape, Term};
use crate::engine::entry::Unit;

pub enum Compiled {}

impl Compiled {
    pub fn is_available() -> bool {
        false
    }

    pub fn new(_: &LocalTape<'_>, _: &[Term]) -> Option<Self> {
        None
    }

    pub fn run(&mut self, _: &[Unit], _: &mut [f64]) -> bool {
        match *self {}
    }
}
