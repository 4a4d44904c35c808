//! The link to an OPC UA server: browsing, reading, and declared writes and calls. It knows no companion specification.

mod chain;
mod client;
mod connect;
mod connector;
mod convert;
mod declared;
mod events;
mod file;
mod history;
mod link;
mod offer;
mod pki;
mod read;
mod request;
mod resolve;
mod security;
#[cfg(test)]
mod security_tests;
mod send;
mod signals;
mod status;
#[cfg(test)]
mod tests;
mod transport;

pub use connector::Opcua;
pub use offer::{Certificate, Offer};
pub use pki::{Fingerprint, Pki};
