//! The host's own tools, with those of the products that labgate replaces, and the list that drivers add to.

mod driver;
mod evidence;
mod host_tool;
mod import;
mod instructions;
mod jobs;
mod lads_connect;
mod lads_history;
mod overview;
mod scpi;
mod toolbox;
mod verify;

pub use instructions::instructions;
pub use toolbox::{STOP, Toolbox};
