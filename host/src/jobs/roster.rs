//! The jobs of the service.

use std::sync::{Arc, Mutex};

use labgate_model::Failure;
use labgate_model::text::{excerpt, hint};
use tokio::sync::watch;

use super::conclusion;
use super::job::Job;
use super::order::Order;
use super::run::Run;
use crate::pipeline::{Call, Reply, recorded_result};

/// For each client.
const MAX_RUNNING: usize = 4;
const MAX_ENDED: usize = 100;

/// Oldest first.
#[derive(Default)]
pub struct Jobs(Mutex<Vec<Arc<Job>>>);

pub enum Started {
    Job(Arc<Job>),
    /// The result of an earlier call with this `request_id`.
    Before(Reply),
}

impl Jobs {
    pub fn start(&self, call: &Arc<Call>, order: Order) -> Result<Started, Failure> {
        let id = call.text("request_id").filter(|_| !call.flag("dry_run"));
        let request = id.map(|id| (id.into(), call.arguments.clone()));
        let owner = Arc::downgrade(&call.client);
        let mut jobs = crate::lock(&self.0);
        let running = || jobs.iter().filter(|job| job.is_running());
        if let Some(same) = running().find(|job| request.is_some() && job.request == request) {
            return Ok(Started::Job(same.clone()));
        } else if let Some(first) = recorded_result(call)? {
            return Ok(Started::Before(first));
        } else if running().filter(|job| job.owner.ptr_eq(&owner)).count() >= MAX_RUNNING {
            return Err(Failure::new(format!("{MAX_RUNNING} sweeps are running; wait for one, or cancel it")));
        } else if jobs.len() - running().count() >= MAX_ENDED
            && let Some(oldest) = jobs.iter().position(|job| !job.is_running())
        {
            jobs.remove(oldest);
        }
        let handle = format!("sweep-{:08x}", getrandom::u32().map_err(|error| Failure::new(error.to_string()))?);
        let job = Arc::new(Job {
            owner,
            initiator: call.caller.initiator.clone(),
            job_id: call.text("job_id").unwrap_or(&handle).into(),
            handle,
            request,
            points: order.points(),
            began: jiff::Timestamp::now(),
            cancel: call.client.gone.child_token(),
            instruments: Mutex::default(),
            warnings: Mutex::default(),
            progress: watch::Sender::default(),
            rows: watch::Sender::default(),
            result: watch::Sender::default(),
        });
        jobs.push(job.clone());
        let run = Run::new(call.clone(), job.clone(), order);
        let finished = job.clone();
        call.client.work.spawn(async move {
            let result = tokio::spawn(conclusion::conduct(run)).await;
            let result = result.unwrap_or_else(|panic| Err(Failure::new(format!("labgate has a bug: {panic}"))));
            finished.result.send_replace(Some(result));
        });
        Ok(Started::Job(job))
    }

    pub fn find(&self, handle: &str) -> Result<Arc<Job>, Failure> {
        let jobs = crate::lock(&self.0);
        jobs.iter().find(|job| job.handle == handle).cloned().ok_or_else(|| {
            let hint = hint(handle, jobs.iter().map(|job| &job.handle));
            let handle = excerpt(handle, 40);
            Failure::new(format!(
                "the service has no sweep `{handle}`; {hint}. Earlier ones are in the ledger, by job_id"
            ))
        })
    }

    pub fn running(&self) -> Vec<Arc<Job>> {
        crate::lock(&self.0).iter().filter(|job| job.is_running()).cloned().collect()
    }
}
