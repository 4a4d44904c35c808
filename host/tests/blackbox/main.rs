//! Tests that drive the real binary, real components and real sockets.

mod aliases;
mod circuit;
mod faults;
mod gate_cases;
mod generic;
mod generic_mistakes;
mod generic_scripted;
mod lads;
mod lads_control;
mod lads_results;
mod load;
mod load_rigol;
mod protocol;
mod raw;
mod scope;
mod scope_waveforms;
mod sim;
mod sim_scope;
mod startup;
mod supply;
mod supply_effects;
mod support;
mod transports;
mod witness;
mod witnessed;
