//! Whole experiments in one call. A sweep runs as a job of its own, so that it can outlive the call that began it.

mod conclusion;
mod order;
mod outputs;
mod reading;
mod recovery;
mod run;
mod table;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use order::Order;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Bench, Call, Instrument, Progress, Reply, Tool, retry};
use crate::plugin::manifest::ToolKind::{Change, Read};
use labgate_model::text::{excerpt, hint};
use labgate_model::{Failure, Object, Verdict};

const MAX_RUNNING: usize = 4;
const MAX_KEPT: usize = 20;
const MAX_WARNINGS: usize = 5;
/// Clients give up on a call after 30 s or more.
const DEFAULT_WAIT_S: f64 = 25.0;

pub fn tools() -> Vec<Tool> {
    let sweep_text = "Step one or two arguments of changing tools through lists of values, and call measuring tools at \
        each point; with no axis, log readings over time. Every point is checked before the first is sent. Gives a \
        summary, a CSV and a plot or, if it takes long, a handle for sweep_status. Switch outputs on before; they stay \
        as the last point left them. If it ends early, what it changed goes to its safe state. At most 1,000 points and \
        24 hours.";
    vec![
        Tool::host("sweep", Change, sweep_text, sweep),
        Tool::host("sweep_status", Read, "Wait for a sweep, and give its progress or its result.", status),
        Tool::host("sweep_cancel", Read, "End a sweep, make safe what it changed, and give its rows.", cancel)
            .drastic(),
    ]
}

/// The sweeps of this process, oldest first.
#[derive(Default)]
pub struct Jobs(Mutex<Vec<Arc<Job>>>);

struct Job {
    handle: String,
    job_id: String,
    /// The `request_id`, and the arguments that it is bound to.
    request: Option<(String, Object)>,
    points: usize,
    began: jiff::Timestamp,
    cancel: CancellationToken,
    /// The instruments that it has used, each with whether it was under a stop already then.
    instruments: Mutex<Vec<(Arc<Instrument>, bool)>>,
    /// The first of each `rule_id`.
    warnings: Mutex<Vec<Verdict>>,
    progress: watch::Sender<Progress>,
    rows: watch::Sender<usize>,
    result: watch::Sender<Option<Result<Reply, Failure>>>,
}

impl Job {
    fn watch(&self, bench: &Bench, instrument: &Arc<Instrument>) {
        let mut instruments = crate::lock(&self.instruments);
        if !instruments.iter().any(|(known, _)| Arc::ptr_eq(known, instrument)) {
            instruments.push((instrument.clone(), bench.latch.check(&instrument.endpoint).is_err()));
        }
    }

    fn warn(&self, verdict: &Verdict) {
        let mut warnings = crate::lock(&self.warnings);
        if warnings.len() < MAX_WARNINGS && warnings.iter().all(|known| known.rule_id != verdict.rule_id) {
            warnings.push(verdict.clone());
        }
    }

    /// A log that was begun during a stop is not ended by it.
    fn is_stopped(&self, bench: &Bench) -> bool {
        crate::lock(&self.instruments).iter().any(|(it, was)| !was && bench.latch.check(&it.endpoint).is_err())
    }

    /// The alias of an instrument that is no longer as the sweep takes it to be.
    fn went_safe(&self, bench: &Bench) -> Option<String> {
        let instruments = crate::lock(&self.instruments).clone();
        let last = |it: &Instrument| bench.remember(|past| past.history(&it.endpoint)?.last_made_safe).ok()?;
        instruments.iter().find(|(it, _)| last(it) >= Some(self.began)).map(|(it, _)| it.alias.clone())
    }

    fn is_simulated(&self) -> bool {
        crate::lock(&self.instruments).iter().any(|(instrument, _)| instrument.profile().identity.is_simulated())
    }

    fn describe(&self, state: &str) -> Object {
        let keys = [
            ("state", json!(state)),
            ("handle", json!(self.handle)),
            ("job_id", json!(self.job_id)),
            ("points", json!(self.points)),
            ("rows", json!(*self.rows.borrow())),
            ("verdicts", json!(*crate::lock(&self.warnings))),
        ];
        keys.into_iter().map(|(key, value)| (key.into(), value)).collect()
    }

    /// Its result or, if that takes longer than `wait_s`, how far it has come.
    async fn attend(&self, call: &Call, wait_s: Option<f64>) -> Result<Reply, Failure> {
        let patience = Duration::from_secs_f64(wait_s.unwrap_or(DEFAULT_WAIT_S));
        let patience = tokio::time::sleep(if call.caller.stays { Duration::MAX } else { patience });
        let (mut result, mut progress) = (self.result.subscribe(), self.progress.subscribe());
        tokio::pin!(patience);
        loop {
            if let Some(result) = result.borrow_and_update().clone() {
                return result;
            }
            tokio::select! {
                _ = result.changed() => {}
                _ = progress.changed() => call.caller.report(progress.borrow_and_update().clone()),
                () = &mut patience => {
                    let message = self.progress.borrow().message.clone();
                    return Ok(Reply::new(self.describe("running")).with("progress", message));
                }
            }
        }
    }
}

async fn sweep(call: Arc<Call>, order: Order) -> Result<Reply, Failure> {
    order.check(&call.bench)?;
    let wait_s = order.wait_s;
    let job = match start(&call, order)? {
        Ok(job) => job,
        Err(first) => return Ok(first),
    };
    crate::lock(&call.facts).is_delegated = true;
    if let Some(result) = call.caller.cancel.run_until_cancelled(job.attend(&call, wait_s)).await {
        return result;
    }
    // Whoever cancels this call has no handle with which to end the sweep later.
    job.cancel.cancel();
    job.attend(&call, None).await
}

/// The job for this call, or the result of an earlier one with its `request_id`.
fn start(call: &Arc<Call>, order: Order) -> Result<Result<Arc<Job>, Reply>, Failure> {
    let request =
        call.text("request_id").filter(|_| !call.flag("dry_run")).map(|id| (id.into(), call.arguments.clone()));
    let mut jobs = crate::lock(&call.bench.sweeps.0);
    let is_running = |job: &&Arc<Job>| job.result.borrow().is_none();
    if let Some(same) = jobs.iter().filter(is_running).find(|job| request.is_some() && job.request == request) {
        return Ok(Ok(same.clone()));
    } else if let Some(first) = retry::recorded_result(call)? {
        return Ok(Err(first));
    } else if jobs.iter().filter(is_running).count() >= MAX_RUNNING {
        return Err(Failure::new(format!("{MAX_RUNNING} sweeps are running; wait for one, or cancel it")));
    } else if let Some(oldest) = jobs.iter().position(|job| !is_running(&job)).filter(|_| jobs.len() >= MAX_KEPT) {
        jobs.remove(oldest);
    }
    let handle = format!("sweep-{:08x}", getrandom::u32().map_err(|error| Failure::new(error.to_string()))?);
    let job = Arc::new(Job {
        job_id: call.text("job_id").unwrap_or(&handle).into(),
        handle,
        request,
        points: order.points(),
        began: jiff::Timestamp::now(),
        cancel: CancellationToken::new(),
        instruments: Mutex::default(),
        warnings: Mutex::default(),
        progress: watch::Sender::default(),
        rows: watch::Sender::default(),
        result: watch::Sender::default(),
    });
    jobs.push(job.clone());
    let run = run::Run::new(call.clone(), job.clone(), order);
    let finished = job.clone();
    call.bench.calls.spawn(async move {
        let result = tokio::spawn(conclusion::conduct(run)).await;
        let result = result.unwrap_or_else(|panic| Err(Failure::new(format!("labgate has a bug: {panic}"))));
        finished.result.send_replace(Some(result));
    });
    Ok(Ok(job))
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// As `sweep` returned it.
    handle: String,
    /// Seconds to wait for the end; 25 by default.
    #[schemars(range(min = 0, max = 3600))]
    wait_s: Option<f64>,
}

fn find(call: &Call, handle: &str) -> Result<Arc<Job>, Failure> {
    let jobs = crate::lock(&call.bench.sweeps.0);
    jobs.iter().find(|job| job.handle == handle).cloned().ok_or_else(|| {
        let (hint, handle) = (hint(handle, jobs.iter().map(|job| &job.handle)), excerpt(handle, 40));
        Failure::new(format!("this server has no sweep `{handle}`; {hint}. Earlier ones are in the ledger, by job_id"))
    })
}

async fn status(call: Arc<Call>, Which { handle, wait_s }: Which) -> Result<Reply, Failure> {
    call.unless_cancelled(find(&call, &handle)?.attend(&call, wait_s)).await
}

async fn cancel(call: Arc<Call>, Which { handle, wait_s }: Which) -> Result<Reply, Failure> {
    let job = find(&call, &handle)?;
    job.cancel.cancel();
    match job.attend(&call, wait_s).await {
        // It has done as it was asked.
        Err(failure) if failure.detail.get("state").is_some_and(|state| state == "cancelled") => {
            Ok(Reply::new(failure.detail))
        }
        result => result,
    }
}
