//! Questions to the ledger, and its answers as pages, exports and reports. Everything here blocks, and only reads.

pub mod checkpoint;
pub mod export;
mod filter;
mod gist;
mod page;
mod query;
pub mod report;
mod time;

pub use filter::Filter;
pub use gist::Gist;
pub use page::{Damaged, Page, brief};
pub use query::Query;
