//! Rules and drivers as sandboxed components. This is the only module that knows wasmtime.

mod artifact_imports;
mod bindings;
mod catalog;
mod convert;
mod driver;
mod driver_imports;
mod engine;
pub mod manifest;
mod model_imports;
mod rule;
mod rule_imports;
mod sandbox;

pub use catalog::{Catalog, Origin};
pub use driver::{
    DriverInstance, DriverLink, DriverPlugin, Explanation, LinkHandle, Prepared, SafeStep, SafeSteps, ToolCall,
};
pub use rule::{BenchView, Observer, PlanView, RulePlugin};
