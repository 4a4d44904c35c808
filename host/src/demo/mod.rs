//! The simulated bench behind the real gate.

mod simulators;
mod tour;

pub use simulators::Simulators;
pub use tour::tour;
