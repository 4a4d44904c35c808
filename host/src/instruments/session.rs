//! One call's hold on one instrument: an open link, and all that its driver may do with it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use labgate_model::opcua::{DataValue, EventLog, History, Reference, Sink};
use labgate_model::scpi::Command;
use labgate_model::text::excerpt;
use labgate_model::{Failure, Object, Observation, Profile, Value};
use tokio::sync::{MappedMutexGuard, MutexGuard};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, Connections};
use super::instrument::Instrument;
use super::keyring::{Credentials, Keyring};
use super::task::{Hold, Priority, Shared};
use crate::link::scpi::{Reply, Unopened};
use crate::plugin::DriverLink;
use crate::plugin::manifest::Protocol;

/// How long a call waits for the calls ahead of it.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a stop waits for another stop, or for a call that does not let go.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

enum Purpose {
    Call,
    /// It may use any client's log-in. The instrument may not listen before `deaf_until`.
    GoingSafe {
        deaf_until: Option<Instant>,
    },
}

pub struct Session {
    pub instrument: Arc<Instrument>,
    /// Cancelled when a stop has taken the instrument. The link is then out of reach.
    pub interrupt: CancellationToken,
    keyring: Arc<Keyring>,
    purpose: Purpose,
    /// None while it rests.
    hold: Mutex<Option<Hold>>,
    connections: Shared,
    connection_id: AtomicU64,
    /// Whether the instrument took the last connection, but did not say who it is.
    is_mute: AtomicBool,
    labels: Mutex<Object>,
}

impl Session {
    /// Waits for the calls that are ahead. The link may not be open yet.
    pub async fn take(
        instrument: &Arc<Instrument>,
        keyring: &Arc<Keyring>,
        priority: Priority,
        interrupt: &CancellationToken,
    ) -> Result<Arc<Self>, Failure> {
        instrument.driver.ready().await?;
        let hold = timeout(PATIENCE, instrument.task.take(priority, interrupt)).await.map_err(|_| busy())?;
        Ok(Arc::new(Self { interrupt: interrupt.clone(), ..Self::new(instrument, keyring, Some(hold)) }))
    }

    /// Takes the instrument in order to make it safe, from a call that has not ended after `courtesy`. If the link stays
    /// out of reach, it opens one of its own.
    pub async fn seize(instrument: &Arc<Instrument>, keyring: &Arc<Keyring>, courtesy: Duration) -> Arc<Self> {
        let task = &instrument.task;
        let never = CancellationToken::new();
        let mut deaf_until = None;
        let taken = timeout(courtesy + STOP_PATIENCE, async {
            let mut hold = None;
            if !courtesy.is_zero() {
                hold = timeout(courtesy, task.take(Priority::Deadline, &never)).await.ok();
            }
            let hold = match hold {
                Some(hold) => hold,
                None => task.take(Priority::Stop, &never).await,
            };
            // A call that is in a rest lets go at once, and a link that is being closed waits for the rest.
            tokio::select! {
                _ = task.connections.lock() => {}
                () = async {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                    deaf_until = task.pace.cut_rest();
                    std::future::pending().await
                } => {}
            }
            hold
        });
        let hold = taken.await.ok();
        let deaf_until = deaf_until.max(task.pace.cut_rest());
        let connections = if hold.is_some() { task.connections.clone() } else { Shared::default() };
        let purpose = Purpose::GoingSafe { deaf_until };
        Arc::new(Self { purpose, connections, ..Self::new(instrument, keyring, hold) })
    }

    fn new(instrument: &Arc<Instrument>, keyring: &Arc<Keyring>, hold: Option<Hold>) -> Self {
        Self {
            instrument: instrument.clone(),
            interrupt: CancellationToken::new(),
            keyring: keyring.clone(),
            purpose: Purpose::Call,
            hold: Mutex::new(hold),
            connections: instrument.task.connections.clone(),
            connection_id: AtomicU64::default(),
            is_mute: AtomicBool::default(),
            labels: Mutex::default(),
        }
    }

    /// Ends once a change is waiting for this instrument.
    pub async fn wanted(&self) {
        let wanted = crate::lock(&self.hold).as_ref().map(|hold| hold.wanted.clone());
        wanted.unwrap_or_default().cancelled().await;
    }

    /// The end of the rest that going safe has cut short.
    pub fn deaf_until(&self) -> Option<Instant> {
        if let Purpose::GoingSafe { deaf_until } = self.purpose { deaf_until } else { None }
    }

    /// The log-ins to try in turn. Whatever an agent has given, the operator's is among them, or why it cannot be.
    pub async fn logins(&self) -> Vec<Result<Credentials, Failure>> {
        let instrument = &self.instrument;
        let mut known = self.keyring.agents(&instrument.endpoint);
        if let Purpose::GoingSafe { .. } = self.purpose {
            known.extend(instrument.task.logins());
        }
        let mut logins: Vec<Result<Credentials, Failure>> = Vec::new();
        for login in known.into_iter().map(Ok).chain([self.keyring.operators(&instrument.config).await]) {
            if !logins.iter().flatten().any(|earlier| login.as_ref().is_ok_and(|login| login == earlier)) {
                logins.push(login);
            }
        }
        logins
    }

    /// Connects, unless a link that this session may use is open and sound. A log-in that an agent has got wrong locks
    /// nobody out.
    pub async fn reconnect(self: &Arc<Self>) -> Result<(), Failure> {
        let last = self.keyring.connection(&self.instrument.endpoint);
        let is_ours = |it: &Connection| Some(it.id) == last || matches!(self.purpose, Purpose::GoingSafe { .. });
        if let Some(open) = self.connections().await?.current.as_mut()
            && open.opened_for == self.instrument.id
            && is_ours(open)
            && open.is_sound()
        {
            self.connection_id.store(open.id, Ordering::Relaxed);
            return Ok(());
        }
        let mut first = None;
        for login in self.logins().await {
            match async { self.connect_as(self.instrument.timeout(), &login?).await }.await {
                Ok(()) => return Ok(()),
                Err(failure) => _ = first.get_or_insert(failure),
            }
        }
        first.map_or(Ok(()), Err)
    }

    /// For making the instrument safe. If it takes a connection but does not answer, the link is a blind one.
    pub async fn reconnect_or_go_blind(self: &Arc<Self>) -> Result<(), Failure> {
        let connected = match self.is_mute.load(Ordering::Relaxed) {
            true => Err(Failure::new("it does not say who it is")),
            false => self.reconnect().await,
        };
        if connected.is_err() && self.go_blind().await { Ok(()) } else { connected }
    }

    /// After a connection that failed: opens a blind link, if the instrument is mute and its model is known.
    pub async fn go_blind(&self) -> bool {
        if self.is_mute.load(Ordering::Relaxed)
            && !self.is_blind().await
            && let Ok(mut connections) = self.connections().await
        {
            connections.current = self.instrument.dial_blind().await;
        }
        self.is_blind().await
    }

    /// Whether this session has made a blind link. One that is left from an earlier session does not count.
    pub async fn is_blind(&self) -> bool {
        self.is_mute.load(Ordering::Relaxed)
            && self.connection().await.is_ok_and(|mut it| it.link.scpi().is_ok_and(|link| link.is_blind()))
    }

    pub fn has_connected(&self) -> bool {
        self.connection_id.load(Ordering::Relaxed) != 0
    }

    pub async fn is_usable(&self) -> bool {
        self.connection().await.is_ok_and(|mut connection| connection.link.is_usable())
    }

    /// Lets other calls have the instrument for a while.
    pub async fn rest(self: &Arc<Self>, time: Duration) -> Result<(), Failure> {
        *crate::lock(&self.hold) = None;
        tokio::time::sleep(time).await;
        let hold = timeout(PATIENCE, self.instrument.task.take(Priority::Plan, &self.interrupt)).await;
        *crate::lock(&self.hold) = Some(hold.map_err(|_| busy())?);
        self.reconnect().await
    }

    /// Makes a new connection with the log-in that was given last, and no other.
    pub async fn connect_anew(self: &Arc<Self>, timeout: Duration) -> Result<(), Failure> {
        let login = self.logins().await.swap_remove(0)?;
        let last = self.keyring.connection(&self.instrument.endpoint);
        let is_ours = |it: &Connection| Some(it.id) == last || self.fits(it, &login);
        self.connections().await?.close_if(is_ours).await;
        self.connect_as(timeout, &login).await
    }

    /// Every new connection checks the identity again: the cable may lead to another device by now.
    pub async fn connect_as(self: &Arc<Self>, timeout: Duration, login: &Credentials) -> Result<(), Failure> {
        let instrument = &self.instrument;
        let mut connections = self.connections().await?;
        connections.choose(|it| self.fits(it, login)).await;
        let connection = match &mut connections.current {
            Some(open) => open,
            none => {
                let dialled = instrument.dial(timeout, login).await;
                self.is_mute.store(matches!(dialled, Err(Unopened::Mute(_))), Ordering::Relaxed);
                none.insert(dialled?)
            }
        };
        self.connection_id.store(connection.id, Ordering::Relaxed);
        self.keyring.note_connection(&instrument.endpoint, connection.id);
        if connection.identified {
            return Ok(());
        }
        drop(connections);
        match instrument.driver.identify(self.clone()).await? {
            Some((identity, channels)) => instrument.adopt(identity, self.profile().energy, channels)?,
            None if instrument.manifest.protocol == Protocol::Scpi => {}
            None => return Err(instrument.driver.fault("it did not identify the instrument")),
        }
        instrument.task.note_login(login);
        self.connection().await?.identified = true;
        Ok(())
    }

    fn fits(&self, connection: &Connection, login: &Credentials) -> bool {
        connection.opened_for == self.instrument.id && connection.credentials == *login
    }

    /// Keeps what it takes to undo a change later, whatever becomes of the client or of the configuration.
    pub async fn remember_change(&self) {
        if let Ok(connection) = self.connection().await {
            self.keyring.prove(&self.instrument.endpoint, &connection.credentials);
            self.instrument.task.note_login(&connection.credentials);
        }
        self.instrument.remember_change();
    }

    pub async fn disconnect(&self) {
        if let Some(connection) = self.connections().await.ok().and_then(|mut it| it.current.take()) {
            connection.link.close().await;
        }
    }

    async fn connections(&self) -> Result<MutexGuard<'_, Connections>, Failure> {
        let connections = self.connections.lock().await;
        let is_resting = matches!(self.purpose, Purpose::Call) && crate::lock(&self.hold).is_none();
        match (self.interrupt.is_cancelled(), is_resting) {
            (true, _) => Err(Failure::new("the call was cut short by a stop, to make an instrument safe")),
            (_, true) => Err(busy()),
            _ => Ok(connections),
        }
    }

    /// The link that this session has opened or taken up.
    pub async fn connection(&self) -> Result<MappedMutexGuard<'_, Connection>, Failure> {
        let id = self.connection_id.load(Ordering::Relaxed);
        // A link that shuts others out has no log-in, and what is stuck in it concerns whoever comes next.
        let is_ours = |it: &&mut Connection| it.id == id || it.link.is_exclusive();
        MutexGuard::try_map(self.connections().await?, |it| it.current.as_mut().filter(is_ours))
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
        let mut connections = self.connections().await?;
        let Some(connection) = connections.current.as_mut().filter(|_| self.has_connected()) else { return Ok(()) };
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
