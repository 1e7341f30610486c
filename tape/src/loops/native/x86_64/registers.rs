//! Writes a body's instructions, and shares out the sixteen vector registers. When none is free, the vector whose next
//! use is farthest gives way.

use std::array::from_fn;

use iced_x86::{Code, Instruction, Register};

use super::frame::{self, Frame, WIDTH};
use super::vector::{ADD, AND, Body, MULTIPLY, Memory, OR, Op, STORE_ALL, Vector, XOR};
use super::writer::{COUNT, FRAME, KEPT, Label, POINTERS, SCRATCH, Writer, in_frame};
use crate::loops::program::{Instruction as Step, Operation};

/// Writes `body`, which starts and ends with no vector in a register. Its calls point into `steps`.
///
/// The first registers stand for the `pinned` words of the frame. Returns how many registers it never needed.
pub fn write(
    writer: &mut Writer,
    frame: &mut Frame,
    body: &Body,
    pinned: &[usize],
    steps: &[Step],
    lanes: usize,
) -> usize {
    let count = body.ops.len();
    // Going backwards drops what nothing uses, and leaves each vector's next use at the end of its list.
    let (mut uses, mut needed) = (vec![Vec::new(); count], Vec::new());
    for (vector, op) in body.ops.iter().enumerate().rev() {
        if op.has_effect() || !uses[vector].is_empty() {
            op.operands().iter().for_each(|&operand| uses[operand].push(vector));
            needed.push(vector);
        }
    }
    let mut registers =
        Registers { writer, frame, steps, lanes, uses, homes: vec![None; count], held: [None; _], pinned, lowest: 16 };
    needed.into_iter().rev().for_each(|vector| registers.write(vector, body.ops[vector]));
    registers.lowest
}

struct Registers<'a> {
    writer: &'a mut Writer,
    frame: &'a mut Frame,
    steps: &'a [Step],
    /// How many lanes have items.
    lanes: usize,
    uses: Vec<Vec<Vector>>,
    /// Where in memory each vector is, if it is.
    homes: Vec<Option<Memory>>,
    held: [Option<Vector>; 16],
    pinned: &'a [usize],
    /// The lowest register that was used. They are handed out from the highest down.
    lowest: usize,
}

/// An instruction's last operand.
#[derive(Clone, Copy)]
enum Source {
    Register(Register),
    Memory(Memory),
}

/// Writes an instruction whose operand `source` stands between others.
macro_rules! put_with_source {
    ($self:ident, $with:ident($($before:expr),*; $source:expr $(; $after:expr)?)) => {{
        let instruction = match $source {
            Source::Register(register) => Instruction::$with($($before,)* register $(, $after)?),
            Source::Memory(memory) => Instruction::$with($($before,)* $self.writer.operand(memory) $(, $after)?),
        };
        $self.writer.put(instruction)
    }};
}

impl Registers<'_> {
    fn write(&mut self, vector: Vector, op: Op) {
        match op {
            Op::Load(memory) => self.homes[vector] = Some(memory),
            Op::Broadcast(memory) => {
                let result = self.finish(vector, op);
                put_with_source!(self, with2(Code::VEX_Vbroadcastsd_ymm_m64, result; Source::Memory(memory)));
            }
            Op::Unary(code, a, immediate) => {
                let (a, result) = (self.source(a, op), self.finish(vector, op));
                match immediate {
                    Some(immediate) => put_with_source!(self, with3(code, result; a; u32::from(immediate))),
                    None => put_with_source!(self, with2(code, result; a)),
                }
            }
            Op::Binary(code, [a, b], immediate) => {
                let swaps =
                    [ADD, MULTIPLY, AND, OR, XOR].contains(&code) && self.find(a).is_none() && self.find(b).is_some();
                let (a, b) = if swaps { (b, a) } else { (a, b) };
                let (a, b, result) = (self.fetch(a, op), self.source(b, op), self.finish(vector, op));
                match immediate {
                    Some(immediate) => put_with_source!(self, with4(code, result, a; b; u32::from(immediate))),
                    None => put_with_source!(self, with3(code, result, a; b)),
                }
            }
            Op::Select([if_set, if_clear, mask]) => {
                let (if_clear, mask, if_set) =
                    (self.fetch(if_clear, op), self.fetch(mask, op), self.source(if_set, op));
                let result = self.finish(vector, op);
                put_with_source!(self, with4(Code::VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, result, if_clear; if_set; mask));
            }
            Op::Call(operation, operands) => self.call(vector, operation, operands),
            Op::Store(code, to, a) => self.store(code, to, a),
            Op::LeaveIfAny(mask) => {
                let mask = self.fetch(mask, op);
                self.writer.put(Instruction::with2(Code::VEX_Vtestpd_ymm_ymmm256, mask, mask));
                self.writer.jump(Code::Jne_rel32_64, Label::AfterVectors);
                self.release(op);
            }
        }
    }

    fn store(&mut self, code: Code, to: Memory, vector: Vector) {
        let op = Op::Store(code, to, vector);
        let whole = self.fetch(vector, op);
        let part = if code == STORE_ALL { whole } else { Register::XMM0 + (whole as u32 - Register::YMM0 as u32) };
        let instruction = match self.pin(to) {
            Some(pin) => Instruction::with2(code, pin, part),
            None => Instruction::with2(code, self.writer.operand(to), part),
        };
        self.writer.put(instruction);
        self.release(op);
    }

    fn pin(&self, memory: Memory) -> Option<Register> {
        self.pinned.iter().position(|&word| Memory::Frame(word) == memory).map(register)
    }

    fn find(&self, vector: Vector) -> Option<Register> {
        self.held.iter().position(|&held| held == Some(vector)).map(register).or_else(|| self.pin(self.homes[vector]?))
    }

    /// The register of `vector`, into which it is loaded if need be. The other operands of `op` stay where they are.
    fn fetch(&mut self, vector: Vector, op: Op) -> Register {
        self.find(vector).unwrap_or_else(|| {
            let (to, from) = (self.claim(vector, op.operands()), self.homes[vector].expect("it was spilled"));
            put_with_source!(self, with2(Code::VEX_Vmovupd_ymm_ymmm256, to; Source::Memory(from)));
            to
        })
    }

    /// The frame is aligned and in the cache, so its vectors are read again at each use. A stream's are read once.
    fn source(&mut self, vector: Vector, op: Op) -> Source {
        match (self.find(vector), self.homes[vector]) {
            (None, Some(home)) if matches!(home, Memory::Frame(_)) || self.uses[vector].len() == 1 => {
                Source::Memory(home)
            }
            _ => Source::Register(self.fetch(vector, op)),
        }
    }

    /// Frees the registers of the operands that `op` is the last to use.
    fn release(&mut self, op: Op) {
        for &operand in op.operands() {
            self.uses[operand].pop();
            if self.uses[operand].is_empty() {
                self.held.iter_mut().for_each(|held| _ = held.take_if(|held| *held == operand));
            }
        }
    }

    /// The register for the result of `op`. It may be an operand's, which the instruction reads before it writes.
    fn finish(&mut self, result: Vector, op: Op) -> Register {
        self.release(op);
        self.claim(result, &[])
    }

    fn claim(&mut self, vector: Vector, staying: &[Vector]) -> Register {
        let next_use = |held: Vector| self.uses[held].last().copied().filter(|_| !staying.contains(&held));
        let index = (self.pinned.len()..self.held.len())
            .max_by_key(|&index| self.held[index].map_or(Some(usize::MAX), next_use));
        let index = index.expect("there are registers");
        self.spill(index);
        (self.held[index], self.lowest) = (Some(vector), self.lowest.min(index));
        register(index)
    }

    fn spill(&mut self, index: usize) {
        if let Some(vector) = self.held[index].take()
            && self.homes[vector].is_none()
        {
            let word = self.frame.reserve(1);
            self.writer.put(Instruction::with2(STORE_ALL, in_frame(word), register(index)));
            self.homes[vector] = Some(Memory::Frame(word));
        }
    }

    /// Calls [`apply`], which keeps no vector register.
    fn call(&mut self, result: Vector, operation: Operation, operands: [Vector; 3]) {
        for (index, operand) in operands.into_iter().enumerate() {
            self.store(STORE_ALL, Memory::Frame(frame::OPERANDS + index * WIDTH), operand);
        }
        (0..self.held.len()).for_each(|index| self.spill(index));
        self.lowest = 0;
        let (word, lanes) = (self.frame.reserve(1), self.lanes as u64);
        self.homes[result] = Some(Memory::Frame(word));
        let step = self.steps.iter().find(|step| step.operation == operation).expect("the program has the operation");
        self.writer.put_plain(Code::VEX_Vzeroupper);
        // Their number is even, so the stack stays aligned.
        self.writer.saving(&[&[FRAME, COUNT], &POINTERS[KEPT..]].concat(), |writer| {
            writer.put(Instruction::with2(Code::Lea_r64_m, Register::RSI, in_frame(frame::OPERANDS)));
            writer.put(Instruction::with2(Code::Lea_r64_m, Register::RDX, in_frame(word)));
            let (operation, function) = (&raw const step.operation, apply as *const ());
            let addresses = [(Register::RDI, operation.expose_provenance()), (SCRATCH, function.expose_provenance())];
            addresses
                .iter()
                .for_each(|&(to, address)| writer.put(Instruction::with2(Code::Mov_r64_imm64, to, address as u64)));
            writer.put(Instruction::with2(Code::Mov_r64_imm64, Register::RCX, lanes));
            writer.put(Instruction::with1(Code::Call_rm64, SCRATCH));
        });
    }
}

pub fn register(index: usize) -> Register {
    Register::YMM0 + index as u32
}

/// With one lane, the result is copied to the others.
extern "sysv64" fn apply(
    operation: &Operation,
    [a, b, c]: &[[f64; WIDTH]; 3],
    result: &mut [f64; WIDTH],
    lanes: usize,
) {
    let at = |lane: usize| operation.apply(a[lane], b[lane], c[lane]);
    *result = if lanes == WIDTH { from_fn(at) } else { [at(0); WIDTH] };
}
