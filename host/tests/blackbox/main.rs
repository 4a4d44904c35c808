//! Tests that drive the real binary, real components and real sockets.

mod aliases;
mod faults;
mod gate_cases;
mod generic;
mod generic_mistakes;
mod generic_scripted;
mod lads;
mod load;
mod protocol;
mod raw;
mod sim;
mod startup;
mod support;
mod transports;
mod witness;
mod witnessed;
