//! OPC UA as the rest of the host sees it.

use std::time::Instant;

use labgate_model::opcua::{DataValue, EventLog, History, Reference, Sink};
use labgate_model::{Action, Failure, Request, StepOutcome};

use super::connect::Options;
use super::link::Link;
use super::pki::{Login, Pki};
use super::security::Security;
use super::signals::Signals;
use crate::config::InstrumentConfig;
use crate::link::open::Permitted;
use crate::link::{Adopt, Capabilities, Connector, Credentials, OpenLink, Target, Unopened};
use crate::plugin::{Access, OpcuaAccess, Protocol};
use crate::schema::Problem;

pub struct Opcua;

#[async_trait::async_trait]
impl Connector for Opcua {
    fn capabilities(&self) -> Capabilities {
        let address_form = "opc.tcp://HOST:PORT";
        Capabilities { address_form, describes_itself: true, channels_nest: true, takes_text: false }
    }

    fn check(&self, config: &InstrumentConfig) -> Result<(), Problem> {
        Security::of(config).map(drop)
    }

    async fn dial(&self, to: Target<'_>, login: &Credentials, _: Adopt<'_>) -> Result<Box<dyn OpenLink>, Unopened> {
        let pki = Pki::in_home(to.home);
        let security = Security::of(to.config).map_err(|problem| Failure::new(problem.message))?;
        let login = match login.clone() {
            Credentials::Anonymous => None,
            Credentials::Password { user, password } => Some(Login::Password { user, password }),
            Credentials::Certificate { certificate, key } => Some(pki.user(&certificate, &key)?),
        };
        let options = Options { url: to.address.to_string(), login, security, pki, timeout: to.timeout };
        Ok(Box::new(Link::connect(&options).await?))
    }
}

#[async_trait::async_trait]
impl OpenLink for Link {
    fn is_usable(&mut self) -> bool {
        Link::is_usable(self)
    }

    fn is_exclusive(&self) -> bool {
        false
    }

    async fn look_up(&mut self, request: &Request) -> Result<Action, Failure> {
        let Request::Opcua(request) = request else { return Err(Protocol::of(request).not_spoken()) };
        self.resolve(request).await.map(Action::Opcua)
    }

    async fn transmit(&mut self, step: Permitted<'_>) -> Option<StepOutcome> {
        let Action::Opcua(operation) = step.action() else { return None };
        Some(self.send(operation).await)
    }

    async fn close(self: Box<Self>) {
        Link::close(*self).await;
    }
}

impl Access for Link {
    fn opcua(&mut self) -> Result<&mut dyn OpcuaAccess, Failure> {
        Ok(self)
    }
}

#[async_trait::async_trait]
impl OpcuaAccess for Link {
    fn namespaces(&self) -> Vec<String> {
        self.namespaces.clone()
    }

    async fn browse(&mut self, nodes: &[String], kind: &str, forward: bool) -> Result<Vec<Vec<Reference>>, Failure> {
        Link::browse(self, nodes, kind, forward).await
    }

    async fn read(&mut self, attributes: &[(String, u32)]) -> Result<Vec<DataValue>, Failure> {
        Link::read(self, attributes).await
    }

    async fn read_signal(&mut self, attributes: &[(String, u32)], since: Instant) -> Result<Vec<DataValue>, Failure> {
        let Some(nodes) = Signals::nodes(attributes)? else { return Link::read(self, attributes).await };
        if let Some(values) = self.signals.unchanged(&self.session, &nodes, since).filter(|_| Link::is_usable(self)) {
            return Ok(values);
        }
        let asked = Instant::now();
        Link::read(self, attributes).await.inspect(|values| self.signals.keep(nodes, values, asked))
    }

    async fn history(&mut self, node: &str, start: &str, end: &str) -> Result<History, Failure> {
        Link::history(self, node, start, end).await
    }

    async fn read_file(&mut self, node: &str, sink: Sink<'_>) -> Result<u64, Failure> {
        Link::read_file(self, node, sink).await
    }

    async fn recent_events(&mut self) -> Result<EventLog, Failure> {
        self.events.recent().await
    }
}
