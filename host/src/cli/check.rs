//! `labgate check`: verdicts for SCPI text, with no connection.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::{ArgGroup, Args};
use serde::Serialize;
use serde_json::json;

use super::{Exit, Global, input, output};
use crate::bench::Bench;
use crate::bench::offline::{Finding, Models, Offline, script};
use crate::plan::{Decision, Failure, Value};
use crate::text::{excerpt, hint};

const MAX_SCRIPT_MIB: u64 = 1;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)), group(ArgGroup::new("text").required(true)))]
#[command(after_help = "Examples:\n  labgate check --model PLZ405W 'CONDuctance 100'\n  \
                        labgate check --instrument psu --file ramp.scpi --assume CH1.output=off")]
pub struct Check {
    /// A configured instrument, with its limits
    #[arg(long, value_name = "ALIAS", group = "target")]
    instrument: Option<String>,
    /// Any model that a driver knows
    #[arg(long, group = "target")]
    model: Option<String>,
    /// SCPI text
    #[arg(group = "text")]
    command: Option<String>,
    /// A script of up to 1 MiB, with one message to a line
    #[arg(long, group = "text")]
    file: Option<PathBuf>,
    /// What the instrument holds at the start; may be repeated
    #[arg(long, value_name = "CHANNEL.QUANTITY=VALUE", value_parser = assumption)]
    assume: Vec<(String, String, Value)>,
}

fn assumption(text: &str) -> Result<(String, String, Value), &'static str> {
    let parts = text.split_once('=').and_then(|(name, value)| Some((name.rsplit_once('.')?, value.trim())));
    let ((channel, quantity), value) = parts.ok_or("write it as in CH1.voltage=3.3, CH1.output=off or CH1.mode=CR")?;
    let value = match (value.to_uppercase().as_str(), value.parse::<f64>()) {
        ("ON" | "TRUE", _) => Value::Boolean(true),
        ("OFF" | "FALSE", _) => Value::Boolean(false),
        (_, Ok(number)) if number.is_finite() => Value::Number(number),
        (word, _) => Value::Text(word.into()),
    };
    Ok((channel.trim().into(), quantity.trim().into(), value))
}

#[derive(Serialize)]
struct Line<'a> {
    line: usize,
    command: &'a str,
    #[serde(flatten)]
    finding: Finding,
}

pub async fn run(global: &Global, check: Check) -> Result<(), Exit> {
    let usage = |failure: Failure| Exit::Usage(failure.into());
    let text = match &check.file {
        Some(file) => input::read(file, MAX_SCRIPT_MIB).map_err(Exit::Usage)?.text,
        None => check.command.clone().unwrap_or_default(),
    };
    let (numbers, messages): (Vec<usize>, Vec<&str>) = script::messages(&text).into_iter().unzip();
    if messages.is_empty() {
        return Err(Exit::Usage(anyhow!("there is no command to check")));
    }
    let bench = global.bench().await?;
    let mut offline = target(&bench, &check).await.map_err(usage)?;
    for (channel, quantity, value) in &check.assume {
        offline.assume(channel, quantity, value.clone()).map_err(|failure| usage(failure.about("--assume")))?;
    }
    let profile = offline.profile().clone();
    let findings = offline.check(&messages).await.map_err(usage)?;
    let lines = numbers.into_iter().zip(messages).zip(findings);
    let lines: Vec<Line> = lines.map(|((line, command), finding)| Line { line, command, finding }).collect();
    let refused = lines.iter().filter(|line| !line.finding.ok).count();
    let note = check.model.as_ref().and_then(|_| note_on_aliases(&bench, &profile.driver));
    if global.json {
        output::json(&json!({
            "ok": refused == 0,
            "instrument": check.instrument,
            "model": profile.identity.model,
            "driver": profile.driver,
            "lines": lines,
            "note": note,
        }))?;
    } else {
        lines.iter().for_each(print);
        output::line(&format!("{}: {refused} of {} would be refused", profile.identity.model, lines.len()));
        note.iter().for_each(|note| output::line(note));
    }
    if refused == 0 { Ok(()) } else { Err(Exit::Reported) }
}

async fn target(bench: &Bench, check: &Check) -> Result<Offline, Failure> {
    let Some(model) = &check.model else {
        return Offline::of_alias(bench, check.instrument.as_deref().unwrap_or_default());
    };
    let mut models = Models::new(bench);
    models.find(model).await?.ok_or_else(|| {
        Failure::new(format!("no driver knows the model `{}`; {}", excerpt(model, 60), hint(model, models.names())))
    })
}

/// A pass for the model could be taken for a pass within the bounds of the operator's own instrument.
fn note_on_aliases(bench: &Bench, driver: &str) -> Option<String> {
    let alias = &bench.instruments.values().find(|instrument| instrument.config.driver == driver)?.alias;
    Some(format!("What is configured for `{alias}` alone, such as its bounds, applies only with --instrument."))
}

fn print(Line { line, command, finding }: &Line) {
    let word = match finding.verdicts.first().map(|verdict| verdict.decision) {
        None | Some(Decision::Allow) => "ok",
        Some(Decision::Warn) => "warning",
        Some(Decision::Ask) => "needs approval",
        Some(Decision::Deny) => "refused",
    };
    let head = format!("line {line}: {word}: {}", excerpt(command, 200));
    match &finding.verdicts[..] {
        [only] if only.decision == Decision::Allow => output::line(&format!("{head}  ({})", only.rule_id)),
        verdicts => {
            output::line(&head);
            verdicts.iter().for_each(|verdict| output::verdict("    ", verdict));
        }
    }
    if !finding.unknown.is_empty() {
        output::line(&format!("    not known: {}", finding.unknown.join("; ")));
    }
}
