//! Sweeps: a grid of settings, read at each point.

mod columns;
mod order;
mod run;

use std::sync::Arc;

use labgate_model::Failure;
pub use order::Sweep;

use super::job::Kind;
use super::roster::Order;
use super::rows::Log;
use crate::pipeline::Call;

/// Makes the checks that need no instrument.
pub fn order(call: &Call, sweep: Sweep) -> Result<Order, Failure> {
    sweep.check(call)?;
    let log = Log { more: [("points".into(), sweep.points().into())].into_iter().collect(), ..Log::default() };
    let script = Box::new(run::Run::new(sweep, call.recordable_arguments())?);
    Ok(Order { kind: Kind::Sweep, name: None, log, script, host_steps: Arc::default() })
}
