//! The local socket of a home, which is for the home's owner alone. Whoever has claimed it is the service.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::{Socket, connect};
#[cfg(windows)]
pub use windows::{Socket, connect};
