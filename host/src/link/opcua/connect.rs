//! Opening a session: the endpoint, the certificates and the log-in.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opcua::client::{Client, IdentityToken};
use opcua::types::{EndpointDescription, MessageSecurityMode, StatusCode};
use tokio_util::task::AbortOnDropHandle;

use super::client::{MAX_ARRAY_LENGTH, client, silent};
use super::link::Link;
use super::offer;
use super::offer::Offer;
use super::pki::{Login, Pki};
use super::security::{Security, Terms};
use super::status::status_name;
use super::transport::Dial;
use labgate_model::Failure;
use labgate_model::text::excerpt;

/// How many nodes go into one request when the server states no limit.
const NODES_PER_REQUEST: usize = 1000;

pub struct Options {
    pub url: String,
    /// None for an anonymous session.
    pub login: Option<Login>,
    pub security: Security,
    pub pki: Pki,
    /// For connecting, and then for each request.
    pub timeout: Duration,
}

impl Link {
    /// Makes one attempt, since repeated failures lock real accounts.
    pub async fn connect(options: &Options) -> Result<Self, Failure> {
        let link = Self::negotiate(options).await;
        link.map_err(|failure| failure.about(&format!("cannot connect to {}", excerpt(&options.url, 200))))
    }

    async fn negotiate(options: &Options) -> Result<Self, Failure> {
        let Options { url, login, security, pki, timeout } = options;
        let began = Instant::now();
        let offer = Offer::fetch(url, pki, *timeout).await?;
        // Making the first key can take seconds, which are not the server's.
        let left = timeout.saturating_sub(began.elapsed());
        let trusted = if security.pin.is_some() { security.pin } else { offer.trusted()? };
        let terms = Terms { url, security, login: login.as_ref(), trusted, on_loopback: offer.on_loopback };
        let endpoint = terms.choose(&offer.endpoints)?;
        let is_secure = endpoint.security_mode != MessageSecurityMode::None;
        let mut dial = Dial { url: offer.dial, key: None };
        if is_secure {
            dial.key = Some(Arc::new(pki.prepare(offer::parse(&endpoint.server_certificate)?).await?));
        }
        let opened = Self::open(options, client(pki, *timeout, is_secure)?, dial, endpoint);
        let mut link = tokio::time::timeout(left, opened).await.unwrap_or_else(|_| Err(silent(*timeout)))?;
        if !is_secure && security.mode.is_none() {
            link.until_trusted = offer.trust_files;
        }
        Ok(link)
    }

    async fn open(
        options: &Options,
        client: Client,
        dial: Dial,
        endpoint: EndpointDescription,
    ) -> Result<Self, Failure> {
        let is_secure = endpoint.security_mode != MessageSecurityMode::None;
        let identity = match options.login.clone() {
            None => IdentityToken::Anonymous,
            Some(Login::Password { user, password }) => IdentityToken::new_user_name(user, password),
            Some(Login::Certificate(certificate, key)) => IdentityToken::X509(certificate, key),
        };
        let (session, event_loop) = client
            .session_builder()
            .with_connector(dial)
            .connect_to_endpoint_directly(endpoint)
            .and_then(|builder| builder.user_identity_token(identity).build(client.certificate_store().clone()))
            .map_err(|error| no_session(error.status(), options, is_secure))?;
        session.disable_reconnects();
        let mut event_loop = AbortOnDropHandle::new(event_loop.spawn());
        tokio::select! {
            _ = session.wait_for_connection() => {}
            ended = &mut event_loop => {
                let status = ended.ok().filter(StatusCode::is_bad).unwrap_or(StatusCode::BadConnectionClosed);
                return Err(no_session(status, options, is_secure));
            }
        }

        let mut link = Self {
            events: super::events::Events::watch(session.clone()),
            signals: Default::default(),
            session,
            event_loop,
            timeout: options.timeout,
            broken: false,
            until_trusted: Vec::new(),
            namespaces: Vec::new(),
            nodes_per_read: NODES_PER_REQUEST,
            nodes_per_browse: NODES_PER_REQUEST,
            max_array_length: MAX_ARRAY_LENGTH,
            lineages: HashMap::new(),
        };
        link.read_capabilities().await?;
        Ok(link)
    }
}

fn no_session(status: StatusCode, options: &Options, is_secure: bool) -> Failure {
    let name = status_name(status);
    let log_in_refused = [
        StatusCode::BadUserAccessDenied,
        StatusCode::BadIdentityTokenInvalid,
        StatusCode::BadIdentityTokenRejected,
        StatusCode::BadUserSignatureInvalid,
    ]
    .contains(&status);
    Failure::new(match &options.login {
        // The user's name is left out: it is the password when the two were swapped.
        Some(Login::Password { .. }) if log_in_refused => {
            format!("the server refused the log-in with {name}. Check the user and the password")
        }
        Some(Login::Certificate(..)) if log_in_refused => format!(
            "the server refused the user certificate with {name}. Check that the server trusts it and that the key is \
             its own"
        ),
        None if log_in_refused => {
            format!("the server refused an anonymous session with {name}. Give a user and a password")
        }
        _ if status == StatusCode::BadTooManySessions => {
            format!("the server has no session free ({name}). Close another client, or wait for its session to expire")
        }
        // Many servers turn an unknown client away by closing the connection, with no reason.
        _ if is_secure => format!(
            "opening a secure session failed with {name}. Check that the server trusts labgate's certificate, {}, and \
             that its clock is right",
            options.pki.client_certificate().display()
        ),
        _ => format!("opening a session failed with {name}. See the server's log, and try again"),
    })
}
