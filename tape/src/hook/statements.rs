//! What the C interface needs of the tape: statements that are written inline, and threads that join by themselves.

pub use crate::engine::statement_batch::StatementCursor;
pub use crate::engine::statement_kinds::{KindId, Operand, Reverse, register};
pub use crate::engine::statements::prepare;
pub use crate::engine::team::{Team, invite, join_standing_invitation};
