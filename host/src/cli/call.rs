//! `labgate call`: one tool call from the shell, through the same gate.

use std::convert::Infallible;

use anyhow::Context;
use clap::Args;
use futures::FutureExt;
use tokio::sync::watch;

use super::signals::told_to_end;
use super::{Exit, Global, output, stop};
use crate::bench::{Caller, Progress};
use crate::demo::Simulators;
use crate::plan::Object;
use crate::text::printable;

#[derive(Args)]
#[command(after_help = examples![
    "labgate call list_instruments",
    r#"labgate call load_set '{"resistance_ohm": 100}'"#,
    r#"labgate call --demo supply_set '{"channel": "CH1", "voltage_v": 3.3}'"#,
])]
pub struct Call {
    /// The tool's name
    tool: String,
    /// Its arguments, as a JSON object
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
    /// On the simulated bench: that of a running `labgate serve --demo`, with its rules, or else a new one
    #[arg(long)]
    demo: bool,
}

pub async fn run(global: &Global, call: Call) -> Result<(), Exit> {
    if call.tool == "emergency_stop" {
        let stop = stop::Stop::of_arguments(&call.arguments);
        return stop::run(&Global { json: true, ..global.on_demo_if(call.demo).await? }, stop).await;
    }
    let arguments: Object = serde_json::from_str(&call.arguments)
        .context("the arguments must be a JSON object, such as '{\"on\": false}'")
        .map_err(Exit::Usage)?;
    let global = &global.on_demo_if(call.demo).await?;
    if global.demo.as_ref().is_some_and(Simulators::are_own) {
        tracing::warn!("no `labgate serve --demo` is running, so these simulators last for this one call");
    }
    let bench = global.bench().await?;
    let tool = bench.tool(&call.tool).map_err(|failure| Exit::Usage(failure.into()))?;
    let (progress, reports) = watch::channel(Progress::default());
    let caller = Caller { initiator: "cli".into(), stays: true, progress: Some(progress), ..Caller::default() };
    // A signal asks the call to end, so that a change under way still gets its outcome record.
    let (cancel, ended, _watch) = (caller.cancel.clone(), told_to_end()?, bench.keep_watch());
    tokio::spawn(ended.map(move |()| cancel.cancel()));
    // First too, so that the result tells of the bench as it is left.
    bench.meet_overdue_deadlines().await;
    tokio::task::block_in_place(|| bench.end_killed_sweeps());
    let result = tokio::select! {
        result = bench.call(tool, arguments, caller) => result,
        never = show_progress(reports) => match never {},
    };
    if bench.meet_overdue_deadlines().await && bench.is_unattended() {
        tracing::warn!(
            "a channel has a deadline, and no `labgate serve` is running to keep it; switch it off yourself"
        );
    }
    bench.close().await;
    match result {
        Ok(reply) => Ok(output::json(&reply.json)?),
        Err(failure) => output::json(&failure).map_err(Exit::from).and(Err(Exit::Reported)),
    }
}

/// From a call's first report on, so that a short call shows nothing.
async fn show_progress(mut reports: watch::Receiver<Progress>) -> Infallible {
    let mut spinner = None;
    while reports.changed().await.is_ok() {
        let Progress { done, total, message } = reports.borrow_and_update().clone();
        let share = total.map(|total| format!("{:.0} % ", 100.0 * done / total)).unwrap_or_default();
        spinner.get_or_insert_with(|| output::progress(String::new())).set_message(share + &printable(&message));
    }
    std::future::pending().await
}
