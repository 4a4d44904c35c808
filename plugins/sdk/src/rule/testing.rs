//! Testing a rule with `cargo test`: describe instruments, plan some effects, and look at the answer.
//!
//! ```ignore
//! let load = Instrument::load("load").holding("CH1", "current", 10.0);
//! let answer = check::<MyRule>(&Plan::on(load).switch_on("CH1"), json!({}));
//! assert_eq!(answer.decision, Decision::Deny);
//! ```
//!
//! Where the host would end the check, as for observing a quantity that does not exist, the test panics.

pub(super) mod bench;
mod calls;
pub(super) mod instrument;
pub(super) mod moment;
pub(super) mod plan;
mod samples;
pub(super) mod verdict;

pub use bench::Bench;
pub use calls::{check, validate, watch};
pub use instrument::Instrument;
pub use moment::Moment;
pub use plan::Plan;
pub use verdict::{Answer, Decision};
