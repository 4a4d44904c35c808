//! The Model Context Protocol, on stdio. This is the only module that knows rmcp.

mod arrival;
mod client;
mod elicit;
mod framing;
mod outline;
mod server;

pub use client::Client;
pub use server::serve;
