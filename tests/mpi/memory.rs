//! Safe code cannot corrupt memory.
