//! The Rust drivers, for the C++ headers. `include/ampi/detail/drivers.h` declares these functions.

mod callback;
mod check;
mod checkpoint;
mod equations;
mod external;
mod fixed_point;
mod frame;
mod linear;
mod sparse;
