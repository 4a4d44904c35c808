//! The channels that jobs are setting. Another's change would make their rows lie, so only a switch-off passes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use labgate_model::{Endpoint, Failure, is_within};

/// By a job's handle.
type All = BTreeMap<String, Vec<(Endpoint, String)>>;

#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<All>>);

/// A job's channels, until this is dropped.
pub struct Claim {
    claims: Claims,
    handle: String,
}

impl Claims {
    pub fn claim(&self, handle: &str, channels: Vec<(Endpoint, String)>) -> Result<Claim, Failure> {
        let mut all = crate::lock(&self.0);
        channels.iter().try_for_each(|(endpoint, channel)| check(&all, Some(handle), endpoint, channel))?;
        all.insert(handle.into(), channels);
        Ok(Claim { claims: self.clone(), handle: handle.into() })
    }

    /// `own` is the job that the change belongs to.
    pub fn check(&self, own: Option<&str>, endpoint: &Endpoint, channel: &str) -> Result<(), Failure> {
        check(&crate::lock(&self.0), own, endpoint, channel)
    }
}

fn check(all: &All, own: Option<&str>, endpoint: &Endpoint, channel: &str) -> Result<(), Failure> {
    for (handle, channels) in all.iter().filter(|(handle, _)| Some(&handle[..]) != own) {
        let overlaps = |claimed: &str| is_within(channel, claimed) || is_within(claimed, channel);
        if let Some((_, claimed)) = channels.iter().find(|(at, claimed)| at == endpoint && overlaps(claimed)) {
            return Err(Failure::new(format!(
                "nothing was sent, as the sweep `{handle}` is setting {claimed}. Wait for it with sweep_status, or end it \
                 with sweep_cancel. Reading and switching off still work"
            )));
        }
    }
    Ok(())
}

impl Drop for Claim {
    fn drop(&mut self) {
        crate::lock(&self.claims.0).remove(&self.handle);
    }
}
