//! The gate: every change passes every rule here, and the strictest verdict wins.

mod approvals;
mod judgement;
mod latch;
mod live;
mod readings;
mod rules;
mod switch_off;

pub use approvals::{Approval, Approvals, Policy, Question, Via};
pub use judgement::{Checked, Cleared, Judgement};
pub use latch::Latch;
pub use readings::{Reading, Recollection, Unread};
pub use rules::Gate;

/// The `rule_id` of a rule that gave no verdict.
pub const RULE_FAILED: &str = "rule-failed";
/// The `rule_id` for a plan whose channels could not be read.
pub const STATE_UNREAD: &str = "state-unread";
