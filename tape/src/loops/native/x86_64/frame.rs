//! The memory that generated code works in: its arguments, constants and spilled vectors.

/// The items of a vector.
pub const WIDTH: usize = 4;

/// Words of the frame. A vector of -0.0, which is the sign bit, and also the one number whose addition changes nothing.
pub const SIGN: usize = 0;
pub const ONE: usize = WIDTH;
pub const ZERO: usize = 2 * WIDTH;
/// Three vectors, for a call into Rust.
pub const OPERANDS: usize = 3 * WIDTH;
/// The items of a line, and the lines that are left.
pub const LENGTH: usize = 6 * WIDTH;
pub const LINES: usize = LENGTH + 1;

/// A stream's pointer.
pub fn pointer(stream: usize) -> usize {
    7 * WIDTH + 2 * stream
}

/// The bytes from the end of one of its lines to the start of the next.
pub fn skip(stream: usize) -> usize {
    pointer(stream) + 1
}

/// The vector of one of the program's constants. They are no part of the code, so a new time step needs no new code.
pub fn constant(streams: usize, index: usize) -> usize {
    pointer(streams).next_multiple_of(WIDTH) + index * WIDTH
}

/// Hands out the words after the constants.
pub struct Frame {
    pub words: usize,
}

impl Frame {
    /// The first word of so many new vectors.
    pub fn reserve(&mut self, vectors: usize) -> usize {
        self.words += vectors * WIDTH;
        self.words - vectors * WIDTH
    }
}
