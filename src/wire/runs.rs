//! Lists of tape slots, coded as runs of constant stride.

use crate::error::{Result, ensure};

/// Refuses a buffer with more `Real`s than a [`Run`] can count, or a tape can number.
pub(crate) fn check_reals(reals: usize) -> Result<()> {
    ensure!(u32::try_from(reals).is_ok(), TooLarge, "{reals} `Real`s are more than the {} of a tape", u32::MAX);
    Ok(())
}

/// Slots at a constant stride. Slot 0 stands for a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Run {
    first: u32,
    /// It is added with wrapping, so it can stand for a negative stride.
    stride: u32,
    len: u32,
}

impl Run {
    /// Consecutive slots, or constants if `first` is 0.
    pub fn consecutive(first: u32, len: usize) -> Self {
        Self { first, stride: (first != 0).into(), len: len as u32 }
    }

    pub fn len(self) -> usize {
        self.len as usize
    }

    /// The first slot of a run of new variables, which ascend. None for constants.
    pub fn first_variable(self) -> Option<u32> {
        (self.first != 0 && self.len > 0).then_some(self.first)
    }

    #[inline]
    fn next(self) -> u32 {
        self.first.wrapping_add(self.stride.wrapping_mul(self.len))
    }

    fn slots(self) -> impl Iterator<Item = usize> {
        (0..self.len).map(move |index| self.first.wrapping_add(self.stride.wrapping_mul(index)) as usize)
    }

    /// The range of the adjoint vector that these slots take, at `width` words each, if they are consecutive.
    pub fn words(self, width: usize) -> Option<std::ops::Range<usize>> {
        let first = self.first as usize;
        (self.stride == 1 && first != 0).then(|| first * width..(first + self.len as usize) * width)
    }
}

/// Whether any slot is that of a variable.
pub(crate) fn has_active(runs: &[Run]) -> bool {
    runs.iter().any(|run| run.first != 0 || (run.stride != 0 && run.len > 1))
}

/// Appends a run, as part of the last one if it continues that.
pub(crate) fn push_run(runs: &mut Vec<Run>, run: Run) {
    match runs.last_mut() {
        Some(last) if last.stride == run.stride && last.next() == run.first => last.len += run.len,
        _ => runs.push(run),
    }
}

/// Turns a sequence of slots into runs.
pub(super) struct RunWriter<'a> {
    runs: &'a mut Vec<Run>,
    current: Run,
    /// The slot that would continue the current run.
    expected: u32,
}

impl<'a> RunWriter<'a> {
    #[inline]
    pub fn new(runs: &'a mut Vec<Run>) -> Self {
        Self { runs, current: Run::default(), expected: 0 }
    }

    #[inline(always)]
    pub fn push(&mut self, slot: u32) {
        if slot != self.expected {
            std::hint::cold_path();
            if self.current.len == 1 {
                self.current.stride = slot.wrapping_sub(self.current.first);
            } else {
                self.flush();
                self.current = Run { first: slot, stride: 1, len: 0 };
            }
        }
        self.current.len += 1;
        self.expected = slot.wrapping_add(self.current.stride);
    }

    #[inline(always)]
    pub fn flush(&mut self) {
        if self.current.len > 0 {
            self.runs.push(self.current);
        }
    }
}

/// Copies the adjoints of `runs`, `width` words each, into `words`.
pub(crate) fn read_slots(adjoints: &[f64], runs: &[Run], width: usize, mut words: &mut [f64]) {
    for run in runs {
        let part = words.split_off_mut(..run.len as usize * width).expect("there is room for every slot");
        if let Some(range) = run.words(width) {
            part.copy_from_slice(&adjoints[range]);
            continue;
        }
        if width == 1 {
            run.slots().zip(part).for_each(|(slot, word)| *word = if slot == 0 { 0.0 } else { adjoints[slot] });
            continue;
        }
        for (slot, row) in run.slots().zip(part.chunks_exact_mut(width)) {
            row.iter_mut()
                .zip(&adjoints[slot * width..])
                .for_each(|(word, &adjoint)| *word = if slot == 0 { 0.0 } else { adjoint });
        }
    }
}

/// Adds `words` to the adjoints of `runs`. The adjoints of constants go to slot 0, which is never read.
pub(crate) fn add_to_slots(adjoints: &mut [f64], runs: &[Run], width: usize, mut words: &[f64]) {
    let add = |adjoints: &mut [f64], words: &[f64]| adjoints.iter_mut().zip(words).for_each(|(sum, word)| *sum += word);
    for run in runs {
        let part = words.split_off(..run.len as usize * width).expect("there is an adjoint for every slot");
        match run.words(width) {
            Some(range) => add(&mut adjoints[range], part),
            // Scattered slots make runs of two, for which setting up the general loop costs more than the work.
            None if width == 1 => run.slots().zip(part).for_each(|(slot, word)| adjoints[slot] += word),
            None => run
                .slots()
                .zip(part.chunks_exact(width))
                .for_each(|(slot, row)| add(&mut adjoints[slot * width..], row)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coded(slots: impl IntoIterator<Item = u32>) -> Vec<Run> {
        let mut runs = Vec::new();
        let mut writer = RunWriter::new(&mut runs);
        slots.into_iter().for_each(|slot| writer.push(slot));
        writer.flush();
        runs
    }

    #[test]
    fn a_constant_stride_is_one_run() {
        assert_eq!(coded(5..5000).len(), 1);
        assert_eq!(coded((5..5000).rev().step_by(7)).len(), 1);
        assert_eq!(coded([9; 100]).len(), 1);
        assert_eq!(coded([0; 100]).len(), 1);
    }

    #[test]
    fn every_short_list_comes_back() {
        for code in 0..4_u32.pow(6) {
            let slots: Vec<u32> = (0..6).map(|place| code >> (2 * place) & 3).collect();
            let runs = coded(slots.iter().copied());
            assert!(runs.iter().flat_map(|run| run.slots()).eq(slots.iter().map(|&slot| slot as usize)));
            assert_eq!(has_active(&runs), code != 0);
        }
    }
}
