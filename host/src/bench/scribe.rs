//! The keys that say who did what to which instrument, and writing a record without holding up other work.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{Bench, Instrument};
use crate::config::Config;
use crate::home::Home;
use labgate_ledger::{Ledger, Phase, Receipt};
use labgate_model::Object;

pub static OS_USER: LazyLock<String> = LazyLock::new(whoami::username);

/// Writes records in one initiator's name.
pub struct Scribe {
    ledger: Ledger,
    operator: Option<String>,
    pub initiator: String,
    pub job_id: Option<String>,
}

impl Bench {
    pub fn scribe(&self, initiator: &str) -> Scribe {
        Scribe {
            ledger: self.ledger.clone(),
            operator: self.config.operator.clone(),
            initiator: initiator.into(),
            job_id: None,
        }
    }
}

impl Scribe {
    /// For a command that works whatever state the configuration is in.
    pub fn of_cli(home: &Home, config: Option<&Path>) -> Self {
        let operator = Config::operator_in(config.unwrap_or(&home.config_file()));
        Self { ledger: Ledger::new(home.witness.clone()), operator, initiator: "cli".into(), job_id: None }
    }

    /// The keys of every record. Those of `more` join or replace them.
    pub fn keys(&self, operation: &str, instrument: Option<&Instrument>, more: Value) -> Object {
        let identity = instrument.map(|instrument| instrument.profile().identity.clone());
        let common = json!({
            "initiator": self.initiator,
            "os_user": *OS_USER,
            "node_alias": instrument.map(|instrument| &instrument.alias),
            "server_url": instrument.map(|instrument| instrument.address.to_string()),
            "simulated": identity.as_ref().is_some_and(|identity| identity.is_simulated()),
            "instrument": identity,
            "operation": operation,
            "params": {},
        });
        let treated_as = instrument.and_then(|instrument| instrument.profile().treated_as.clone());
        let optional = [
            ("treated_as", treated_as.as_ref()),
            ("operator", self.operator.as_ref()),
            ("job_id", self.job_id.as_ref()),
            ("endpoint", instrument.map(|it| &it.endpoint)),
        ];
        let optional = optional.into_iter().filter_map(|(key, value)| Some((key.to_owned(), json!(value?))));
        let members = |value| if let Value::Object(members) = value { members } else { Object::new() };
        members(common).into_iter().chain(optional).chain(members(more)).collect()
    }

    pub async fn record(
        &self,
        phase: Phase,
        operation: &str,
        instrument: Option<&Instrument>,
        more: Value,
    ) -> Result<Receipt, String> {
        let keys = self.keys(operation, instrument, more);
        self.write(move |ledger| ledger.append(phase, &keys)).await
    }

    pub async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Ledger) -> Result<T, labgate_ledger::Error> + Send + 'static,
    ) -> Result<T, String> {
        let ledger = self.ledger.clone();
        let written = tokio::task::spawn_blocking(move || write(&ledger)).await;
        written.map_err(|panic| panic.to_string())?.map_err(|error| error.to_string())
    }
}
