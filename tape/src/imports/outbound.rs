//! The adjoints that this tape owes to one owner's tape.

use super::Peer;
use super::request::ListKey;
use crate::engine::Slot;
use crate::engine::import_list::ImportRun;

/// Adjoints on their way to an owner.
pub struct Batch {
    pub peer: Peer,
    /// The adjoints, the latest import's first, and then a word with the list's key and the slot that the sweep
    /// had reached. No other batch from this process has the same.
    pub words: Vec<f64>,
}

#[derive(Clone)]
pub struct Outbound {
    pub peer: Peer,
    pub key: ListKey,
    /// The imports whose adjoints have not been sent, in order.
    pub runs: Vec<ImportRun>,
}

impl Outbound {
    pub fn highest_slot(&self) -> Option<Slot> {
        self.runs.last().map(|run| run.slot_at(run.count - 1))
    }

    /// Takes the imports from `slot` on, whose adjoints are final once the sweep is there.
    pub fn take_from(&mut self, slot: Slot, adjoints: &[f64], stride: usize) -> Batch {
        let passed = self.runs.iter().rev().map(|run| (run.count - run.count_below(slot)) as usize);
        let mut words = Vec::with_capacity(passed.take_while(|&count| count > 0).sum::<usize>() * stride + 1);
        while let Some(run) = self.runs.last_mut() {
            let kept = run.count_below(slot);
            let slots = (kept..run.count).rev().map(|index| run.slot_at(index) as usize);
            if (stride, run.slot_step) == (1, 1) {
                words.extend(adjoints[run.slot as usize..][kept as usize..run.count as usize].iter().rev());
            } else if stride == 1 {
                words.extend(slots.map(|slot| adjoints[slot]));
            } else {
                slots.for_each(|slot| words.extend_from_slice(&adjoints[slot * stride..][..stride]));
            }
            run.count = kept;
            if self.runs.pop_if(|run| run.count == 0).is_none() {
                break;
            }
        }
        words.push(f64::from_bits(bytemuck::cast([self.key, slot])));
        Batch { peer: self.peer, words }
    }
}
