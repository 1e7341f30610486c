//! Runs a program on a block of items, each instruction in SIMD lanes.

use bytemuck::{Pod, Zeroable};

use super::graph::{Operation, Unary};
use super::schedule::{Instruction, Program};
use crate::scalar::terms::Term;
use crate::scalar::{Scalar, Value};

/// The items of a block, which each instruction works on together. More would spread the cost of decoding an instruction
/// further, but the registers would no longer fit in the L1 cache.
pub const LANES: usize = 32;

/// One number of each item of a block.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Lanes<V>(pub [V; LANES]);

// SAFETY: it is an array of such numbers.
#[allow(unsafe_code)]
unsafe impl<V: Value> Zeroable for Lanes<V> {}

// SAFETY: a value is a whole number of words, so the array's size is a multiple of the alignment, and there is no padding.
#[allow(unsafe_code)]
unsafe impl<V: Value> Pod for Lanes<V> {}

/// Registers for `program`, with its constants in place.
pub fn registers<V: Value>(program: &Program) -> Vec<Lanes<V>> {
    let mut registers = vec![Lanes([V::zero(); LANES]); program.registers];
    for &(value, register) in &program.constants {
        registers[register as usize].0.fill(<V as Scalar>::constant(value));
    }
    registers
}

/// Runs all instructions. It is inlined, so that it is compiled for each instruction set that its caller is.
#[inline(always)]
pub fn execute<V: Value>(program: &Program, registers: &mut [Lanes<V>]) {
    for instruction in &program.instructions {
        macro_rules! in_lanes {
            ($($name:ident $(($kind:ident::$function:ident))?),*) => {
                match instruction.operation {
                    $(Operation::$name $(($kind::$function))? => {
                        let [a, b, c] = instruction.operands;
                        let (a, b, c) = (&registers[a as usize].0, &registers[b as usize].0, &registers[c as usize].0);
                        let mut result = [V::zero(); LANES];
                        for lane in 0..LANES {
                            result[lane] = Operation::$name $(($kind::$function))?.apply(a[lane], b[lane], c[lane]);
                        }
                        registers[instruction.result as usize].0 = result;
                    })*
                    _ => one_by_one(instruction, registers),
                }
            };
        }
        if const { size_of::<V>() > size_of::<f64>() } {
            one_by_one(instruction, registers);
        } else {
            in_lanes!(
                Negate,
                Add,
                Subtract,
                Multiply,
                Divide,
                Chain,
                AddProduct,
                SubtractProduct,
                AddChain,
                SubtractChain,
                Less,
                LessEqual,
                Equal,
                Min,
                Max,
                MinIsSecond,
                MaxIsSecond,
                Select,
                AbsSlope,
                Term(Term::OneMinusSquare),
                Term(Term::AtanSlope),
                Term(Term::Cosine),
                Term(Term::Atan2Slope),
                Unary(Unary::abs),
                Unary(Unary::recip),
                Unary(Unary::sqrt)
            );
        }
    }
}

/// For what gains nothing from SIMD: calls into the maths library, and numbers with tangents.
#[inline(never)]
fn one_by_one<V: Value>(instruction: &Instruction, registers: &mut [Lanes<V>]) {
    for lane in 0..LANES {
        let [a, b, c] = instruction.operands.map(|operand| registers[operand as usize].0[lane]);
        registers[instruction.result as usize].0[lane] = instruction.operation.apply(a, b, c);
    }
}
