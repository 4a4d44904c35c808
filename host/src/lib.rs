//! labgate is an MCP server through which an AI agent operates lab instruments.
//!
//! The product's interfaces are its command line, its MCP tools and the WIT in `wit/`. This library only gives the
//! binary its entry point.

mod artifacts;
mod bench;
mod cli;
mod compat;
mod config;
mod demo;
mod gate;
mod home;
mod link;
mod mcp;
mod plan;
mod plot;
mod plugin;
mod schema;
mod sim;
mod switches;
mod text;
mod witness;

pub use cli::main;

/// Locks past poisoning: a panic in one call must not take an instrument away from the others.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
