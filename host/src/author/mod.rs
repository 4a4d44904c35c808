//! The plugin author's loop: a new project, its component, its cases, and its place in the plugin folder.

mod build;
mod cases;
mod install;
mod scaffold;
mod trial;
mod watching;

pub use build::build;
pub use cases::Cases;
pub use install::install;
pub use scaffold::{Kind, Language, check_name, scaffold};
pub use trial::{Outcome, run_cases};
