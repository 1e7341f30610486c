//! A list of x86-64 instructions, and what the general registers mean in it.

use iced_x86::{Code, IcedError, Instruction, MemoryOperand, Register};

use super::frame;
use super::vector::Memory;

pub const FRAME: Register = Register::RDI;
/// The items that are left of the line.
pub const COUNT: Register = Register::RSI;
pub const SCRATCH: Register = Register::RAX;
/// The pointers of the first streams. The others' stay in the frame. A call keeps the first [`KEPT`] of these.
pub const POINTERS: [Register; 12] = {
    use Register::{R8, R9, R10, R11, R12, R13, R14, R15, RBP, RBX, RCX, RDX};
    [RBX, RBP, R12, R13, R14, R15, RCX, RDX, R8, R9, R10, R11]
};
pub const KEPT: usize = 6;

/// The places that code jumps to. Each is the made-up address of an instruction.
#[derive(Clone, Copy)]
pub enum Label {
    Line = 1,
    Vector,
    AfterVectors,
    Item,
    AfterLine,
}

#[derive(Default)]
pub struct Writer {
    pub instructions: Vec<Instruction>,
}

impl Writer {
    pub fn put(&mut self, instruction: Result<Instruction, IcedError>) {
        self.instructions.push(instruction.expect("the operands are of the kinds that the instruction takes"));
    }

    pub fn put_plain(&mut self, code: Code) {
        self.instructions.push(Instruction::with(code));
    }

    pub fn mark(&mut self, label: Label) {
        let mut nothing = Instruction::with(Code::Nopd);
        nothing.set_ip(label as u64);
        self.instructions.push(nothing);
    }

    pub fn jump(&mut self, condition: Code, to: Label) {
        self.put(Instruction::with_branch(condition, to as u64));
    }

    /// Runs `write` between saving `registers` on the stack and restoring them.
    pub fn saving(&mut self, registers: &[Register], write: impl FnOnce(&mut Self)) {
        registers.iter().for_each(|&register| self.put(Instruction::with1(Code::Push_r64, register)));
        write(self);
        registers.iter().rev().for_each(|&register| self.put(Instruction::with1(Code::Pop_r64, register)));
    }

    /// The operand for the next instruction. It may need [`SCRATCH`].
    pub fn operand(&mut self, memory: Memory) -> MemoryOperand {
        let address = match memory {
            Memory::Frame(word) => return in_frame(word),
            Memory::Stream(address) => address,
        };
        let pointer = POINTERS.get(address.stream).copied().unwrap_or_else(|| {
            self.put(Instruction::with2(Code::Mov_r64_rm64, SCRATCH, in_frame(frame::pointer(address.stream))));
            SCRATCH
        });
        words_above(pointer, address.offset)
    }

    /// Adds [`SCRATCH`], or else so many `bytes`, to a stream's pointer.
    pub fn advance(&mut self, stream: usize, bytes: Option<i32>) {
        let in_frame = in_frame(frame::pointer(stream));
        self.put(match (POINTERS.get(stream), bytes) {
            (Some(&pointer), Some(bytes)) => Instruction::with2(Code::Add_rm64_imm32, pointer, bytes),
            (Some(&pointer), None) => Instruction::with2(Code::Add_rm64_r64, pointer, SCRATCH),
            (None, Some(bytes)) => Instruction::with2(Code::Add_rm64_imm32, in_frame, bytes),
            (None, None) => Instruction::with2(Code::Add_rm64_r64, in_frame, SCRATCH),
        });
    }
}

pub fn in_frame(word: usize) -> MemoryOperand {
    words_above(FRAME, word)
}

fn words_above(pointer: Register, words: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(pointer, (words * size_of::<f64>()) as i64)
}
