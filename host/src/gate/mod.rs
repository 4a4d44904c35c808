//! The gate: every change passes every rule here, and the strictest verdict wins.

mod approvals;
mod judgement;
mod latch;
mod live;
mod readings;
mod rules;
mod switch_off;

pub use approvals::{Approvals, Policy, Question};
pub use judgement::{Checked, Cleared, Judgement};
pub use labgate_model::{Approval, Reading, Recollection, Unread, Via};
pub use latch::Latch;
pub use rules::Gate;

/// The `rule_id` of a rule that gave no verdict.
pub const RULE_FAILED: &str = "rule-failed";
/// The `rule_id` for a plan whose channels could not be read.
pub const STATE_UNREAD: &str = "state-unread";
