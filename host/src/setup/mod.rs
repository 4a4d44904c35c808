//! `labgate init` and `labgate doctor`.

mod backing;
mod checkup;
mod draft;
mod identify;

pub use backing::check_watches;
pub use checkup::{Check, Health, check_bench, check_home, check_instruments};
pub use draft::add_to;
pub use identify::{Found, Survey, survey};
