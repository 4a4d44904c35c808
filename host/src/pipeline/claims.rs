//! What jobs are setting. Another's change would make their rows lie, so only a switch-off passes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use labgate_model::{Endpoint, Failure, is_within};
use tokio_util::sync::CancellationToken;

/// Ends a job at once, with no further step.
#[derive(Clone)]
pub struct Halt {
    pub token: CancellationToken,
    why: Arc<OnceLock<String>>,
}

impl Halt {
    pub fn new(token: CancellationToken) -> Self {
        Self { token, why: Arc::default() }
    }

    pub fn call(&self, why: String) {
        let _ = self.why.set(why);
        self.token.cancel();
    }

    pub fn why(&self) -> Option<&str> {
        self.why.get().map(String::as_str)
    }
}

pub struct Claimant {
    /// `sweep` or `procedure`.
    pub tool: &'static str,
    /// Its handle, with any name that it has.
    pub title: String,
    /// With `""` for a whole instrument.
    pub channels: Vec<(Endpoint, String)>,
    /// For one that another's switch-off ends.
    pub halt: Option<Halt>,
}

/// By a job's handle.
type All = BTreeMap<String, Claimant>;

#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<All>>);

/// A job's channels, until this is dropped.
pub struct Claim {
    claims: Claims,
    handle: String,
}

impl Claims {
    pub fn claim(&self, handle: &str, claimant: Claimant) -> Result<Claim, Failure> {
        let mut all = crate::lock(&self.0);
        claimant.channels.iter().try_for_each(|(endpoint, channel)| check(&all, Some(handle), endpoint, channel))?;
        all.insert(handle.into(), claimant);
        Ok(Claim { claims: self.clone(), handle: handle.into() })
    }

    /// `own` is the job that the change belongs to.
    pub fn check(&self, own: Option<&str>, endpoint: &Endpoint, channel: &str) -> Result<(), Failure> {
        check(&crate::lock(&self.0), own, endpoint, channel)
    }

    /// To be called while the instrument is held, so that no step of the job can undo the switch-off.
    pub fn note_switch_off(&self, own: Option<&str>, endpoint: &Endpoint, channel: &str, why: impl Fn() -> String) {
        let all = crate::lock(&self.0);
        others(&all, own, endpoint, channel).filter_map(|(job, _)| job.halt.as_ref()).for_each(|it| it.call(why()));
    }
}

/// The other jobs that have this channel, each with its own name for that.
fn others<'a>(
    all: &'a All,
    own: Option<&'a str>,
    endpoint: &'a Endpoint,
    channel: &'a str,
) -> impl Iterator<Item = (&'a Claimant, &'a str)> {
    let overlaps = move |claimed: &str| is_within(channel, claimed) || is_within(claimed, channel);
    all.iter().filter(move |(handle, _)| Some(&handle[..]) != own).filter_map(move |(_, job)| {
        let (_, claimed) = job.channels.iter().find(|(at, claimed)| at == endpoint && overlaps(claimed))?;
        Some((job, &claimed[..]))
    })
}

fn check(all: &All, own: Option<&str>, endpoint: &Endpoint, channel: &str) -> Result<(), Failure> {
    let Some((Claimant { tool, title, .. }, claimed)) = others(all, own, endpoint, channel).next() else {
        return Ok(());
    };
    let what = if claimed.is_empty() { "this instrument" } else { claimed };
    Err(Failure::new(format!(
        "nothing was sent, as the {tool} {title} is setting {what}. Wait for it with {tool}_status, or end it with \
         {tool}_cancel. Reading still works, and so does switching off, which ends it"
    )))
}

impl Drop for Claim {
    fn drop(&mut self) {
        crate::lock(&self.claims.0).remove(&self.handle);
    }
}
