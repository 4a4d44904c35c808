//! The link of an instrument that is not there.

use std::sync::Arc;

use crate::plugin::DriverLink;
use labgate_model::opcua::{DataValue, EventLog, History, Reference, Sink};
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

fn unanswered<T>() -> Result<T, Failure> {
    Err(Failure::new("the driver needs to ask the instrument, and there is no connection"))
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

    async fn scpi_query(&self, _: &str) -> Result<String, Failure> {
        unanswered()
    }

    async fn scpi_block(&self, _: &str) -> Result<Vec<u8>, Failure> {
        unanswered()
    }

    async fn scpi_readout(&self, _: &str) -> Result<(), Failure> {
        unanswered()
    }

    async fn opcua_namespaces(&self) -> Result<Vec<String>, Failure> {
        unanswered()
    }

    async fn opcua_browse(&self, _: &[String], _: &str, _: bool) -> Result<Vec<Vec<Reference>>, Failure> {
        unanswered()
    }

    async fn opcua_read(&self, _: &[(String, u32)]) -> Result<Vec<DataValue>, Failure> {
        unanswered()
    }

    async fn opcua_history(&self, _: &str, _: &str, _: &str) -> Result<History, Failure> {
        unanswered()
    }

    async fn opcua_read_file(&self, _: &str, _: Sink<'_>) -> Result<u64, Failure> {
        unanswered()
    }

    async fn opcua_events(&self) -> Result<EventLog, Failure> {
        unanswered()
    }
}
