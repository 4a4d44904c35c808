//! The link of an instrument that is not there.

use std::sync::Arc;

use crate::plugin::{AccessGuard, DriverLink};
use labgate_model::{Failure, Object, Profile};

#[derive(Clone)]
pub struct NoLink {
    pub profile: Arc<Profile>,
    pub settings: String,
}

impl NoLink {
    pub fn new(profile: Arc<Profile>, settings: Option<Object>) -> Self {
        Self { profile, settings: serde_json::Value::Object(settings.unwrap_or_default()).to_string() }
    }
}

#[async_trait::async_trait]
impl DriverLink for NoLink {
    fn profile(&self) -> Arc<Profile> {
        self.profile.clone()
    }

    fn settings(&self) -> String {
        self.settings.clone()
    }

    fn connection_id(&self) -> Option<u64> {
        None
    }

    fn label(&self, _: String, _: serde_json::Value) {}

    async fn access(&self) -> Result<AccessGuard<'_>, Failure> {
        Err(Failure::new("the driver needs to ask the instrument, and there is no connection"))
    }
}
