//! Which of a server's endpoints may be used, and with which log-in. No I/O.

use opcua::crypto::SecurityPolicy;
use opcua::types::{EndpointDescription, MessageSecurityMode, UserTokenPolicy, UserTokenType};

use super::pki::{Fingerprint, Login};
use crate::config::{InstrumentConfig, SecurityMode, SecurityPolicyName};
use crate::schema::Problem;
use labgate_model::Failure;

/// Weakest first. The standard has withdrawn the older ones, which use SHA-1.
const POLICIES: [SecurityPolicy; 3] =
    [SecurityPolicy::Basic256Sha256, SecurityPolicy::Aes128Sha256RsaOaep, SecurityPolicy::Aes256Sha256RsaPss];

/// What the operator has asked for.
#[derive(Clone, Default)]
pub struct Security {
    pub(super) mode: Option<SecurityMode>,
    pub(super) policy: Option<SecurityPolicy>,
    pub(super) pin: Option<Fingerprint>,
    pub(super) allow_clear_password: bool,
}

impl Security {
    /// Checks the keys of an instrument's table that concern security and the log-in.
    pub fn of(config: &InstrumentConfig) -> Result<Self, Problem> {
        match (&config.user_certificate, &config.user_key, &config.user) {
            (Some(_), None, _) => return Err(Problem::new("/user_certificate", "`user_certificate` needs `user_key`")),
            (None, Some(_), _) => return Err(Problem::new("/user_key", "`user_key` needs `user_certificate`")),
            (Some(_), _, Some(_)) => return Err(Problem::new("/user", "give `user` or `user_certificate`, not both")),
            _ => {}
        }
        if config.security == Some(SecurityMode::None) && config.security_policy.is_some() {
            return Err(Problem::new("/security_policy", "`security_policy` has no use with `security = \"none\"`"));
        }
        let pin = config.server_certificate_sha256.as_deref().map(str::parse::<Fingerprint>).transpose();
        Ok(Self {
            mode: config.security,
            policy: config.security_policy.map(|name| match name {
                SecurityPolicyName::Basic256Sha256 => SecurityPolicy::Basic256Sha256,
                SecurityPolicyName::Aes128Sha256RsaOaep => SecurityPolicy::Aes128Sha256RsaOaep,
                SecurityPolicyName::Aes256Sha256RsaPss => SecurityPolicy::Aes256Sha256RsaPss,
            }),
            pin: pin.map_err(|why| Problem::new("/server_certificate_sha256", why))?,
            allow_clear_password: config.allow_clear_password.unwrap_or_default(),
        })
    }
}

/// All that the choice depends on, besides what the server offers.
pub(super) struct Terms<'a> {
    pub url: &'a str,
    pub security: &'a Security,
    pub login: Option<&'a Login>,
    /// The pinned certificate, or else the trusted one.
    pub trusted: Option<Fingerprint>,
    pub on_loopback: bool,
}

impl Terms<'_> {
    /// Never depends on the server's offer, which travels unsigned.
    pub fn mode(&self) -> MessageSecurityMode {
        match self.security.mode {
            Some(SecurityMode::None) => MessageSecurityMode::None,
            Some(SecurityMode::Sign) => MessageSecurityMode::Sign,
            None if self.on_loopback && self.trusted.is_none() && self.security.policy.is_none() => {
                MessageSecurityMode::None
            }
            Some(SecurityMode::SignAndEncrypt) | None => MessageSecurityMode::SignAndEncrypt,
        }
    }

    /// The endpoint to use, holding only the token policy that is to be used.
    pub fn choose(&self, endpoints: &[EndpointDescription]) -> Result<EndpointDescription, Failure> {
        let fitting: Vec<_> = endpoints.iter().filter(|endpoint| self.fits(endpoint)).collect();
        if fitting.is_empty() {
            return Err(self.not_offered(endpoints));
        }
        let (endpoint, token) = fitting
            .into_iter()
            .flat_map(|endpoint| endpoint.user_identity_tokens.iter().flatten().map(move |token| (endpoint, token)))
            .filter(|(endpoint, token)| self.can_use(endpoint, token))
            .max_by_key(|(endpoint, token)| {
                let own = token_policy(endpoint, token);
                (rank(policy(endpoint)), own != SecurityPolicy::None, rank(own))
            })
            .ok_or_else(|| {
                Failure::new(match self.login {
                    Some(Login::Password { .. }) => "the server takes no user name and password. Connect without them",
                    Some(Login::Certificate(..)) => "the server takes no user certificate. Connect without it",
                    None => "the server takes no anonymous session. Give a user and a password",
                })
            })?;

        let is_secure = self.mode() != MessageSecurityMode::None;
        let exposes_password = !is_secure && !self.on_loopback && matches!(self.login, Some(Login::Password { .. }));
        // On an unsigned channel the stack encrypts to whatever certificate the session's first reply holds.
        if exposes_password && !self.security.allow_clear_password {
            return Err(Failure::new(
                "with `security = \"none\"` the password is as good as clear text on the network, so it was not sent. \
                 The operator can set `security = \"sign-and-encrypt\"`, or `allow_clear_password = true`",
            ));
        }
        let own = token_policy(endpoint, token);
        if is_secure || self.security.pin.is_some() || (exposes_password && own != SecurityPolicy::None) {
            self.check_certificate(endpoint)?;
        }
        // The stack does not fall back on the endpoint's policy for a user certificate.
        let token = UserTokenPolicy { security_policy_uri: own.to_uri().into(), ..token.clone() };
        Ok(EndpointDescription {
            endpoint_url: self.url.into(),
            user_identity_tokens: Some(vec![token]),
            ..endpoint.clone()
        })
    }

    fn fits(&self, endpoint: &EndpointDescription) -> bool {
        let offered = policy(endpoint);
        endpoint.security_mode == self.mode()
            && match (self.mode(), self.security.policy) {
                (MessageSecurityMode::None, _) => offered == SecurityPolicy::None,
                (_, Some(wanted)) => offered == wanted,
                (_, None) => POLICIES.contains(&offered),
            }
    }

    fn can_use(&self, endpoint: &EndpointDescription, token: &UserTokenPolicy) -> bool {
        let (wanted, needs_own_protection) = match self.login {
            None => (UserTokenType::Anonymous, false),
            Some(Login::Password { .. }) => (UserTokenType::UserName, self.mode() == MessageSecurityMode::Sign),
            Some(Login::Certificate(..)) => (UserTokenType::Certificate, true),
        };
        token.token_type == wanted
            && match token_policy(endpoint, token) {
                SecurityPolicy::Unknown => false,
                SecurityPolicy::None => !needs_own_protection,
                _ => self.login.is_none() || !endpoint.server_certificate.is_null_or_empty(),
            }
    }

    fn check_certificate(&self, endpoint: &EndpointDescription) -> Result<(), Failure> {
        let (url, shown) = (self.url, Fingerprint::of(endpoint.server_certificate.as_ref()));
        let fix = match self.security.pin {
            Some(_) => "correct `server_certificate_sha256`".to_owned(),
            None => format!("run `labgate trust {url}`"),
        };
        match self.trusted {
            Some(trusted) if trusted == shown => Ok(()),
            Some(trusted) => Err(Failure::new(format!(
                "the server's certificate has changed: its SHA-256 is {shown}, not {trusted}. Another device may be \
                 answering at this address. If the certificate was renewed, the operator can {fix}"
            ))),
            None => Err(Failure::new(format!("the server's certificate is not trusted yet. The operator can {fix}"))),
        }
    }

    fn not_offered(&self, endpoints: &[EndpointDescription]) -> Failure {
        let wanted = mode_name(self.mode());
        let policy = self.security.policy.map(|policy| format!(" with {}", policy_name(policy))).unwrap_or_default();
        let fix = match (self.security.mode, self.mode()) {
            (None, MessageSecurityMode::None) => format!("run `labgate trust {}`", self.url),
            _ => "enable that on the server, or set the instrument's `security` and `security_policy`".to_owned(),
        };
        Failure::new(format!(
            "the server does not offer security `{wanted}`{policy}, and labgate uses no other in its place. It offers: \
             {}. The operator can {fix}",
            offers(endpoints).join(", ")
        ))
    }
}

/// Each mode and policy once, in the words of the configuration.
pub(super) fn offers(endpoints: &[EndpointDescription]) -> Vec<String> {
    let names = endpoints.iter().map(|endpoint| match policy(endpoint) {
        SecurityPolicy::None => "none".to_owned(),
        policy => format!("{} ({})", mode_name(endpoint.security_mode), policy_name(policy)),
    });
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

fn mode_name(mode: MessageSecurityMode) -> &'static str {
    match mode {
        MessageSecurityMode::Sign => "sign",
        MessageSecurityMode::SignAndEncrypt => "sign-and-encrypt",
        MessageSecurityMode::None | MessageSecurityMode::Invalid => "none",
    }
}

fn policy_name(policy: SecurityPolicy) -> &'static str {
    match rank(policy) {
        Some(_) => policy.to_uri().rsplit('#').next().unwrap_or_default(),
        None => "a policy that labgate does not use",
    }
}

fn rank(policy: SecurityPolicy) -> Option<usize> {
    POLICIES.iter().position(|known| *known == policy)
}

fn policy(endpoint: &EndpointDescription) -> SecurityPolicy {
    SecurityPolicy::from_uri(endpoint.security_policy_uri.as_ref())
}

fn token_policy(endpoint: &EndpointDescription, token: &UserTokenPolicy) -> SecurityPolicy {
    match token.security_policy_uri.as_ref() {
        "" => policy(endpoint),
        uri => SecurityPolicy::from_uri(uri),
    }
}
