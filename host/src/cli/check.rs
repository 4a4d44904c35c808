//! `labgate check`: verdicts for SCPI text, with no connection.

use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::global::{Exit, Global};
use super::output;
use crate::bench::Bench;
use crate::offline::{Finding, Models, Offline, script, word_value};
use labgate_model::text::{excerpt, hint};
use labgate_model::{Decision, Failure, Value};

const USAGE: &str = "labgate check [OPTIONS] (--instrument ALIAS | --model MODEL) ('COMMAND' | --file FILE)";

#[derive(Args)]
#[command(override_usage = USAGE)]
#[command(after_help = examples![
    "labgate check --model PLZ405W 'CONDuctance 100'",
    "labgate check --instrument psu --file ramp.scpi --assume CH1.output=off",
    "labgate check --demo --instrument psu ':SOURce1:VOLTage 5'",
])]
pub struct Check {
    /// A configured instrument, with its limits
    #[arg(long, value_name = "ALIAS")]
    instrument: Option<String>,
    /// Any model that a driver knows
    #[arg(long, conflicts_with = "instrument")]
    model: Option<String>,
    /// SCPI text, in quotes
    command: Vec<String>,
    /// A script of up to 1 MiB, with one message to a line
    #[arg(long)]
    file: Option<PathBuf>,
    /// What the instrument holds at the start; may be repeated
    #[arg(long, value_name = "CHANNEL.QUANTITY=VALUE", value_parser = assumption)]
    assume: Vec<(String, String, Value)>,
    /// With the instruments and rules of `labgate serve --demo`
    #[arg(long)]
    demo: bool,
}

impl Check {
    /// Clap would name only the first stray word, and would take a file's name for a command.
    fn text(&self) -> anyhow::Result<String> {
        let is_file_name = |word: &str| {
            let ending = Path::new(word).extension().unwrap_or_default().as_encoded_bytes();
            !word.contains(char::is_whitespace) && !ending.is_empty() && ending.iter().all(u8::is_ascii_alphabetic)
        };
        let mistake = match (&self.command[..], &self.file) {
            _ if self.instrument.is_none() && self.model.is_none() => {
                "name the instrument with --instrument or --model"
            }
            ([], Some(file)) => return script::read(file),
            ([word], None) if is_file_name(word) => "put --file before the name of a script",
            ([command], None) => return Ok(command.clone()),
            _ => "give one command in quotes, or a script with --file",
        };
        bail!("{mistake}\nUsage: {USAGE}\nExample: labgate check --instrument psu --file ramp.scpi")
    }
}

fn assumption(text: &str) -> Result<(String, String, Value), &'static str> {
    let parts = text.split_once('=').and_then(|(name, value)| Some((name.rsplit_once('.')?, value.trim())));
    let ((channel, quantity), value) = parts.ok_or("write it as in CH1.voltage=3.3, CH1.output=off or CH1.mode=CR")?;
    let value = value.parse().ok().filter(|it: &f64| it.is_finite()).map_or_else(|| word_value(value), Value::Number);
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
    let text = check.text().map_err(Exit::Usage)?;
    let (numbers, messages): (Vec<usize>, Vec<&str>) =
        script::messages(&text).map_err(Exit::Usage)?.into_iter().unzip();
    if messages.is_empty() {
        return Err(Exit::Usage(anyhow!("there is no command to check")));
    }
    let global = &global.on_demo_if(check.demo);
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
    let model = if profile.identity.model.is_empty() { profile.model() } else { &profile.identity.model };
    if global.json {
        output::json(&json!({
            "ok": refused == 0,
            "instrument": check.instrument,
            "model": model,
            "treated_as": profile.treated_as,
            "driver": profile.driver,
            "lines": lines,
            "note": note,
        }))?;
    } else {
        lines.iter().for_each(print);
        output::line(&format!("{model}: {refused} of {} would be refused", lines.len()));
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
