//! Writing a rule: implement [`Rule`] and name the type in [`export_rule!`](crate::export_rule).

mod amount;
mod bench;
mod condition;
mod course;
mod draw;
mod export;
mod findings;
mod host;
mod place;
mod problem;
mod rating;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod values;

pub use crate::bindings::rule::labgate::plugin::rules::{Dependency, PastValue, Problem};
pub use amount::{Amount, Amounts};
pub use condition::{Condition, Look, Template};
pub use course::{Breach, Course, Move, State};
pub use draw::{Draw, NEAR_ZERO_VOLTS};
pub use export::{Exported, Rule};
pub use findings::{Findings, Judged};
pub use host::{Bench, Instrument, Plan, Step, Verdict};
pub use place::Place;
pub use problem::validate_each;
pub use values::{Values, Written};
