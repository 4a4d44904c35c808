//! Opening an instrument's link.

use std::time::Duration;

use super::connection::Connection;
use super::instrument::Instrument;
use crate::link::{Credentials, Target, Unopened};

impl Instrument {
    pub(super) async fn dial(&self, timeout: Duration, login: &Credentials) -> Result<Connection, Unopened> {
        let adopt = |identity, energy, channels| self.adopt(identity, energy, channels);
        let link = self.manifest.protocol.connector().dial(self.target(timeout), login, &adopt).await?;
        let login = if link.is_exclusive() { Credentials::Anonymous } else { login.clone() };
        Ok(Connection::new(link, self.id, login))
    }

    /// Opens a link that asks nothing, to the model that is presumed to be there.
    pub(super) async fn dial_blind(&self) -> Option<Connection> {
        let model = self.presumed_model()?;
        let link = self.manifest.protocol.connector().dial_blind(self.target(self.timeout()), model).await?;
        Some(Connection::new(link, self.id, Credentials::Anonymous))
    }

    fn target(&self, timeout: Duration) -> Target<'_> {
        let Self { address, config, configured, manifest, .. } = self;
        Target { address, config, configured, manifest, home: &self.pool.home.root, pace: &self.task.pace, timeout }
    }
}
