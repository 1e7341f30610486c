//! Straight-line code on vectors, in which each operation makes a new one.

use iced_x86::Code;
use rustc_hash::FxHashMap;

use crate::loops::native::wiring::Address;
use crate::loops::program::Operation;

/// A vector, named by the index of the operation that makes it.
pub type Vector = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Memory {
    Frame(usize),
    Stream(Address),
}

impl Memory {
    pub fn plus(self, words: usize) -> Self {
        match self {
            Self::Frame(word) => Self::Frame(word + words),
            Self::Stream(address) => Self::Stream(Address { offset: address.offset + words, ..address }),
        }
    }
}

/// A `u8` is the instruction's immediate operand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    /// Four words. They are read whenever they are used, so they must not change before their last use.
    Load(Memory),
    /// One word, in all lanes.
    Broadcast(Memory),
    Unary(Code, Vector, Option<u8>),
    Binary(Code, [Vector; 2], Option<u8>),
    /// The first where the third is set, and else the second.
    Select([Vector; 3]),
    /// What has no instruction, and is left to [`Operation::apply`].
    Call(Operation, [Vector; 3]),
    Store(Code, Memory, Vector),
    /// Leaves the loop if any lane is set.
    LeaveIfAny(Vector),
}

impl Op {
    pub fn operands(&self) -> &[Vector] {
        match self {
            Self::Load(_) | Self::Broadcast(_) => &[],
            Self::Unary(_, operand, _) | Self::Store(.., operand) | Self::LeaveIfAny(operand) => {
                std::slice::from_ref(operand)
            }
            Self::Binary(_, operands, _) => operands,
            Self::Select(operands) | Self::Call(_, operands) => operands,
        }
    }

    pub fn has_effect(&self) -> bool {
        matches!(self, Self::Store(..) | Self::LeaveIfAny(_))
    }
}

/// The predicates of `vcmppd`. Only `NotEqual` and `Unordered` hold for a NaN.
#[derive(Clone, Copy)]
pub enum Comparison {
    Equal = 0,
    Unordered = 3,
    NotEqual = 4,
    Ordered = 7,
    Less = 0x11,
    LessEqual = 0x12,
}

pub const ADD: Code = Code::VEX_Vaddpd_ymm_ymm_ymmm256;
pub const SUBTRACT: Code = Code::VEX_Vsubpd_ymm_ymm_ymmm256;
pub const MULTIPLY: Code = Code::VEX_Vmulpd_ymm_ymm_ymmm256;
pub const DIVIDE: Code = Code::VEX_Vdivpd_ymm_ymm_ymmm256;
pub const AND: Code = Code::VEX_Vandpd_ymm_ymm_ymmm256;
/// The second operand's bits where the first's are clear.
pub const AND_NOT: Code = Code::VEX_Vandnpd_ymm_ymm_ymmm256;
pub const OR: Code = Code::VEX_Vorpd_ymm_ymm_ymmm256;
pub const XOR: Code = Code::VEX_Vxorpd_ymm_ymm_ymmm256;
pub const STORE_ALL: Code = Code::VEX_Vmovupd_ymmm256_ymm;
pub const STORE_FIRST: Code = Code::VEX_Vmovsd_m64_xmm;
pub const STORE_SECOND: Code = Code::VEX_Vmovhpd_m64_xmm;

#[derive(Default)]
pub struct Body {
    pub ops: Vec<Op>,
    known: FxHashMap<Op, Vector>,
}

impl Body {
    pub fn push(&mut self, op: Op) -> Vector {
        self.ops.push(op);
        self.ops.len() - 1
    }

    /// Pushes an operation that gives the same each time, unless it is there already.
    pub fn pure(&mut self, op: Op) -> Vector {
        *self.known.entry(op).or_insert_with(|| {
            self.ops.push(op);
            self.ops.len() - 1
        })
    }

    /// A vector of the frame that never changes.
    pub fn constant(&mut self, word: usize) -> Vector {
        self.pure(Op::Load(Memory::Frame(word)))
    }

    pub fn binary(&mut self, code: Code, a: Vector, b: Vector) -> Vector {
        self.pure(Op::Binary(code, [a, b], None))
    }

    /// A mask: all bits of a lane are set where the comparison holds.
    pub fn compare(&mut self, a: Vector, comparison: Comparison, b: Vector) -> Vector {
        self.pure(Op::Binary(Code::VEX_Vcmppd_ymm_ymm_ymmm256_imm8, [a, b], Some(comparison as u8)))
    }

    /// Four words that lie `step` apart.
    pub fn load(&mut self, from: Memory, step: usize) -> Vector {
        match step {
            0 => self.push(Op::Broadcast(from)),
            1 => self.push(Op::Load(from)),
            _ => (1..4).fold(self.load(from, 0), |lower, lane| {
                let next = self.load(from.plus(lane * step), 0);
                self.push(Op::Binary(Code::VEX_Vblendpd_ymm_ymm_ymmm256_imm8, [lower, next], Some(1 << lane)))
            }),
        }
    }

    /// Stores to four words that lie `step` apart. With a step of 0, it stores the first lane.
    pub fn store(&mut self, to: Memory, step: usize, vector: Vector) {
        let parts = match step {
            0 => vec![(STORE_FIRST, vector)],
            1 => vec![(STORE_ALL, vector)],
            _ => [vector, self.rotated(vector, 2)]
                .iter()
                .flat_map(|&half| [(STORE_FIRST, half), (STORE_SECOND, half)])
                .collect(),
        };
        for (lane, (code, part)) in parts.into_iter().enumerate() {
            self.push(Op::Store(code, to.plus(lane * step), part));
        }
    }

    /// The lanes rotated, so that `lane` comes first.
    pub fn rotated(&mut self, vector: Vector, lane: usize) -> Vector {
        let order = 0b11_10_01_00_u8.rotate_right(2 * lane as u32);
        if lane == 0 { vector } else { self.pure(Op::Unary(Code::VEX_Vpermpd_ymm_ymmm256_imm8, vector, Some(order))) }
    }

    /// The last `lanes` of `older`, from 1 to 3, and then the first ones of `newer`.
    pub fn join(&mut self, older: Vector, newer: Vector, lanes: usize) -> Vector {
        let middle = self.pure(Op::Binary(Code::VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, [older, newer], Some(0x21)));
        let pair = match lanes {
            1 => [middle, newer],
            2 => return middle,
            _ => [older, middle],
        };
        self.pure(Op::Binary(Code::VEX_Vshufpd_ymm_ymm_ymmm256_imm8, pair, Some(0b0101)))
    }
}
