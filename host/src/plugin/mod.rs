//! Rules and drivers as sandboxed components. This is the only module that knows wasmtime.

mod artifact_imports;
mod bindings;
pub mod bundled;
mod cache;
mod catalog;
mod choice;
mod convert;
mod driver;
mod driver_imports;
mod engine;
pub mod manifest;
mod model_imports;
mod probe;
mod rule;
mod rule_imports;
mod sandbox;

#[allow(unused_imports)]
pub use catalog::{Catalog, Listed, Standing};
pub use choice::{Choice, Choices};
pub use driver::{
    DriverInstance, DriverLink, DriverPlugin, Explanation, LinkHandle, Prepared, SafeStep, SafeSteps, ToolCall,
};
#[allow(unused_imports)]
pub use probe::{Origin, Plugin, Probed, files_in, read_file};
pub use rule::{BenchView, Observer, PlanView, RulePlugin};
