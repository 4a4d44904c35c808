//! Opening a session: the endpoint, the certificates and the log-in.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opcua::client::{Client, ClientBuilder, IdentityToken};
use opcua::types::{EndpointDescription, MessageSecurityMode, StatusCode};
use tokio_util::task::AbortOnDropHandle;

use super::security::Terms;
use super::transport::Dial;
use super::{Link, Login, Offer, Options, Pki, offer, pki, status_name};
use labgate_model::Failure;
use labgate_model::text::excerpt;

pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_ARRAY_LENGTH: usize = 1 << 20;
/// Enough for the largest message in the smallest chunks that the standard allows.
const MAX_CHUNKS: usize = MAX_MESSAGE_BYTES / 8192 + 64;
/// How many nodes go into one request when the server states no limit.
const NODES_PER_REQUEST: usize = 1000;
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// How long the server keeps the session of a process that died.
const SESSION_TIMEOUT_MS: u32 = 40_000;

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

pub(super) fn silent(timeout: Duration) -> Failure {
    Failure::new(format!(
        "no OPC UA session within {} s. Check that the instrument is on and that this is its OPC UA port",
        timeout.as_secs_f64()
    ))
}

pub(super) fn client(pki: &Pki, timeout: Duration, is_secure: bool) -> Result<Client, Failure> {
    let mut builder = ClientBuilder::new();
    if is_secure {
        builder = builder.certificate_path(pki.client_certificate()).private_key_path(pki.client_key());
    }
    builder
        .application_name("labgate")
        .application_uri(pki::APPLICATION_URI)
        .product_uri("urn:labgate")
        .session_name("labgate")
        .pki_dir(pki.stack_store())
        // The operator trusts the exact certificate, so the host and the URI that it names add nothing.
        .verify_server_certs(false)
        .create_sample_keypair(false)
        .session_retry_limit(0)
        .session_timeout(SESSION_TIMEOUT_MS)
        .keep_alive_interval(KEEP_ALIVE)
        .request_timeout(timeout)
        .recreate_subscriptions(false)
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_string_length(MAX_MESSAGE_BYTES)
        .max_byte_string_length(MAX_MESSAGE_BYTES)
        .max_array_length(MAX_ARRAY_LENGTH)
        .max_chunk_count(MAX_CHUNKS)
        .client()
        .map_err(|problems| Failure::new(format!("the OPC UA client cannot be set up: {}", problems.join("; "))))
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
