//! Concluding a job whose service was killed, or could not record its end. It is never taken up again.

use std::sync::Arc;

use labgate_ledger::{Mark, Phase};
use labgate_model::event::Event;
use labgate_model::{Endpoint, Object};
use serde_json::json;
use tokio::task::block_in_place;

use super::aftercare::Aftercare;
use super::job::Kind;
use super::journal::{Journal, Note};
use super::rows::{Findings, Log, Table};
use super::{archive, engine};
use crate::artifacts::Batch;
use crate::instruments::Instrument;
use crate::records::{RecordWriter, Records};
use crate::safety::Targets;
use crate::supervisor::Context;

/// The `begun` records that have no `ended`. A damaged one is left for `witness verify` to report.
pub fn unended(records: &Records) -> Vec<(Mark, Event)> {
    let marks = records.state(|past| past.unended().collect::<Vec<_>>()).unwrap_or_default();
    marks.into_iter().filter_map(|at| Some((at, records.event_at(at).ok()??))).collect()
}

/// Gives what is still to be made safe. The demo's simulators have died with their service.
pub async fn end_if_killed(context: &Context, at: Mark, begun: Event, is_demo: bool) -> Option<Aftercare> {
    let records = &context.lab.records;
    let bench = context.bench();
    let handle = begun.handle.clone().unwrap_or_default();
    let journal = Journal::take_over(&records.ledger, &handle)?;
    if !records.state(|past| past.unended().any(|open| open == at)).unwrap_or(true) {
        return None;
    }
    let kind = if begun.operation == Kind::Sweep.word() { Kind::Sweep } else { Kind::Procedure };
    let mut log = Log { findings: (kind == Kind::Procedure).then(Findings::default), ..Log::default() };
    let mut changed = Vec::new();
    let mut ended = None;
    for note in journal.notes().collect::<Vec<_>>() {
        match note {
            Note::Begun { home, .. } if home != bench.home().root && home.is_dir() && !is_own(context) => {
                journal.leave();
                return None;
            }
            Note::Begun { .. } | Note::Check(_) if ended.is_some() => {}
            Note::Begun { endpoints, csv, chart, .. } => {
                changed = endpoints;
                let csv = bench.home().locate_artifact(&csv.to_string_lossy());
                log.table = Table::cut_off(csv, chart);
            }
            Note::Check(check) => log.findings.iter_mut().for_each(|it| it.add_check(check.clone())),
            Note::Ended(event) => ended = Some(*event),
        }
    }
    let writer = RecordWriter { job_id: begun.job_id.clone(), ..context.writer() };
    let mut aftercare = Aftercare::new(writer.clone(), context.keyring.clone(), bench.clone(), kind.word());
    let ended = match ended {
        Some(ended) => ended,
        None => {
            let instruments = if is_demo { Vec::new() } else { instruments_at(context, &changed).await };
            let made_safe = aftercare.make_safe(instruments).await;
            let ended = block_in_place(|| ending(context, &begun, kind, log, json!(made_safe)));
            engine::announce(&context.lab, &ended);
            block_in_place(|| archive::keep(bench.home(), &begun, &ended));
            ended
        }
    };
    let approvals = &context.lab.approvals;
    let questions = approvals.questions().unwrap_or_default().into_iter();
    questions
        .filter(|it| it.prompt.as_ref().is_some_and(|it| it.handle == handle))
        .for_each(|it| approvals.forget(&it));
    if let Err(error) = writer.record(Phase::Ended, ended.clone()).await {
        tracing::warn!("the end of {handle} cannot be recorded: {error}");
        journal.leave_with(ended);
    }
    Some(aftercare)
}

/// A ledger that is kept apart may be another home's too, and only that one knows its instruments.
fn is_own(context: &Context) -> bool {
    let bench = context.bench();
    bench.home().witness.starts_with(&bench.home().root)
}

async fn instruments_at(context: &Context, endpoints: &[Endpoint]) -> Vec<Arc<Instrument>> {
    let bench = context.bench();
    let mut targets = Targets { instruments: bench.instruments.values().cloned().collect(), ..Targets::default() };
    targets.add_unconfigured(&bench, None).await;
    targets.instruments.into_iter().filter(|instrument| endpoints.contains(&instrument.endpoint)).collect()
}

fn ending(context: &Context, begun: &Event, kind: Kind, mut log: Log, made_safe: serde_json::Value) -> Event {
    let state = if kind == Kind::Sweep { "interrupted" } else { "failed" };
    let mut result: Object = begun.result.clone().unwrap_or_default();
    result.retain(|key, _| key == "name" || key == "file");
    let name = result.get("name").and_then(|name| name.as_str()).or(begun.job_id.as_deref()).unwrap_or_default();
    let title = format!("{name} ({state})");
    log.reread();
    result.extend(log.so_far());
    result.insert("state".into(), state.into());
    result.insert("handle".into(), json!(begun.handle));
    result.insert("job_id".into(), json!(begun.job_id));
    result.insert("made_safe".into(), made_safe);
    let kept = log.close(&title, &Batch::new(context.bench().home().artifacts.clone()), kind.word());
    let error = format!("labgate ended before the {} did, which is not taken up again", kind.word());
    let ended = engine::ending(begun, result, kept.result, Some(&error));
    Event { initiator: "labgate".into(), artifacts: Some(kept.files), ..ended }
}
