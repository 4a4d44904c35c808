//! Setting a bench up: finding out what is at an address, writing that down, and checking that it all works.

mod checkup;
mod draft;
mod identify;

pub use checkup::{Check, Health, checkup};
pub use draft::add_to;
pub use identify::{Survey, survey};
