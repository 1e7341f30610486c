//! Turns a program's instructions into operations on vectors.

use iced_x86::Code;
use rustc_hash::{FxHashMap, FxHashSet};

use super::frame;
use super::vector::{ADD, AND, AND_NOT, Body, Comparison, DIVIDE, MULTIPLY, Memory, OR, Op, SUBTRACT, Vector, XOR};
use crate::loops::native::wiring::Wiring;
use crate::loops::program::{Operation, Program, Register, Unary};

/// How many items a body takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Four. A product of the chain rule is an ordinary one here, which is wrong only if it gives a NaN. So the body
    /// leaves its loop if a result is NaN, before it has stored anything.
    Vector,
    /// One, which is in all lanes. It serves the end of a line, and a line with a NaN.
    Item,
}

/// The body that computes the program's results, and those.
pub fn lower(program: &Program, wiring: &Wiring, pace: Pace) -> (Body, Vec<Vector>) {
    let mut lowering = Lowering {
        body: Body::default(),
        pace,
        registers: vec![Content::Memory(Memory::Frame(frame::ZERO), 1); program.registers],
        masks: FxHashMap::default(),
        unchecked: FxHashSet::default(),
    };
    for (index, &(_, register)) in program.constants.iter().enumerate() {
        lowering.registers[register as usize] =
            Content::Memory(Memory::Frame(frame::constant(wiring.steps.len(), index)), 1);
    }
    for (&(_, register), &address) in program.loads.iter().zip(&wiring.loads) {
        let step = if pace == Pace::Item { 0 } else { wiring.steps[address.stream] };
        lowering.registers[register as usize] = Content::Memory(Memory::Stream(address), step);
    }
    for instruction in &program.instructions {
        let operands = instruction.operands.map(|register| lowering.read(register));
        let result = lowering.apply(instruction.operation, operands);
        if operands.iter().any(|operand| lowering.unchecked.contains(operand)) {
            lowering.unchecked.insert(result);
        }
        lowering.registers[instruction.result as usize] = Content::Vector(result);
    }
    let results: Vec<_> = program.results.iter().map(|&(_, register)| lowering.result(register, wiring)).collect();
    lowering.leave_if_nan(&results);
    (lowering.body, results)
}

/// What a register of the program holds.
#[derive(Clone, Copy)]
enum Content {
    /// Words with this step between them, which are loaded at their first use.
    Memory(Memory, usize),
    Vector(Vector),
}

struct Lowering {
    body: Body,
    pace: Pace,
    registers: Vec<Content>,
    /// A program's comparison gives 1 or 0. These are the masks from which such numbers were made.
    masks: FxHashMap<Vector, Vector>,
    /// What depends on an ordinary product in the place of the chain rule's.
    unchecked: FxHashSet<Vector>,
}

impl Lowering {
    fn read(&mut self, register: Register) -> Vector {
        let vector = match self.registers[register as usize] {
            Content::Memory(memory, step) => self.body.load(memory, step),
            Content::Vector(vector) => vector,
        };
        self.registers[register as usize] = Content::Vector(vector);
        vector
    }

    /// A result that is a target's own number must be read before any store changes that.
    fn result(&mut self, register: Register, wiring: &Wiring) -> Vector {
        let vector = self.read(register);
        match self.body.ops[vector] {
            Op::Load(Memory::Stream(from)) if from.stream < wiring.overwrites.len() => {
                self.body.binary(OR, vector, vector)
            }
            _ => vector,
        }
    }

    /// As [`Operation::apply`].
    fn apply(&mut self, operation: Operation, [a, b, c]: [Vector; 3]) -> Vector {
        let [sign, one] = [frame::SIGN, frame::ONE].map(|word| self.body.constant(word));
        let (code, first, second) = match operation {
            Operation::Negate => (XOR, a, sign),
            Operation::Add => (ADD, a, b),
            Operation::Subtract => (SUBTRACT, a, b),
            Operation::Multiply => (MULTIPLY, a, b),
            Operation::Divide => (DIVIDE, a, b),
            Operation::Unary(Unary::abs) => (AND_NOT, sign, a),
            Operation::Unary(Unary::recip) => (DIVIDE, one, a),
            Operation::AddProduct => (ADD, c, self.body.binary(MULTIPLY, a, b)),
            Operation::SubtractProduct => (SUBTRACT, c, self.body.binary(MULTIPLY, a, b)),
            Operation::AddChain => (ADD, c, self.chain(a, b)),
            Operation::SubtractChain => (SUBTRACT, c, self.chain(a, b)),
            Operation::Less => (AND, self.body.compare(a, Comparison::Less, b), one),
            Operation::LessEqual => (AND, self.body.compare(a, Comparison::LessEqual, b), one),
            Operation::Equal => (AND, self.body.compare(a, Comparison::Equal, b), one),
            Operation::MinIsSecond => (AND, self.is_second([b, a], [a, b]), one),
            Operation::MaxIsSecond => (AND, self.is_second([a, b], [a, b]), one),
            Operation::AbsSlope => {
                let (own_sign, is_nonzero) = (self.body.binary(AND, a, sign), self.is_nonzero(a));
                let unit = self.body.binary(OR, own_sign, one);
                // A mask that is set is a NaN.
                (OR, self.body.binary(AND, unit, is_nonzero), self.body.compare(a, Comparison::Unordered, a))
            }
            Operation::Chain => return self.chain(a, b),
            _ => {
                let op = match operation {
                    Operation::Min => Op::Select([b, a, self.is_second([b, a], [a, b])]),
                    Operation::Max => Op::Select([b, a, self.is_second([a, b], [a, b])]),
                    Operation::Select => Op::Select([a, b, self.is_nonzero(c)]),
                    Operation::Unary(Unary::sqrt) => Op::Unary(Code::VEX_Vsqrtpd_ymm_ymmm256, a, None),
                    _ => Op::Call(operation, [a, b, c]),
                };
                return self.body.pure(op);
            }
        };
        let result = self.body.binary(code, first, second);
        if (code, second) == (AND, one) {
            self.masks.insert(result, first);
        }
        if self.unchecked.contains(&second) {
            self.unchecked.insert(result);
        }
        result
    }

    fn is_nonzero(&mut self, number: Vector) -> Vector {
        let zero = self.body.constant(frame::ZERO);
        self.masks.get(&number).copied().unwrap_or_else(|| self.body.compare(number, Comparison::NotEqual, zero))
    }

    /// Whether `b` is the minimum or the maximum: if `lower` is below `higher`, or if only `a` is NaN.
    fn is_second(&mut self, [lower, higher]: [Vector; 2], [a, b]: [Vector; 2]) -> Vector {
        let (is_nan, is_number) =
            (self.body.compare(a, Comparison::Unordered, a), self.body.compare(b, Comparison::Ordered, b));
        let (by_order, by_nan) =
            (self.body.compare(lower, Comparison::Less, higher), self.body.binary(AND, is_nan, is_number));
        self.body.binary(OR, by_order, by_nan)
    }

    fn chain(&mut self, a: Vector, b: Vector) -> Vector {
        let product = self.body.binary(MULTIPLY, a, b);
        if self.pace == Pace::Vector {
            self.unchecked.insert(product);
            return product;
        }
        [a, b].into_iter().fold(product, |product, factor| {
            let is_nonzero = self.is_nonzero(factor);
            self.body.binary(AND, product, is_nonzero)
        })
    }

    fn leave_if_nan(&mut self, results: &[Vector]) {
        let unchecked: Vec<_> = results.iter().copied().filter(|result| self.unchecked.remove(result)).collect();
        let mut any = None;
        for pair in unchecked.chunks(2) {
            let is_nan = self.body.compare(pair[0], Comparison::Unordered, pair[pair.len() - 1]);
            any = Some(any.map_or(is_nan, |any| self.body.binary(OR, any, is_nan)));
        }
        self.body.ops.extend(any.map(Op::LeaveIfAny));
    }
}
