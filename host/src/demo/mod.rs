//! The simulated bench behind the real gate.

mod simulators;
mod tour;

pub use simulators::{RuleFiles, Simulators};
pub use tour::tour;
