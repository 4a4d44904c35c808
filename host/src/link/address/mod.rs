//! Where an instrument is: a URL or a VISA resource string, in any letter case.

mod form;
mod local;
mod parse;
#[cfg(test)]
mod tests;
mod visa;

pub use form::{Address, Host};
pub use local::port_behind;
pub use local::{SerialLine, UsbDevice};
