//! The tools that begin, follow and end a sweep.

use std::sync::Arc;

use labgate_model::{Failure, FailureKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::host_tool::HostTool;
use crate::jobs::{Jobs, Order, Started};
use crate::pipeline::{Call, Reply, Tool};
use crate::plugin::manifest::ToolKind::{Change, Read};

pub fn tools(jobs: &Arc<Jobs>) -> Vec<HostTool> {
    let sweep_text = "Step one or two arguments of changing tools through lists of values, and call measuring tools at \
        each point; with no axis, log readings over time. Every point is checked before the first is sent. Gives a \
        summary, a CSV and a plot or, if it takes long, a handle for sweep_status. Switch outputs on before; they stay \
        as the last point left them. If it ends early, what it changed goes to its safe state. At most 1,000 points and \
        24 hours.";
    let status_text = "Wait for a sweep, and give its progress or its result.";
    let cancel_text = "End a sweep, make safe what it changed, and give its rows.";
    vec![
        HostTool::sharing("sweep", Change, sweep_text, jobs, sweep),
        HostTool::sharing("sweep_status", Read, status_text, jobs, status),
        HostTool::sharing("sweep_cancel", Read, cancel_text, jobs, cancel).marked(Tool::drastic),
    ]
}

async fn sweep(jobs: Arc<Jobs>, call: Arc<Call>, order: Order) -> Result<Reply, Failure> {
    order.check(&call)?;
    let wait_s = order.wait_s;
    let job = match jobs.start(&call, order)? {
        Started::Job(job) => job,
        Started::Before(first) => return Ok(first),
    };
    call.facts().is_delegated = true;
    if let Some(result) = call.caller.cancel.run_until_cancelled(job.attend(&call, wait_s)).await {
        return result;
    }
    // Whoever cancels this call has no handle with which to end the sweep later.
    job.cancel.cancel();
    job.attend(&call, None).await
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// As `sweep` returned it.
    handle: String,
    /// Seconds to wait for the end; 25 by default.
    #[schemars(range(min = 0, max = 3600))]
    wait_s: Option<f64>,
}

async fn status(jobs: Arc<Jobs>, call: Arc<Call>, Which { handle, wait_s }: Which) -> Result<Reply, Failure> {
    call.unless_cancelled(jobs.find(&handle)?.attend(&call, wait_s)).await
}

async fn cancel(jobs: Arc<Jobs>, call: Arc<Call>, Which { handle, wait_s }: Which) -> Result<Reply, Failure> {
    let job = jobs.find(&handle)?;
    job.cancel.cancel();
    match job.attend(&call, wait_s).await {
        // It has done as it was asked.
        Err(failure) if failure.kind == FailureKind::Cancelled => Ok(Reply::new(failure.detail)),
        result => result,
    }
}
