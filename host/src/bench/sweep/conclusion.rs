//! A sweep from its first check to its last record: what it leaves on the bench, on disk and in the ledger.

use serde_json::json;

use super::run::{self, Run};
use crate::artifacts::Batch;
use crate::bench::shutdown::{Entry, Shutdown};
use crate::bench::underway::Underway;
use crate::bench::{Reply, retry};
use crate::plot;
use labgate_ledger::Phase;
use labgate_model::{Failure, Object};

struct Begun {
    /// Of the `begun` record.
    hash: String,
    underway: Underway,
}

pub async fn conduct(mut run: Run) -> Result<Reply, Failure> {
    let (call, job) = (run.call.clone(), run.job.clone());
    let stages = async {
        let begun = async {
            run.rehearse().await?;
            if call.flag("dry_run") {
                return Ok(None);
            }
            run.try_reads().await?;
            run.survey().await?;
            begin(&run).await.map(Some)
        };
        match begun.await {
            Ok(Some(begun)) => {
                let measured = run.measure(&begun.underway).await;
                Ok((begun, measured))
            }
            Ok(None) => {
                let checked = json!({"dry_run": true, "ok": true, "points": job.points});
                Err(Reply::of(checked).map(|reply| reply.with("verdicts", &*crate::lock(&job.warnings))))
            }
            Err(failure) => Err(Err(call.witness_refusal(failure.about("the sweep did not start")).await)),
        }
    };
    let (begun, measured) = tokio::select! {
        stages = stages => match stages {
            Ok(ran) => ran,
            Err(early) => return early,
        },
        never = run::heed_stops(&call, &job) => match never {},
    };
    conclude(run, begun, measured.err()).await
}

/// Records the sweep itself, and claims its `request_id`.
async fn begin(run: &Run) -> Result<Begun, Failure> {
    let unwritable = |error: &dyn std::fmt::Display| Failure::new(format!("the ledger cannot be written: {error}"));
    let underway = Underway::begin(&run.call.bench.ledger, &run.job.handle).map_err(|error| unwritable(&error))?;
    let keys = json!({"handle": run.job.handle, "job_id": run.job.job_id, "simulated": run.job.is_simulated()});
    let entry = run.call.entry(keys);
    let (bench, request_id) = (run.call.bench.clone(), run.call.text("request_id").map(str::to_owned));
    let scribe = run.call.scribe();
    let written = scribe.write(move |ledger| {
        let mut locked = ledger.lock()?;
        Ok(match request_id {
            Some(id) if bench.recall.with(|past| past.claim(&id).is_some())? => Err(retry::taken(&id)),
            _ => Ok(locked.append(Phase::Begun, &entry)?.sha256),
        })
    });
    let hash = written.await.map_err(|error| unwritable(&error))??;
    Ok(Begun { hash, underway })
}

async fn conclude(run: Run, Begun { hash: begun, underway }: Begun, fault: Option<Failure>) -> Result<Reply, Failure> {
    let Run { call, job, order, table, mut changed, unsettled, outages, .. } = run;
    let state = match &fault {
        None => "completed",
        Some(_) if job.is_stopped(&call.bench) => "stopped",
        Some(_) if job.cancel.is_cancelled() => "cancelled",
        Some(_) => "failed",
    };
    let mut result = job.describe(state);
    if fault.is_some() {
        changed.retain(|instrument| !instrument.config.exempt_from_stop);
        let mut scribe = call.scribe();
        scribe.job_id = Some(job.job_id.clone());
        let made_safe = Shutdown::new(&scribe, "sweep", call.bench.wiring()).of_instruments(&changed).await;
        result.insert("made_safe".into(), made_safe.iter().map(Entry::brief).collect());
    }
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
        "stopped" => Failure::new("an emergency stop ended the sweep"),
        _ => fault.about("the sweep ended early"),
    });
    let keys = json!({
        "begun_sha256": begun,
        "job_id": job.job_id,
        "simulated": job.is_simulated(),
        "result": result,
        "error": fault.as_ref().map(|fault| &fault.message),
        "artifacts": call.artifacts.take_saved(),
    });
    if let Err(why) = call.witness(Phase::Ended, keys).await {
        result.insert("witness_error".into(), why.into());
        underway.leave();
    }
    match fault {
        None => Ok(Reply { json: result, images }),
        Some(Failure { message, detail }) => {
            result.extend(detail.into_iter().filter(|(key, _)| key == "verdicts"));
            Err(Failure { message, detail: result })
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
