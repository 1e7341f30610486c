//! Code in AVX2 that sweeps all tapes of one pattern.
//!
//! It takes the variables from the last to the first, and gathers each one's adjoint from those of its uses. The latest
//! adjoints stay in registers, which are taken in turn. An adjoint that is needed for longer is also stored in a frame.

#![allow(unsafe_code)]

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};
use memmap2::{Mmap, MmapMut};

use super::pattern::{LocalTape, Partial, Term};
use crate::engine::capture_table::{CaptureTable, RESERVED};
use crate::engine::entry::Unit;

const LANES: usize = 4;

/// Longer code would not stay in the cache.
const MOST_TERMS: usize = 1 << 13;

/// The arguments of the function.
const TAPE: Register = Register::RDI;
const FRAME: Register = Register::RSI;
const JACOBIAN: Register = Register::RDX;

/// Its result, which has a bit for each lane that has had a NaN.
const NANS: Register = Register::EAX;

/// The adjoints take so many registers, and the others are these.
const TURNS: usize = 14;
const SHARE: Register = Register::YMM14;
const SHARE_LOW: Register = Register::XMM14;
const ZERO: Register = Register::YMM15;

#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Vector([f64; LANES]);

pub struct Compiled {
    code: Mmap,
    /// The constants and the stored adjoints.
    frame: Vec<Vector>,
    /// The lengths of the tape and the Jacobian.
    lengths: [usize; 2],
}

impl Compiled {
    pub fn is_available() -> bool {
        is_x86_feature_detected!("avx2")
    }

    /// None if the tape is too long, or the system allows no generated code.
    pub fn new(tape: &LocalTape<'_>, terms: &[Term]) -> Option<Self> {
        let passes = tape.outputs.len().div_ceil(LANES);
        (Self::is_available() && (terms.len() + tape.slots - RESERVED + tape.inputs) * passes <= MOST_TERMS)
            .then_some(())?;
        let mut writer = Writer { encoder: Encoder::new(64), frame: Vec::new(), homes: vec![None; tape.slots] };
        writer.function(tape, terms).ok()?;
        let bytes = writer.encoder.take_buffer();
        let mut code = MmapMut::map_anon(bytes.len()).ok()?;
        code.copy_from_slice(&bytes);
        let lengths = [tape.only_chunk()?.len(), tape.outputs.len() * tape.inputs];
        Some(Self { code: code.make_exec().ok()?, frame: writer.frame, lengths })
    }

    /// False if the `jacobian` has a NaN.
    #[inline]
    pub fn run(&mut self, units: &[Unit], jacobian: &mut [f64]) -> bool {
        type Function = unsafe extern "sysv64" fn(*const Unit, *mut Vector, *mut f64) -> u32;
        assert!([units.len(), jacobian.len()] == self.lengths);
        // SAFETY: the bytes are such a function, and the processor has its instructions. It touches fixed places, all of
        // which lie in arrays of these lengths.
        unsafe {
            let function = std::mem::transmute::<*const u8, Function>(self.code.as_ptr());
            function(units.as_ptr(), self.frame.as_mut_ptr(), jacobian.as_mut_ptr()) == 0
        }
    }
}

#[derive(Clone, Copy)]
enum Source {
    Register(Register),
    Frame(usize),
}

fn register(slot: usize) -> Register {
    Register::YMM0 + (slot % TURNS) as u32
}

fn at(base: Register, byte: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(base, byte as i64)
}

fn in_frame(index: usize) -> MemoryOperand {
    at(FRAME, index * size_of::<Vector>())
}

struct Writer {
    encoder: Encoder,
    frame: Vec<Vector>,
    /// Each slot's place in the frame, if it needs one.
    homes: Vec<Option<usize>>,
}

type Written = Result<(), IcedError>;

impl Writer {
    fn function(&mut self, tape: &LocalTape<'_>, terms: &[Term]) -> Written {
        let lowest = CaptureTable::slots(tape.inputs).start;
        let mut uses = vec![Vec::new(); tape.slots];
        for term in terms.iter().filter(|term| term.operand >= lowest) {
            uses[term.operand].push(term);
            if term.result - term.operand >= TURNS && self.homes[term.result].is_none() {
                self.homes[term.result] = Some(self.in_new_place([0.0; LANES]));
            }
        }
        self.put(Instruction::with3(Code::VEX_Vxorpd_ymm_ymm_ymmm256, ZERO, ZERO, ZERO))?;
        self.put(Instruction::with2(Code::Xor_r32_rm32, NANS, NANS))?;
        for (pass, outputs) in tape.outputs.chunks(LANES).enumerate() {
            for slot in (lowest..tape.slots).rev() {
                let seed = std::array::from_fn(|lane| f64::from(outputs.get(lane) == Some(&(slot as u32))));
                self.gather(slot, seed, &uses[slot])?;
                if slot <= RESERVED {
                    let entry = |lane| (pass * LANES + lane) * tape.inputs + slot - lowest;
                    self.note_nans(slot, outputs.len())?;
                    self.scatter(slot, (0..outputs.len()).map(entry))?;
                }
            }
        }
        self.put(Ok(Instruction::with(Code::VEX_Vzeroupper)))?;
        self.put(Ok(Instruction::with(Code::Retnq)))
    }

    /// Computes the adjoint of `slot`.
    fn gather(&mut self, slot: usize, seed: [f64; LANES], uses: &[&Term]) -> Written {
        let (own, mut is_started) = (register(slot), seed != [0.0; LANES]);
        if is_started || uses.is_empty() {
            let seed = self.in_new_place(seed);
            self.load(own, Source::Frame(seed))?;
        }
        for &&Term { result, partial, .. } in uses {
            let home = self.homes[result].filter(|_| result - slot >= TURNS);
            let adjoint = home.map_or(Source::Register(register(result)), Source::Frame);
            let is_negated = matches!(partial, Partial::Known(-1.0) | Partial::Stored { is_negated: true, .. });
            let is_whole = !is_started && !is_negated;
            let share = self.share(if is_whole { own } else { SHARE }, adjoint, partial)?;
            if is_whole {
                self.load(own, share)?;
            } else {
                let code = if is_negated { Code::VEX_Vsubpd_ymm_ymm_ymmm256 } else { Code::VEX_Vaddpd_ymm_ymm_ymmm256 };
                self.combine(code, own, if is_started { own } else { ZERO }, share)?;
            }
            is_started = true;
        }
        self.homes[slot]
            .map_or(Ok(()), |home| self.put(Instruction::with2(Code::VEX_Vmovapd_ymmm256_ymm, in_frame(home), own)))
    }

    /// Where `adjoint` times `partial` is, but for a negation. If that must be computed, it is in `into`.
    fn share(&mut self, into: Register, adjoint: Source, partial: Partial) -> Result<Source, IcedError> {
        let partial = match partial {
            Partial::Known(1.0 | -1.0) => return Ok(adjoint),
            Partial::Known(factor) => in_frame(self.in_new_place([factor; LANES])),
            Partial::Stored { byte, .. } => at(TAPE, byte),
        };
        self.put(Instruction::with2(Code::VEX_Vbroadcastsd_ymm_m64, SHARE, partial))?;
        self.combine(Code::VEX_Vmulpd_ymm_ymm_ymmm256, into, SHARE, adjoint)?;
        Ok(Source::Register(into))
    }

    /// Looks at the first `lanes` of the adjoint of `slot`.
    fn note_nans(&mut self, slot: usize, lanes: usize) -> Written {
        const UNORDERED: i32 = 3;
        let (own, found) = (register(slot), Register::ECX);
        self.put(Instruction::with4(Code::VEX_Vcmppd_ymm_ymm_ymmm256_imm8, SHARE, own, own, UNORDERED))?;
        self.put(Instruction::with2(Code::VEX_Vmovmskpd_r32_ymm, found, SHARE))?;
        self.put(Instruction::with2(Code::And_rm32_imm8, found, (1 << lanes) - 1))?;
        self.put(Instruction::with2(Code::Or_r32_rm32, NANS, found))
    }

    /// Stores the first lanes of the adjoint of `slot` in these `entries` of the Jacobian.
    fn scatter(&mut self, slot: usize, entries: impl Iterator<Item = usize>) -> Written {
        for (lane, entry) in entries.enumerate() {
            if lane == LANES / 2 {
                self.put(Instruction::with3(Code::VEX_Vextractf128_xmmm128_ymm_imm8, SHARE_LOW, register(slot), 1))?;
            }
            let half = if lane < LANES / 2 { Register::XMM0 + (slot % TURNS) as u32 } else { SHARE_LOW };
            let code = if lane % 2 == 0 { Code::VEX_Vmovlpd_m64_xmm } else { Code::VEX_Vmovhpd_m64_xmm };
            self.put(Instruction::with2(code, at(JACOBIAN, entry * size_of::<f64>()), half))?;
        }
        Ok(())
    }

    fn in_new_place(&mut self, lanes: [f64; LANES]) -> usize {
        self.frame.push(Vector(lanes));
        self.frame.len() - 1
    }

    fn load(&mut self, into: Register, source: Source) -> Written {
        match source {
            Source::Register(source) if source == into => Ok(()),
            Source::Register(source) => self.put(Instruction::with2(Code::VEX_Vmovapd_ymm_ymmm256, into, source)),
            Source::Frame(index) => self.put(Instruction::with2(Code::VEX_Vmovapd_ymm_ymmm256, into, in_frame(index))),
        }
    }

    fn combine(&mut self, code: Code, into: Register, first: Register, second: Source) -> Written {
        self.put(match second {
            Source::Register(second) => Instruction::with3(code, into, first, second),
            Source::Frame(index) => Instruction::with3(code, into, first, in_frame(index)),
        })
    }

    fn put(&mut self, instruction: Result<Instruction, IcedError>) -> Written {
        self.encoder.encode(&instruction?, 0).map(drop)
    }
}
