//! The loop over the lines of a plane, as the bytes of a function that takes a frame.

use iced_x86::{BlockEncoder, BlockEncoderOptions, Code, Instruction, InstructionBlock};

use super::frame::{self, Frame, WIDTH};
use super::lower::{Pace, lower};
use super::pinned::Pinned;
use super::registers;
use super::stores::Stores;
use super::vector::Memory;
use super::writer::{COUNT, KEPT, Label, POINTERS, SCRATCH, Writer, in_frame};
use crate::loops::native::wiring::{Address, Wiring};
use crate::loops::program::{Instruction as Step, Program};

/// How many words ahead of its use a stream is asked for.
const AHEAD: usize = 64;

/// The function's bytes, and the words of its frame. None if an offset is too large for an instruction.
///
/// `steps` is a copy of the program's instructions, which must stay where it is as long as the code is used.
pub fn assemble(program: &Program, wiring: &Wiring, steps: &[Step]) -> Option<(Vec<u8>, usize)> {
    let streams = wiring.steps.len();
    let bytes = wiring.steps.iter().map(|step| i32::try_from(step * size_of::<f64>() * WIDTH).ok());
    let bytes_of_vector = bytes.collect::<Option<Vec<_>>>()?;
    let mut frame = Frame { words: frame::constant(streams, program.constants.len()) };
    let stores = Stores::new(program, wiring, &mut frame);

    // Runs a body as long as the line has so many items left.
    let repeat = |writer: &mut Writer, frame: &mut Frame, pace: Pace, [start, end]: [Label; 2]| {
        let (mut body, results) = lower(program, wiring, pace);
        let items = if pace == Pace::Vector { WIDTH } else { 1 };
        match pace {
            Pace::Vector => stores.of_vector(&mut body, &results),
            Pace::Item => stores.of_item(&mut body, &results),
        }
        let pinned = if pace == Pace::Vector { Pinned::choose(&body, frame, steps) } else { Pinned::default() };
        pinned.load(writer);
        let compare = Instruction::with2(Code::Cmp_rm64_imm8, COUNT, items as i32);
        writer.put(compare.clone());
        writer.jump(Code::Jb_rel32_64, end);
        writer.mark(start);
        if pace == Pace::Vector {
            prefetch(writer, wiring);
        }
        registers::write(writer, frame, &body, &pinned.words, steps, items);
        for (stream, bytes) in bytes_of_vector.iter().enumerate().filter(|(_, bytes)| **bytes > 0) {
            writer.advance(stream, Some(bytes / (WIDTH / items) as i32));
        }
        writer.put(Instruction::with2(Code::Sub_rm64_imm8, COUNT, items as i32));
        writer.put(compare);
        writer.jump(Code::Jae_rel32_64, start);
        writer.mark(end);
        pinned.store(writer);
    };

    let mut writer = Writer::default();
    // With the return address their number is even, which aligns the stack for calls.
    writer.saving(&[&POINTERS[..KEPT], &[SCRATCH]].concat(), |writer| {
        for (stream, &pointer) in POINTERS.iter().enumerate().take(streams) {
            writer.put(Instruction::with2(Code::Mov_r64_rm64, pointer, in_frame(frame::pointer(stream))));
        }
        writer.mark(Label::Line);
        writer.put(Instruction::with2(Code::Mov_r64_rm64, COUNT, in_frame(frame::LENGTH)));
        registers::write(writer, &mut frame, &stores.open(), &[], steps, WIDTH);
        repeat(writer, &mut frame, Pace::Vector, [Label::Vector, Label::AfterVectors]);
        registers::write(writer, &mut frame, &stores.close(), &[], steps, 1);
        repeat(writer, &mut frame, Pace::Item, [Label::Item, Label::AfterLine]);
        for stream in 0..streams {
            writer.put(Instruction::with2(Code::Mov_r64_rm64, SCRATCH, in_frame(frame::skip(stream))));
            writer.advance(stream, None);
        }
        writer.put(Instruction::with1(Code::Dec_rm64, in_frame(frame::LINES)));
        writer.jump(Code::Jne_rel32_64, Label::Line);
    });
    writer.put_plain(Code::VEX_Vzeroupper);
    writer.put_plain(Code::Retnq);
    let encoded = BlockEncoder::encode(64, InstructionBlock::new(&writer.instructions, 0), BlockEncoderOptions::NONE);
    Some((encoded.ok()?.code_buffer, frame.words))
}

/// Asks for what the streams will soon reach, where that was found to help: for targets that nothing else reads ahead, and
/// for the stencils of an adjoint, which has more streams than the processor follows by itself.
fn prefetch(writer: &mut Writer, wiring: &Wiring) {
    let adds = wiring.overwrites.contains(&false);
    for (stream, reach) in wiring.reaches().into_iter().enumerate() {
        let is_read = wiring.loads.iter().any(|load| load.stream == stream);
        let helps = if stream < wiring.overwrites.len() { adds || !is_read } else { adds && reach > 0 };
        if helps && wiring.steps[stream] > 0 {
            let line = writer.operand(Memory::Stream(Address { stream, offset: reach + AHEAD }));
            writer.put(Instruction::with1(Code::Prefetcht0_m8, line));
        }
    }
}
