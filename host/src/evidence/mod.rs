//! Questions to the ledger, and its answers as pages, exports and reports. Everything here blocks, and only reads.

pub mod checkpoint;
pub mod export;
mod filter;
mod ids;
mod page;
mod query;
pub mod report;
mod time;
mod view;

pub use filter::Filter;
pub use page::{Damaged, Page, brief};
pub use query::Query;
pub use view::RecordView;
