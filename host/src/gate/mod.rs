//! The gate: every change passes every rule here, and the strictest verdict wins.

mod judgement;
mod readings;
mod rules;

pub use judgement::{Checked, Judgement};
pub use readings::Reading;
pub use rules::Gate;
