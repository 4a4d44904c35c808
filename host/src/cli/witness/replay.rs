//! `labgate witness replay`.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::list::query;
use crate::bench::Bench;
use crate::cli::global::{Exit, Global};
use crate::cli::output;
use crate::evidence::{Damaged, Filter, RecordView};
use crate::offline::replay::{self, Candidate, Comparison};
use labgate_ledger::Ledger;
use labgate_model::event::KEY;
use labgate_model::text::excerpt;
use labgate_model::{Decision, Verdict};

#[derive(Args)]
#[command(mut_arg("rule", |filter| filter.long("rule-id")))]
pub struct Replay {
    /// A rule to try, beside the others or in place of the one with its name
    #[arg(long = "rule", value_name = "FILE.wasm")]
    candidate: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Default, Serialize)]
struct Tally {
    /// Trips are counted among them.
    plans: u64,
    reproduced: u64,
    changed: u64,
    /// No change was found, but not every rule could be run.
    undecided: u64,
    findings: Vec<Value>,
    #[serde(skip_serializing_if = "Damaged::is_none")]
    damaged: Damaged,
}

pub async fn run(global: &Global, ledger: &Ledger, options: Replay) -> Result<(), Exit> {
    let query = query(options.filter)?.with_runs(ledger)?;
    let setup = global.setup().await?;
    let opened = match &options.candidate {
        Some(file) => Candidate::open(&setup, file).await.map(|(bench, it)| (bench, Some(it))),
        None => async { Ok((Bench::open(&setup, setup.load()?).await?, None)) }.await,
    };
    let (bench, candidate) = opened.map_err(Exit::Usage)?;
    let mut replay = replay::Replay::new(&bench, candidate).await.map_err(Exit::Usage)?;
    let mut tally = Tally::default();
    for found in ledger.search_forwards(&query)? {
        let Some(found) = tally.damaged.unless(found).filter(|it| replay::Replay::is_plan(&it.record)) else {
            continue;
        };
        let judged = replay.judge(&found.record).await;
        tally.plans += 1;
        match &judged {
            Ok(comparison) if comparison.is_change() => tally.changed += 1,
            Ok(comparison) if comparison.not_recorded.is_empty() => {
                tally.reproduced += 1;
                continue;
            }
            _ => tally.undecided += 1,
        }
        let view = RecordView::new(&found.record);
        if global.json {
            tally.findings.push(finding(&view, &judged));
        } else {
            print(&view, &judged);
        }
    }
    let Tally { plans, reproduced, changed, undecided, .. } = tally;
    if global.json {
        output::json(&tally)?;
    } else {
        output::line(&format!(
            "Plans: {plans}. As recorded: {reproduced}. Changed: {changed}. Undecided: {undecided}."
        ));
    }
    tally.damaged.into_result()?;
    if reproduced == plans { Ok(()) } else { Err(Exit::Reported) }
}

fn finding(view: &RecordView, judged: &Result<Comparison, String>) -> Value {
    let mut finding = judged.as_ref().map_or_else(|why| json!({"not_replayed": why}), |comparison| json!(comparison));
    for key in [KEY.seq, KEY.sha256, KEY.time, KEY.phase, KEY.alias, KEY.operation] {
        finding[key] = view.stored(key).clone();
    }
    finding[KEY.steps] = json!(view.steps());
    finding
}

fn print(view: &RecordView, judged: &Result<Comparison, String>) {
    let alias = excerpt(view.alias(), 64);
    let steps = excerpt(&view.steps().join("; "), 200);
    output::line(&format!("{} UTC  {}  {alias}  {steps}", view.shown_time(), view.short_hash()));
    let comparison = match judged {
        Ok(comparison) => comparison,
        Err(why) => return output::line(&format!("    cannot be replayed: {why}")),
    };
    if comparison.was != comparison.now {
        output::line(&format!("    the plan: {} -> {}", word(comparison.was), word(comparison.now)));
    }
    for change in &comparison.verdicts {
        let decision = |verdict: &Option<Verdict>| word(verdict.as_ref().map_or(Decision::Allow, |it| it.decision));
        let why = match (&change.was, &change.now) {
            (_, Some(now)) => format!("{}: {}", now.rule_id, now.reason),
            (was, None) => format!("it had said: {}", was.as_ref().map_or("", |was| &was.reason)),
        };
        output::line(&format!("    {}: {} -> {} ({why})", change.rule, decision(&change.was), decision(&change.now)));
    }
    for change in &comparison.deadlines {
        let [was, now] = [change.was_s, change.now_s].map(|it| it.map_or("none".into(), |it| format!("{it:.3} s")));
        output::line(&format!("    {}: the deadline of {}: {was} -> {now}", change.rule, change.channel));
    }
    for need in &comparison.not_recorded {
        output::line(&format!("    {}: undecided, as {}", need.rule, need.reason));
        if let Some(said) = &need.if_unknown {
            output::line(&format!("        with that value unknown: {} ({})", word(said.decision), said.reason));
        }
    }
}

fn word(decision: Decision) -> String {
    format!("{decision:?}").to_lowercase()
}
