//! The gate: every change passes every rule here, and the strictest verdict wins.

mod approvals;
mod judgement;
mod latch;
mod readings;
mod rules;

pub use approvals::{Approval, Approvals, Policy, Question, Via};
pub use judgement::{Checked, Judgement};
pub use latch::Latch;
pub use readings::{Reading, Recollection, Unread};
pub use rules::Gate;
