//! Opening a session: the address, the endpoint and the log-in.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use opcua::client::{Client, ClientBuilder, ConnectionSource, IdentityToken};
use opcua::crypto::SecurityPolicy;
use opcua::types::{EndpointDescription, Error, MessageSecurityMode, StatusCode, UserTokenPolicy, UserTokenType};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::{Link, Options, status_name};
use crate::plan::Failure;
use crate::text::excerpt;

const DEFAULT_PORT: u16 = 4840;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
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
        let silent = || {
            Failure::new(format!(
                "no OPC UA session within {} s. Check that the instrument is on and that this is its OPC UA port",
                options.timeout.as_secs_f64()
            ))
        };
        let link = tokio::time::timeout(options.timeout, Self::open(options)).await.unwrap_or_else(|_| Err(silent()));
        link.map_err(|failure| failure.about(&format!("cannot connect to {}", excerpt(&options.url, 200))))
    }

    async fn open(options: &Options) -> Result<Self, Failure> {
        let (url, addresses) = look_up(&options.url).await?;
        let client = client(options)?;
        let (dial, endpoints) = discover(&client, &url, &addresses).await?;
        let on_loopback = addresses.iter().all(|address| address.ip().to_canonical().is_loopback());
        let endpoint = choose_endpoint(endpoints, options, on_loopback)?;
        let identity = options.login.as_ref().map_or(IdentityToken::Anonymous, |login| {
            IdentityToken::new_user_name(login.user.clone(), login.password.clone())
        });

        let (session, event_loop) = client
            .session_builder()
            .with_connector(dial)
            .connect_to_endpoint_directly(endpoint)
            .and_then(|builder| builder.user_identity_token(identity).build(client.certificate_store().clone()))
            .map_err(|error| no_session(error.status(), options))?;
        session.disable_reconnects();
        let mut event_loop = AbortOnDropHandle::new(event_loop.spawn());
        tokio::select! {
            _ = session.wait_for_connection() => {}
            ended = &mut event_loop => {
                let status = ended.ok().filter(StatusCode::is_bad).unwrap_or(StatusCode::BadConnectionClosed);
                return Err(no_session(status, options));
            }
        }

        let mut link = Self {
            events: super::events::Events::watch(session.clone()),
            session,
            event_loop,
            timeout: options.timeout,
            broken: false,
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

/// The URL that is dialled. What a server advertises is often a name or a port that only it can reach.
struct Dial(String);

impl ConnectionSource for Dial {
    type Builder = String;

    fn get_connector(&self, _: &EndpointDescription) -> Result<String, Error> {
        Ok(self.0.clone())
    }
}

async fn look_up(text: &str) -> Result<(Url, Vec<SocketAddr>), Failure> {
    let malformed = || Failure::new("this is not an OPC UA address. Write it as opc.tcp://HOST:PORT");
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "opc.tcp").ok_or_else(malformed)?;
    let host = url.host_str().ok_or_else(malformed)?;
    let addresses = tokio::net::lookup_host(format!("{host}:{}", url.port().unwrap_or(DEFAULT_PORT)))
        .await
        .map_err(|error| Failure::new(format!("the host name cannot be looked up ({error}). Check its spelling")))?
        .collect();
    Ok((url, addresses))
}

fn client(options: &Options) -> Result<Client, Failure> {
    ClientBuilder::new()
        .application_name("labgate")
        .application_uri("urn:labgate")
        .product_uri("urn:labgate")
        .session_name("labgate")
        .pki_dir(&options.pki)
        .create_sample_keypair(false)
        .session_retry_limit(0)
        .session_timeout(SESSION_TIMEOUT_MS)
        .keep_alive_interval(KEEP_ALIVE)
        .request_timeout(options.timeout)
        .recreate_subscriptions(false)
        // Instruments often have no time source, and the channel's token would seem to have expired.
        .ignore_clock_skew(true)
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_string_length(MAX_MESSAGE_BYTES)
        .max_byte_string_length(MAX_MESSAGE_BYTES)
        .max_array_length(MAX_ARRAY_LENGTH)
        .max_chunk_count(MAX_CHUNKS)
        .client()
        .map_err(|problems| Failure::new(format!("the OPC UA client cannot be set up: {}", problems.join("; "))))
}

/// The stack dials only a name's first address, while `localhost` has two and many servers listen on one.
async fn discover(
    client: &Client,
    url: &Url,
    addresses: &[SocketAddr],
) -> Result<(Dial, Vec<EndpointDescription>), Failure> {
    let mut dial = url.clone();
    let mut others = addresses.iter().skip(1);
    loop {
        let error = match client.get_server_endpoints_from_url(dial.as_str()).await {
            Ok(endpoints) => return Ok((Dial(dial.into()), endpoints)),
            Err(error) => error,
        };
        if others.next().is_none_or(|address| dial.set_ip_host(address.ip()).is_err()) {
            return Err(Failure::new(format!(
                "no OPC UA server answered ({}). Check that the instrument is on and that this is its OPC UA port",
                excerpt(&error.to_string(), 200)
            )));
        }
    }
}

/// The endpoint without message security, holding only the token policy that is to be used.
fn choose_endpoint(
    endpoints: Vec<EndpointDescription>,
    options: &Options,
    on_loopback: bool,
) -> Result<EndpointDescription, Failure> {
    let plain: Vec<_> = endpoints
        .into_iter()
        .filter(|endpoint| {
            endpoint.security_mode == MessageSecurityMode::None
                && SecurityPolicy::from_uri(endpoint.security_policy_uri.as_ref()) == SecurityPolicy::None
        })
        .collect();
    if plain.is_empty() {
        return Err(Failure::new(
            "the server offers only signed or encrypted endpoints. Enable its endpoint with security mode None",
        ));
    }

    let wanted = if options.login.is_some() { UserTokenType::UserName } else { UserTokenType::Anonymous };
    let (endpoint, policy) = plain
        .iter()
        .flat_map(|endpoint| endpoint.user_identity_tokens.iter().flatten().map(move |policy| (endpoint, policy)))
        .filter(|(_, policy)| policy.token_type == wanted && token_security(policy) != SecurityPolicy::Unknown)
        .max_by_key(|(endpoint, policy)| (encrypts(endpoint, policy), !token_security(policy).is_deprecated()))
        .ok_or_else(|| {
            Failure::new(match options.login {
                Some(_) => "the server takes no user name and password. Connect without them",
                None => "the server takes no anonymous session. Give a user and a password",
            })
        })?;
    if options.login.is_some() && !encrypts(endpoint, policy) && !on_loopback {
        return Err(Failure::new(
            "the server asks for the password in clear text, so it was not sent. Give the server's user token policy \
             a security policy such as Basic256Sha256",
        ));
    }
    Ok(EndpointDescription {
        endpoint_url: options.url.as_str().into(),
        user_identity_tokens: Some(vec![policy.clone()]),
        ..endpoint.clone()
    })
}

fn token_security(policy: &UserTokenPolicy) -> SecurityPolicy {
    match policy.security_policy_uri.as_ref() {
        "" => SecurityPolicy::None,
        uri => SecurityPolicy::from_uri(uri),
    }
}

fn encrypts(endpoint: &EndpointDescription, policy: &UserTokenPolicy) -> bool {
    token_security(policy) != SecurityPolicy::None && !endpoint.server_certificate.is_null_or_empty()
}

fn no_session(status: StatusCode, options: &Options) -> Failure {
    let name = status_name(status);
    let log_in_refused =
        [StatusCode::BadUserAccessDenied, StatusCode::BadIdentityTokenInvalid, StatusCode::BadIdentityTokenRejected]
            .contains(&status);
    Failure::new(match &options.login {
        Some(login) if log_in_refused => format!(
            "the server refused the log-in of `{}` with {name}. Check the user and the password",
            excerpt(&login.user, 80)
        ),
        None if log_in_refused => {
            format!("the server refused an anonymous session with {name}. Give a user and a password")
        }
        _ if status == StatusCode::BadTooManySessions => {
            format!("the server has no session free ({name}). Close another client, or wait for its session to expire")
        }
        _ => format!("opening a session failed with {name}. See the server's log, and try again"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::opcua::Login;

    fn choose(policies: &[SecurityPolicy], on_loopback: bool) -> Result<SecurityPolicy, Failure> {
        let policy = |security: &SecurityPolicy| UserTokenPolicy {
            token_type: UserTokenType::UserName,
            security_policy_uri: security.to_uri().into(),
            ..UserTokenPolicy::default()
        };
        let endpoint = EndpointDescription {
            security_mode: MessageSecurityMode::None,
            security_policy_uri: SecurityPolicy::None.to_uri().into(),
            server_certificate: vec![1u8].into(),
            user_identity_tokens: Some(policies.iter().map(policy).collect()),
            ..EndpointDescription::default()
        };
        let login = Some(Login { user: "operator".into(), password: "secret".into() });
        let options = Options { url: String::new(), login, pki: "pki".into(), timeout: Duration::ZERO };
        let chosen = choose_endpoint(vec![endpoint], &options, on_loopback)?;
        Ok(token_security(chosen.find_policy(UserTokenType::UserName).unwrap()))
    }

    #[test]
    fn a_password_goes_in_clear_only_over_loopback() {
        assert_eq!(choose(&[SecurityPolicy::None], true).unwrap(), SecurityPolicy::None);
        assert!(choose(&[SecurityPolicy::None], false).unwrap_err().message.contains("clear text"));
    }

    #[test]
    fn a_policy_that_encrypts_the_password_is_preferred() {
        let offered = [SecurityPolicy::None, SecurityPolicy::Basic256Sha256, SecurityPolicy::None];
        assert_eq!(choose(&offered, true).unwrap(), SecurityPolicy::Basic256Sha256);
    }
}
