//! The import path: measurements made by other software are judged, stored and witnessed.

mod about;
pub mod file;
mod judge;
mod record;
mod store;

pub use about::{About, admit};
pub use judge::judge;
pub use record::Record;
pub use store::{Import, OPERATION, Summary};
