//! Tests that drive the real binary, real components and real sockets.

mod sim;
mod support;
mod witness;
