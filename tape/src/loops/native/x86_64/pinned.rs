//! The vectors of the frame that stay in registers for a whole line. A stencil is bound by its loads, which this saves.

use std::cmp::Reverse;

use iced_x86::{Code, Instruction};
use indexmap::IndexMap;

use super::frame::Frame;
use super::registers::{self, register};
use super::vector::{Body, Memory, Op, STORE_ALL};
use super::writer::{Writer, in_frame};
use crate::loops::program::Instruction as Step;

#[derive(Default)]
pub struct Pinned {
    /// The first has the first register, and so on.
    pub words: Vec<usize>,
    /// Those that the body changes.
    changed: Vec<usize>,
}

impl Pinned {
    /// The most used ones, as many as `body` leaves registers for.
    pub fn choose(body: &Body, frame: &Frame, steps: &[Step]) -> Self {
        let spare = registers::write(&mut Writer::default(), &mut Frame { ..*frame }, body, &[], steps, 0);
        let (mut uses, mut changed) = (IndexMap::<usize, usize>::new(), Vec::new());
        for op in &body.ops {
            let read = op.operands().iter().map(|&operand| body.ops[operand]);
            for access in read.filter(|op| matches!(op, Op::Load(_))).chain(Some(*op).filter(Op::has_effect)) {
                if let Op::Load(Memory::Frame(word)) | Op::Store(_, Memory::Frame(word), _) = access {
                    *uses.entry(word).or_default() += 1;
                    changed.extend(access.has_effect().then_some(word));
                }
            }
        }
        uses.sort_by_key(|_, &uses| Reverse(uses));
        Self { words: uses.into_keys().take(spare).collect(), changed }
    }

    pub fn load(&self, writer: &mut Writer) {
        for (index, &word) in self.words.iter().enumerate() {
            writer.put(Instruction::with2(Code::VEX_Vmovupd_ymm_ymmm256, register(index), in_frame(word)));
        }
    }

    pub fn store(&self, writer: &mut Writer) {
        for (index, &word) in self.words.iter().enumerate().filter(|(_, word)| self.changed.contains(word)) {
            writer.put(Instruction::with2(STORE_ALL, in_frame(word), register(index)));
        }
    }
}
