//! A sweep from its first check to its last record: what it leaves on the bench, on disk and in the ledger.

use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::journal::Journal;
use super::run::{self, Run};
use crate::artifacts::Batch;
use crate::pipeline::Reply;
use crate::plot;
use crate::records::{News, Topic};
use crate::safety::{Shutdown, Wiring};
use labgate_ledger::Phase;
use labgate_model::FailureKind;
use labgate_model::event::Event;
use labgate_model::{Failure, Object};

struct Begun {
    /// Of the `begun` record.
    hash: String,
    journal: Journal,
}

pub async fn conduct(mut run: Run) -> Result<Reply, Failure> {
    let call = run.call.clone();
    let job = run.job.clone();
    let _stops = AbortOnDropHandle::new(tokio::spawn(run::heed_stops(call.lab().clone(), job.clone())));
    let begun = async {
        run.rehearse().await?;
        if call.flag("dry_run") {
            return Ok(None);
        }
        run.claim()?;
        run.try_reads().await?;
        run.survey().await?;
        begin(&run).await.map(Some)
    };
    match begun.await {
        Ok(Some(begun)) => {
            let measured = run.measure(&begun.journal).await;
            conclude(run, begun, measured.err()).await
        }
        Ok(None) => {
            let verdicts = crate::lock(&job.warnings).clone();
            Reply::of(json!({"dry_run": true, "ok": true, "points": job.points, "verdicts": verdicts}))
        }
        Err(failure) => {
            Err(call.record_refusal(failure.about("the sweep did not start").of_kind(FailureKind::Other)).await)
        }
    }
}

async fn begin(Run { call, job, .. }: &Run) -> Result<Begun, Failure> {
    let journal = Journal::begin(&call.lab().records.ledger, &job.handle);
    let journal = journal.map_err(|error| Failure::new(format!("the ledger cannot be written: {error}")))?;
    let event = Event {
        handle: Some(job.handle.clone()),
        job_id: Some(job.job_id.clone()),
        simulated: job.is_simulated(),
        ..call.event()
    };
    Ok(Begun { hash: call.record_begun(event).await?, journal })
}

async fn conclude(run: Run, Begun { hash: begun, journal }: Begun, fault: Option<Failure>) -> Result<Reply, Failure> {
    let Run { call, job, order, table, mut changed, unsettled, outages, claim, .. } = run;
    let state = match &fault {
        None => "completed",
        Some(_) if job.is_stopped(call.lab()) => "stopped",
        Some(_) if job.cancel.is_cancelled() => "cancelled",
        Some(_) => "failed",
    };
    let mut result = job.describe(state);
    if fault.is_some() {
        changed.retain(|instrument| !instrument.config.exempt_from_stop);
        let mut writer = call.writer();
        writer.job_id = Some(job.job_id.clone());
        let shutdown = Shutdown::new(&writer, &call.client.keyring, "sweep", Wiring::of(call.bench()));
        let made_safe = shutdown.of_instruments(&changed).await;
        result.insert("made_safe".into(), made_safe.iter().map(|entry| json!(entry.summary())).collect());
    }
    drop(claim);
    let text = format!("The sweep {} has ended as {state}, with {} rows.", job.handle, table.rows());
    call.lab().records.announce(News::new(Topic::JobEnded, None, text));
    result.extend(table.summary());
    result.insert("witness_hash".into(), begun.clone().into());
    result.extend(order.settle.as_ref().map(|_| ("rows_not_settled".into(), unsettled.into())));
    result.extend((!outages.is_empty()).then(|| ("went_off".into(), json!(outages))));
    let mut images = Vec::new();
    if table.rows() > 0 {
        keep(&call.artifacts, &mut result, "csv", table.csv());
        let (title, panels) = (format!("{} ({state})", job.job_id), table.panels(order.axes.len()));
        if !panels.is_empty() {
            let drawn = tokio::task::block_in_place(|| plot::render(&title, &panels));
            images.extend(drawn.as_ref().ok().cloned());
            keep(&call.artifacts, &mut result, "png", drawn);
        }
    }
    let fault = fault.map(|fault| match state {
        "stopped" => Failure::new(match job.trip(call.lab()) {
            Some(cause) => format!("a trip ended the sweep: {cause}"),
            None => "an emergency stop ended the sweep".into(),
        }),
        _ => fault.about("the sweep ended early"),
    });
    let ended = Event {
        begun_sha256: Some(begun),
        job_id: Some(job.job_id.clone()),
        simulated: job.is_simulated(),
        result: Some(result.clone()),
        error: fault.as_ref().map(|fault| fault.message.clone()),
        artifacts: Some(call.artifacts.take_saved()),
        ..call.event()
    };
    if let Err(why) = call.record(Phase::Ended, ended).await {
        result.insert("witness_error".into(), why.into());
        journal.leave();
    }
    match fault {
        None => Ok(Reply { json: result, images }),
        Some(Failure { message, detail, .. }) => {
            result.extend(detail.into_iter().filter(|(key, _)| key == "verdicts"));
            let kind = if state == "cancelled" { FailureKind::Cancelled } else { FailureKind::Other };
            Err(Failure { message, detail: result, kind })
        }
    }
}

/// Saves a file and names it in the result, or says there why it is missing.
pub fn keep(artifacts: &Batch, result: &mut Object, extension: &str, content: anyhow::Result<Vec<u8>>) {
    let content = content.map_err(|error| error.to_string());
    let saved = content.and_then(|content| artifacts.save("sweeps", &format!("sweep.{extension}"), &content));
    let key = if extension == "png" { "plot" } else { extension };
    match saved {
        Ok(saved) => result.insert(key.into(), json!(saved)),
        Err(why) => result.insert(format!("{key}_error"), why.into()),
    };
}
