//! `labgate call`: one tool call from the shell, through the same gate.

use std::convert::Infallible;

use anyhow::{Context, anyhow};
use clap::Args;
use futures::FutureExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::global::{Exit, Global, INITIATOR};
use super::signals::told_to_end;
use super::{output, stop};
use crate::client::{Connection, StopRequest};
use crate::pipeline::{Progress, Rights};
use crate::service::protocol::{Answer, Errand, ToolCall, Way};
use crate::tools::STOP;
use labgate_model::text::printable;
use labgate_model::{FailureKind, Object};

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
    let global = global.on_demo_if(call.demo);
    let arguments = serde_json::from_str::<Object>(&call.arguments);
    if call.tool == STOP {
        let unreadable =
            || StopRequest { alias: None, ignored: vec!["the arguments, which are not a JSON object".into()] };
        let request = arguments.map_or_else(|_| unreadable(), |arguments| StopRequest::of(&arguments));
        return stop::carry_out(&Global { json: true, ..global }, request).await;
    }
    arguments.context("the arguments must be a JSON object, such as '{\"on\": false}'").map_err(Exit::Usage)?;
    let service = global.attach(Way::Command, Rights::from_env().map_err(Exit::Usage)?).await?;
    if call.demo && service.welcome.borrow().is_alone {
        tracing::warn!("no `labgate serve --demo` is running, so these simulators last for this one call");
    }
    let fault = service.welcome.borrow().fault.clone();
    let reported = match fault {
        None => report(make(&service, call).await?),
        Some(mistake) => switch_off(&service, call, &mistake).await,
    };
    service.leave().await;
    reported
}

async fn make(service: &Connection, Call { tool, arguments, .. }: Call) -> std::io::Result<Answer> {
    let call = ToolCall { tool, arguments, initiator: INITIATOR.into(), wants_progress: true, ..ToolCall::default() };
    let (progress, reports) = watch::channel(Progress::default());
    // A signal asks the call to end, so that the caller still learns its outcome.
    let cancel = CancellationToken::new();
    tokio::spawn(told_to_end()?.map({
        let cancel = cancel.clone();
        move |()| cancel.cancel()
    }));
    tokio::select! {
        answer = service.ask_in(service.reserve(), Errand::Call(call), Some(progress), &cancel) => Ok(answer),
        never = show_progress(reports) => match never {},
    }
}

fn report(answer: Answer) -> Result<(), Exit> {
    let Answer::Done { result, .. } = answer else {
        return match answer.into_failure() {
            failure if failure.kind == FailureKind::UnknownTool => Err(Exit::Usage(failure.into())),
            failure => output::json(&failure).map_err(Exit::from).and(Err(Exit::Reported)),
        };
    };
    Ok(output::json(&result)?)
}

/// Makes the call past a mistake in the configuration, which lets it through if it only switches off.
async fn switch_off(service: &Connection, call: Call, mistake: &str) -> Result<(), Exit> {
    let unsent = || Exit::Usage(anyhow!("{mistake}\nNothing was sent. `labgate stop` works all the same."));
    let Answer::Tools(tools) = service.ask(Errand::ListTools).await else { return Err(unsent()) };
    tools.iter().find(|tool| tool.name == call.tool && tool.may_switch_off).ok_or_else(unsent)?;
    match make(service, call).await? {
        done @ Answer::Done { .. } => {
            tracing::warn!("nothing but a switch-off works until this is mended: {mistake}");
            report(done)
        }
        // An interlock has held it up, or its steps were sent.
        Answer::Failed { failure, kind, .. }
            if kind != FailureKind::EditNotInForce && failure.detail.contains_key("verdicts") =>
        {
            report(failure.into())
        }
        _ => Err(unsent()),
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
