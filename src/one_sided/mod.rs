//! Windows, and the two ways to reach into another rank's.

mod fences;
mod locks;
mod window;

pub use fences::Epoch;
pub use locks::{Lock, LockTargets, Locked};
pub use window::Window;
