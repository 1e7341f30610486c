//! Keeps generated code, and calls it.

#![allow(unsafe_code)]

use std::sync::{Arc, Mutex};

use memmap2::{Mmap, MmapMut};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::assemble::assemble;
use super::frame::{self, WIDTH};
use crate::engine::lock;
use crate::loops::native::wiring::{Stream, Wiring};
use crate::loops::program::{Instruction, Program, Register};

/// When so many functions are known, all are forgotten.
const MOST_KEPT: usize = 1 << 10;

/// All that the code depends on.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    instructions: Vec<Instruction>,
    /// Those of the constants, the loads and the results.
    registers: [Vec<Register>; 3],
    wiring: Wiring,
}

struct Function {
    code: Mmap,
    frame_words: usize,
    wiring: Wiring,

    reaches: Vec<usize>,
    /// The code points into these.
    _instructions: Vec<Instruction>,
}

impl Function {
    /// None if the system allows no generated code.
    fn new(program: &Program, wiring: &Wiring) -> Option<Self> {
        let instructions = program.instructions.clone();
        let (bytes, frame_words) = assemble(program, wiring, &instructions)?;
        let mut code = MmapMut::map_anon(bytes.len()).ok()?;
        code.copy_from_slice(&bytes);
        let reaches = wiring.reaches();
        Some(Self {
            code: code.make_exec().ok()?,
            frame_words,
            wiring: wiring.clone(),
            reaches,
            _instructions: instructions,
        })
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Words([u64; WIDTH]);

/// A program's code for one wiring, with a frame to run in.
#[derive(Clone)]
pub struct Compiled {
    function: Arc<Function>,
    frame: Vec<Words>,
}

impl Compiled {
    pub fn is_available() -> bool {
        is_x86_feature_detected!("avx2")
    }

    pub fn new(program: &Program, wiring: &Wiring) -> Option<Self> {
        static KNOWN: Mutex<FxHashMap<Key, Option<Arc<Function>>>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
        fn registers<T>(list: &[(T, Register)]) -> Vec<Register> {
            list.iter().map(|(_, register)| *register).collect()
        }
        if !Self::is_available() {
            return None;
        }
        let Program { constants, loads, instructions, results, .. } = program;
        let registers = [registers(constants), registers(loads), registers(results)];
        let key = Key { instructions: instructions.clone(), registers, wiring: wiring.clone() };
        let function = {
            let mut known = lock(&KNOWN);
            if known.len() > MOST_KEPT {
                known.clear();
            }
            known.entry(key).or_insert_with(|| Function::new(program, wiring).map(Arc::new)).clone()?
        };
        let mut frame = vec![Words([0; WIDTH]); function.frame_words / WIDTH];
        let own =
            constants.iter().zip(0..).map(|(&(value, _), index)| (frame::constant(wiring.steps.len(), index), value));
        for (word, value) in own.chain([(frame::SIGN, -0.0), (frame::ONE, 1.0)]) {
            frame[word / WIDTH].0.fill(value.to_bits());
        }
        Some(Self { function, frame })
    }

    fn set(&mut self, word: usize, value: usize) {
        self.frame[word / WIDTH].0[word % WIDTH] = value as u64;
    }

    /// Runs the program on a regular tile with these `extents`.
    ///
    /// # Panics
    /// If the streams are not those of the wiring, or leave their arrays.
    pub fn run(&mut self, streams: &[Stream], extents: [usize; 3], from: &[&[f64]], to: &mut [&mut [f64]]) {
        const BYTES: usize = size_of::<f64>();
        let (Function { wiring, reaches, .. }, [length, lines, planes]) = (&*self.function, extents);
        assert!(streams.len() == reaches.len() && !extents.contains(&0));
        for (index, &Stream { array, is_target, first, step, strides: [line, plane] }) in streams.iter().enumerate() {
            let moves = [(first, 1), (reaches[index], 1), (step, length - 1), (line, lines - 1), (plane, planes - 1)];
            let last =
                moves.iter().fold(0_usize, |last, (words, times)| last.saturating_add(words.saturating_mul(*times)));
            let len = if is_target { to[array].len() } else { from[array].len() };
            assert!(step == wiring.steps[index] && is_target == (index < wiring.overwrites.len()) && last < len);
        }
        // SAFETY: the bytes are a function of this type, as `assemble` writes it, and the processor has its instructions.
        let function: unsafe extern "sysv64" fn(*mut Words) =
            unsafe { std::mem::transmute(self.function.code.as_ptr()) };
        for plane in 0..planes {
            self.set(frame::LENGTH, length);
            self.set(frame::LINES, lines);
            for (index, &Stream { array, is_target, first, step, strides }) in streams.iter().enumerate() {
                let start = if is_target { to[array].as_mut_ptr().cast_const() } else { from[array].as_ptr() };
                self.set(frame::pointer(index), start.expose_provenance() + (first + plane * strides[1]) * BYTES);
                self.set(frame::skip(index), strides[0].wrapping_sub(length * step).wrapping_mul(BYTES));
            }
            // SAFETY: it touches the frame, which has its size, and the streams' numbers, which were found to lie in their
            // arrays. It writes only to targets, and those are borrowed mutably.
            unsafe { function(self.frame.as_mut_ptr()) };
        }
    }
}
