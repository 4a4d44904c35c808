//! One call's hold on one instrument: its lease, an open link, and all that its driver may do with them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{MappedMutexGuard, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::Instrument;
use super::instrument::AgentsLogin;
use super::lease::{Connection, Lease};
use crate::link::scpi::{Reply, Unopened};
use crate::plugin::DriverLink;
use crate::plugin::manifest::Protocol;
use labgate_model::opcua::{DataValue, EventLog, History, Reference, Sink};
use labgate_model::scpi::Command;
use labgate_model::text::excerpt;
use labgate_model::{Failure, Object, Observation, Profile, Value};

/// How long a call waits for the calls ahead of it.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Session {
    pub instrument: Arc<Instrument>,
    /// None while it rests.
    lease: tokio::sync::Mutex<Option<Lease>>,
    /// Cancelled when a stop needs the instrument.
    pub interrupt: CancellationToken,
    connection_id: AtomicU64,
    /// Whether the instrument took the last connection, but did not say who it is.
    is_mute: AtomicBool,
    labels: Mutex<Object>,
}

impl Session {
    /// Takes the lease, behind the calls that are ahead. The link may not be open yet.
    pub async fn wait_for(instrument: &Arc<Instrument>, interrupt: &CancellationToken) -> Result<Arc<Self>, Failure> {
        Self::lease(instrument, PATIENCE, interrupt).await?.ok_or_else(busy)
    }

    /// Takes the lease. None if it stays busy.
    pub async fn lease(
        instrument: &Arc<Instrument>,
        patience: Duration,
        interrupt: &CancellationToken,
    ) -> Result<Option<Arc<Self>>, Failure> {
        instrument.driver.ready().await?;
        let lease = instrument.leases.take(patience, interrupt).await?;
        Ok(lease.map(|lease| Self::new(instrument, lease, interrupt.clone())))
    }

    /// Takes the instrument from whoever has it, in order to make it safe.
    pub(super) async fn seize(instrument: &Arc<Instrument>) -> Arc<Self> {
        Self::new(instrument, instrument.leases.seize().await, CancellationToken::new())
    }

    fn new(instrument: &Arc<Instrument>, lease: Lease, interrupt: CancellationToken) -> Arc<Self> {
        let (instrument, lease) = (instrument.clone(), Some(lease).into());
        let (connection_id, is_mute, labels) = Default::default();
        Arc::new(Self { instrument, lease, interrupt, connection_id, is_mute, labels })
    }

    /// Connects, unless the link is open and sound. A log-in that an agent has got wrong locks nobody out.
    pub async fn reconnect(self: &Arc<Self>) -> Result<(), Failure> {
        let mut first = None;
        for login in self.instrument.logins() {
            match self.connect_as(self.instrument.timeout(), &login).await {
                Ok(()) => return Ok(()),
                Err(failure) => _ = first.get_or_insert(failure),
            }
        }
        first.map_or(Ok(()), Err)
    }

    /// For making the instrument safe. If it takes a connection but does not answer, the link is a blind one.
    pub(super) async fn reconnect_or_go_blind(self: &Arc<Self>) -> Result<(), Failure> {
        let connected = match self.is_mute.load(Ordering::Relaxed) {
            true => Err(Failure::new("it does not say who it is")),
            false => self.reconnect().await,
        };
        if connected.is_err() && self.go_blind().await { Ok(()) } else { connected }
    }

    /// After a connection that failed: opens a blind link, if the instrument is mute and its model is known.
    pub(super) async fn go_blind(&self) -> bool {
        if self.is_mute.load(Ordering::Relaxed)
            && !self.is_blind().await
            && let Some(lease) = self.lease.lock().await.as_mut()
        {
            lease.connection = self.instrument.dial_blind().await;
        }
        self.is_blind().await
    }

    /// Whether this session has made a blind link. One that is left from an earlier session does not count.
    pub(super) async fn is_blind(&self) -> bool {
        self.is_mute.load(Ordering::Relaxed)
            && self.connection().await.is_ok_and(|mut it| it.link.scpi().is_ok_and(|link| link.is_blind()))
    }

    pub(super) async fn is_usable(&self) -> bool {
        self.connection().await.is_ok_and(|mut connection| connection.link.is_usable())
    }

    /// Lets other calls have the instrument for a while.
    pub async fn rest(self: &Arc<Self>, time: Duration) -> Result<(), Failure> {
        *self.lease.lock().await = None;
        tokio::time::sleep(time).await;
        let lease = self.instrument.leases.take(PATIENCE, &self.interrupt).await?.ok_or_else(busy)?;
        *self.lease.lock().await = Some(lease);
        self.reconnect().await
    }

    /// With the log-in that was given last, and no other.
    pub async fn connect(self: &Arc<Self>, timeout: Duration) -> Result<(), Failure> {
        self.connect_as(timeout, &self.instrument.logins()[0]).await
    }

    /// Every new connection checks the identity again: the cable may lead to another device by now.
    pub(super) async fn connect_as(self: &Arc<Self>, timeout: Duration, login: &AgentsLogin) -> Result<(), Failure> {
        let mut lease = MutexGuard::try_map(self.lease.lock().await, Option::as_mut).map_err(|_| busy())?;
        if let Some(old) = lease.connection.take_if(|old| !old.identified || !old.link.is_usable()) {
            old.link.close().await;
        }
        if let Some(open) = &lease.connection {
            self.connection_id.store(open.id, Ordering::Relaxed);
            return Ok(());
        }
        let dialled = self.instrument.dial(timeout, login).await;
        self.is_mute.store(matches!(dialled, Err(Unopened::Mute(_))), Ordering::Relaxed);
        let connection = lease.connection.insert(dialled?);
        self.connection_id.store(connection.id, Ordering::Relaxed);
        drop(lease);
        match self.instrument.driver.identify(self.clone()).await? {
            Some((identity, channels)) => self.instrument.adopt(identity, self.profile().energy, channels)?,
            None if self.instrument.manifest.protocol == Protocol::Scpi => {}
            None => return Err(self.instrument.driver.fault("it did not identify the instrument")),
        }
        self.connection().await?.identified = true;
        Ok(())
    }

    pub async fn disconnect(&self) {
        if let Some(connection) = self.lease.lock().await.as_mut().and_then(|lease| lease.connection.take()) {
            connection.link.close().await;
        }
    }

    pub(super) async fn connection(&self) -> Result<MappedMutexGuard<'_, Connection>, Failure> {
        MutexGuard::try_map(self.lease.lock().await, |lease| lease.as_mut()?.connection.as_mut())
            .map_err(|_| Failure::new("the link is closed; try again"))
    }

    /// Passes on what the driver returned. If that is a failure, the driver may have been given a stray line for a
    /// reply, with the true one still to come, so the next call connects anew.
    pub async fn settle<T>(&self, returned: Result<T, Failure>) -> Result<T, Failure> {
        if returned.is_err()
            && let Ok(mut connection) = self.connection().await
            && let Ok(link) = connection.link.scpi()
        {
            link.distrust();
        }
        returned
    }

    /// To be called before anything that was read is acted on or reported.
    pub async fn vouch(&self) -> Result<(), Failure> {
        let Ok(mut connection) = self.connection().await else { return Ok(()) };
        let Ok(link) = connection.link.scpi() else { return Ok(()) };
        link.vouch().await
    }

    /// Reads a quantity, named as an operator would name it. A measurement is never one from before the last change.
    pub async fn observe(self: &Arc<Self>, channel: &str, quantity: &str) -> Result<Observation, Failure> {
        let profile = self.profile();
        let (channel, quantity) = profile.quantity(channel, quantity)?;
        let read = || self.instrument.driver.observe(self.clone(), &channel.name, &quantity.name);
        let is_early = !quantity.settable && self.instrument.unsettled_for().is_some();
        let first = self.settle(read().await).await?;
        // A state such as `tripped` does not lag, and going safe must not wait for one.
        if !is_early || matches!(first.value, Value::Boolean(_) | Value::Text(_)) {
            return Ok(first);
        }
        self.instrument.wait_until_settled().await;
        self.settle(read().await).await
    }

    /// Sends a command if the table says that it changes nothing.
    pub async fn read(&self, command: &Command) -> Result<Option<Reply>, Failure> {
        let read = command.as_read().ok_or_else(|| self.not_allowed(command.text(), "it is a change"))?;
        self.connection().await?.link.scpi()?.read(read).await
    }

    async fn driver_command(&self, text: &str, replies: bool) -> Result<Command, Failure> {
        let command =
            self.connection().await?.table.parse_declared(text).map_err(|why| self.not_allowed(text, &why))?;
        if command.as_read().is_some() && command.replies() != replies {
            return Err(self.not_allowed(text, if replies { "it is no query" } else { "it is no readout" }));
        }
        Ok(command)
    }

    fn not_allowed(&self, command: &str, why: &str) -> Failure {
        self.instrument.driver.fault(&format!("it may not read with `{}`: {why}", excerpt(command, 100)))
    }

    /// What the driver has labelled this call with.
    pub fn labels(&self) -> Object {
        crate::lock(&self.labels).clone()
    }
}

fn busy() -> Failure {
    Failure::new(format!("another call has been using it for more than {PATIENCE:?}; try again"))
}

#[async_trait::async_trait]
impl DriverLink for Session {
    fn profile(&self) -> Arc<Profile> {
        self.instrument.profile()
    }

    fn settings(&self) -> String {
        serde_json::Value::Object(self.instrument.config.settings.clone().unwrap_or_default()).to_string()
    }

    fn connection_id(&self) -> Option<u64> {
        Some(self.connection_id.load(Ordering::Relaxed))
    }

    fn label(&self, key: String, value: serde_json::Value) {
        crate::lock(&self.labels).insert(key, value);
    }

    async fn scpi_query(&self, command: &str) -> Result<String, Failure> {
        let query = self.driver_command(command, true).await?;
        let Some(reply) = self.read(&query).await? else { return Ok(String::new()) };
        Ok(self.connection().await?.link.scpi()?.text_for_driver(reply, &query))
    }

    async fn scpi_block(&self, command: &str) -> Result<Vec<u8>, Failure> {
        match self.read(&self.driver_command(command, true).await?).await? {
            Some(Reply::Block(payload)) => Ok(payload),
            other => {
                let line = excerpt(&other.map(Reply::into_text).unwrap_or_default(), 60);
                Err(Failure::new(format!(
                    "`{command}` was answered with `{line}`, which is not a block, or is several; try again"
                )))
            }
        }
    }

    async fn scpi_readout(&self, command: &str) -> Result<(), Failure> {
        self.read(&self.driver_command(command, false).await?).await.map(drop)
    }

    async fn opcua_namespaces(&self) -> Result<Vec<String>, Failure> {
        Ok(self.connection().await?.link.opcua()?.namespaces())
    }

    async fn opcua_browse(&self, nodes: &[String], kind: &str, forward: bool) -> Result<Vec<Vec<Reference>>, Failure> {
        self.connection().await?.link.opcua()?.browse(nodes, kind, forward).await
    }

    async fn opcua_read(&self, attributes: &[(String, u32)]) -> Result<Vec<DataValue>, Failure> {
        self.connection().await?.link.opcua()?.read(attributes).await
    }

    async fn opcua_history(&self, node: &str, start: &str, end: &str) -> Result<History, Failure> {
        self.connection().await?.link.opcua()?.history(node, start, end).await
    }

    async fn opcua_read_file(&self, node: &str, sink: Sink<'_>) -> Result<u64, Failure> {
        self.connection().await?.link.opcua()?.read_file(node, sink).await
    }

    async fn opcua_events(&self) -> Result<EventLog, Failure> {
        self.connection().await?.link.opcua()?.recent_events().await
    }
}
