//! The gate: every change passes every rule here, and the strictest verdict wins.

mod judgement;
mod live;
mod readings;
mod rule;
mod rules;
mod switch_off;
#[cfg(test)]
mod tests;

pub use judgement::{Checked, Cleared, Judgement};
pub use rule::{RULE_FAILED, Rule};
pub use rules::{Gate, STATE_UNREAD};
