//! labgate is an MCP server through which an AI agent operates lab instruments.
//!
//! The product's interfaces are its command line, its MCP tools and the WIT in `wit/`. This library only gives the
//! binary its entry point.

mod cli;
mod home;
#[allow(dead_code, unused_imports)]
mod plan;
mod sim;
mod text;
#[allow(dead_code, unused_imports)]
mod witness;

pub use cli::main;
