//! Log-ins. Each client has its own, and only going safe may use another's.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use labgate_model::{Endpoint, Failure};

use crate::config::InstrumentConfig;
use crate::link::Credentials;

/// An environment, which may be another process's.
#[async_trait::async_trait]
pub trait Variables: Send + Sync {
    async fn get(&self, name: &str) -> Option<String>;
}

struct OwnVariables;

#[async_trait::async_trait]
impl Variables for OwnVariables {
    async fn get(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }
}

#[derive(Clone, Default)]
struct Keys {
    /// What the agent gave last, which may be wrong.
    given: Option<Credentials>,
    /// What it had given when it last made a change.
    proven: Option<Credentials>,
    /// The connection that these led to.
    connection: Option<u64>,
}

pub struct Keyring {
    variables: Arc<dyn Variables>,
    keys: Mutex<BTreeMap<Endpoint, Keys>>,
}

impl Keyring {
    pub fn new(variables: Arc<dyn Variables>) -> Arc<Self> {
        Arc::new(Self { variables, keys: Mutex::default() })
    }

    pub fn of_this_process() -> Arc<Self> {
        Self::new(Arc::new(OwnVariables))
    }

    /// Sets the agent's log-in for the next connection, and gives the one before.
    pub fn give(&self, endpoint: &Endpoint, credentials: Option<Credentials>) -> Option<Credentials> {
        self.with(endpoint, |keys| {
            keys.connection = None;
            std::mem::replace(&mut keys.given, credentials)
        })
    }

    pub fn given(&self) -> BTreeMap<Endpoint, Credentials> {
        let keys = crate::lock(&self.keys);
        keys.iter().filter_map(|(endpoint, keys)| Some((endpoint.clone(), keys.given.clone()?))).collect()
    }

    /// What the agent has given, in the order to try.
    pub(super) fn agents(&self, endpoint: &Endpoint) -> Vec<Credentials> {
        let keys = crate::lock(&self.keys).get(endpoint).cloned().unwrap_or_default();
        keys.given.into_iter().chain(keys.proven).collect()
    }

    pub(super) async fn operators(&self, config: &InstrumentConfig) -> Result<Credentials, Failure> {
        if let (Some(certificate), Some(key)) = (config.user_certificate.clone(), config.user_key.clone()) {
            return Ok(Credentials::Certificate { certificate, key });
        }
        let Some(user) = config.user.clone() else { return Ok(Credentials::Anonymous) };
        let name = config.password_env.as_ref().ok_or_else(|| {
            Failure::new(format!(
                "the password of `{user}` is not known; give it when connecting, or set `password_env`"
            ))
        })?;
        // The name is not quoted, as it may be the password itself.
        let password = self.variables.get(name).await.ok_or_else(|| {
            Failure::new("the variable that `password_env` names is not set; that key takes a name, not the password")
        })?;
        Ok(Credentials::Password { user, password })
    }

    pub(super) fn prove(&self, endpoint: &Endpoint, credentials: &Credentials) {
        self.with(endpoint, |keys| {
            keys.proven = keys.given.clone().filter(|it| it == credentials).or(keys.proven.take())
        });
    }

    pub(super) fn connection(&self, endpoint: &Endpoint) -> Option<u64> {
        crate::lock(&self.keys).get(endpoint)?.connection
    }

    pub(super) fn note_connection(&self, endpoint: &Endpoint, id: u64) {
        self.with(endpoint, |keys| keys.connection = Some(id));
    }

    fn with<T>(&self, endpoint: &Endpoint, change: impl FnOnce(&mut Keys) -> T) -> T {
        change(crate::lock(&self.keys).entry(endpoint.clone()).or_default())
    }
}
