//! `labgate call`: one tool call from the shell, through the same gate.

use std::convert::Infallible;

use anyhow::{Context, anyhow};
use clap::Args;
use futures::FutureExt;
use tokio::sync::watch;

use super::signals::told_to_end;
use super::{Exit, Global, output, stop};
use crate::bench::{Bench, Caller, Progress};
use crate::config::Config;
use crate::demo::Simulators;
use labgate_model::Object;
use labgate_model::text::printable;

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
    let bench = match global.bench().await {
        Err(Exit::Usage(mistake)) if !call.demo => return switch_off(global, &call.tool, arguments, mistake).await,
        bench => bench?,
    };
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

/// Makes the call past a mistake in the configuration, which lets it through if it only switches off.
async fn switch_off(global: &Global, tool: &str, arguments: Object, mistake: anyhow::Error) -> Result<(), Exit> {
    let made = async {
        let home = global.home().ok()?;
        let (config, _) = Config::salvage(global.config.as_deref(), &home.config_file()).ok()?;
        let plugins = global.plugins.as_deref();
        let bench = Bench::open_for_switch_off(home, config, global.switches().ok()?, plugins, format!("{mistake:#}"));
        let bench = bench.await.ok()?;
        let tool = bench.tool(tool).ok().filter(|tool| tool.may_switch_off())?;
        let result = bench.call(tool, arguments, Caller { initiator: "cli".into(), ..Caller::default() }).await;
        bench.close().await;
        Some(result)
    };
    match made.await {
        Some(Ok(reply)) => {
            tracing::warn!("nothing but a switch-off works until this is mended: {mistake:#}");
            Ok(output::json(&reply.json)?)
        }
        // Its steps were sent, or an interlock has held it up.
        Some(Err(failure)) if failure.detail.get("verdicts").is_some_and(|it| it[0]["rule_id"] != "reload-failed") => {
            output::json(&failure).map_err(Exit::from).and(Err(Exit::Reported))
        }
        _ => Err(Exit::Usage(anyhow!("{mistake:#}\nNothing was sent. `labgate stop` works all the same."))),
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
