//! Rules and drivers as sandboxed components. This is the only module that knows wasmtime.

mod artifact_imports;
mod bindings;
pub mod bundled;
mod cache;
mod catalog;
mod code;
mod convert;
mod driver;
mod driver_imports;
mod engine;
mod limiter;
pub mod manifest;
mod model_imports;
mod output;
mod probe;
mod rule;
mod rule_imports;
mod sandbox;

pub use catalog::{Catalog, Listed, Standing};
pub use driver::{
    DriverInstance, DriverLink, DriverPlugin, Explanation, LinkHandle, Prepared, SafeStep, SafeSteps, ToolCall,
};
pub use probe::{Origin, Plugin, Probed, files_in, read_file};
pub use rule::{BenchView, Observer, PlanView, RulePlugin, Validated};
