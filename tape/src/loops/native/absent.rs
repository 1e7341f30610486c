//! What stands in for generated code on other processors.

use super::wiring::{Stream, Wiring};
use crate::loops::program::Program;

#[derive(Clone)]
pub enum Compiled {}

impl Compiled {
    pub fn is_available() -> bool {
        false
    }

    pub fn new(_: &Program, _: &Wiring) -> Option<Self> {
        None
    }

    pub fn run(&mut self, _: &[Stream], _: [usize; 3], _: &[&[f64]], _: &mut [&mut [f64]]) {
        match *self {}
    }
}
