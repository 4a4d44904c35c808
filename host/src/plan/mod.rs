//! Steps, effects, verdicts, and SCPI syntax and tables. Nothing here does I/O.

mod effect;
mod failure;
pub mod opcua;
mod profile;
pub mod scpi;
mod step;
mod verdict;

pub use effect::{Effect, Observation, Quality, Value};
pub use failure::Failure;
pub use profile::{Channel, Identity, Profile, Quantity};
pub use step::{Action, Request, Step, StepOutcome, StepStatus};
pub use verdict::{Decision, Verdict};

/// A JSON object.
pub type Object = serde_json::Map<String, serde_json::Value>;
