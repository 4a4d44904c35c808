//! Steps, effects, verdicts, and SCPI syntax and tables. Nothing here does I/O.

mod dependency;
mod effect;
mod failure;
pub mod opcua;
mod profile;
pub mod scpi;
mod step;
mod verdict;

pub use dependency::Dependency;
pub use effect::{Effect, Observation, PastValue, Quality, Value};
pub use failure::Failure;
pub use profile::{Channel, Identity, Profile, Quantity, is_within};
pub use step::{Action, Request, Step, StepOutcome, StepStatus, last_effects, only_switches_off};
pub use verdict::{Deadline, Decision, Verdict};

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;
