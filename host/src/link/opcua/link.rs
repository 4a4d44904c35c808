//! One session with a server, and what becomes of it after a fault.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use opcua::client::Session;
use opcua::types::{Error, NodeId, StatusCode};
use tokio_util::task::AbortOnDropHandle;

use super::events::Events;
use super::signals::Signals;
use super::status::{is_refusal, is_unsupported, status_name};
use labgate_model::Failure;

/// A server that does not answer a goodbye must not hold up whoever waits for the instrument.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// Ends the walk up a type hierarchy that has a cycle.
pub(super) const MAX_SUPERTYPES: usize = 16;

/// One session, which is never reopened: node ids and namespace indices may differ in the next.
pub struct Link {
    pub(super) events: Events,
    pub(super) signals: Signals,
    pub(super) session: Arc<Session>,
    pub(super) event_loop: AbortOnDropHandle<StatusCode>,
    pub(super) timeout: Duration,
    pub(super) broken: bool,
    /// A link that is without security only by default ends when one of these files appears.
    pub(super) until_trusted: Vec<PathBuf>,
    pub(super) namespaces: Vec<String>,
    pub(super) nodes_per_read: usize,
    pub(super) nodes_per_browse: usize,
    pub(super) max_array_length: usize,
    /// Each data type that was looked up, followed by its supertypes as far as the first standard one.
    pub(super) lineages: HashMap<NodeId, Vec<NodeId>>,
}

impl Link {
    /// False once the connection has dropped, a request has timed out or the server is due a secure session.
    pub fn is_usable(&self) -> bool {
        self.is_open() && !self.until_trusted.iter().any(|file| file.exists())
    }

    fn is_open(&self) -> bool {
        !self.broken && !self.event_loop.is_finished()
    }

    /// Ends the session. Servers allow few, and keep one that is merely dropped until it expires.
    pub async fn close(self) {
        if self.is_open() {
            let _ = tokio::time::timeout(self.timeout.min(CLOSE_TIMEOUT), self.session.disconnect()).await;
        }
    }

    /// Waits for the reply to one request, and gives the link up after any fault but a plain refusal.
    pub(super) async fn exchange<T>(
        &mut self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, StatusCode> {
        if !self.is_usable() {
            return Err(StatusCode::BadNotConnected);
        }
        let reply = match tokio::time::timeout(self.timeout, request).await {
            Ok(reply) => reply.map_err(|error| error.status()),
            Err(_) => Err(StatusCode::BadTimeout),
        };
        self.broken = reply.as_ref().is_err_and(|status| !is_refusal(*status));
        reply
    }

    /// Says why a request got no result. `what` is a noun, such as "a read".
    pub(super) fn fault(&self, what: &str, status: StatusCode) -> Failure {
        let name = status_name(status);
        Failure::new(if status == StatusCode::BadTimeout {
            format!(
                "the server did not answer {what} within {} s. Check the instrument and its network; the next call \
                 connects again",
                self.timeout.as_secs_f64()
            )
        } else if is_unsupported(status) {
            format!("the server does not support {what} ({name}). Do without it; the connection is still good")
        } else if is_refusal(status) {
            format!("the server refused {what} with {name}. Check the user's rights and the server's limits")
        } else {
            format!(
                "the connection failed during {what} ({name}). Check that the server is running; the next call \
                 connects again"
            )
        })
    }
}
