//! Procedures: experiments as data. With no branches and no unbounded loops, one can be checked whole.

mod document;
mod logbook;
mod names;
mod plan;
mod prompt;
mod run;
mod sampler;
mod saved;
mod script;
mod sentinel;
mod step;
mod waiting;

use std::sync::Arc;

pub use document::{Procedure, abridge};
use labgate_model::Failure;
pub use saved::list_saved;

use self::plan::Plan;
use self::script::Prepared;
use super::conductor::HostSteps;
use super::job::Kind;
use super::roster::Order;
use super::rows::{Findings, Log};
use crate::pipeline::Call;

/// Makes the checks that need no instrument.
pub fn order(call: &Call, procedure: Procedure, host_steps: Arc<HostSteps>) -> Result<Order, Failure> {
    let loaded = saved::load(call, procedure)?;
    let plan = Plan::new(call, &host_steps, loaded.document, loaded.parameters)?;
    Ok(Order {
        kind: Kind::Procedure,
        name: plan.name.clone(),
        log: Log { findings: Some(Findings::default()), ..Log::default() },
        script: Box::new(Prepared::new(plan, loaded.shown, loaded.file)),
        host_steps,
    })
}
