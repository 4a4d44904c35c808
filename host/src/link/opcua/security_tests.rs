//! The rules for a server on another machine, which no test may dial.

use opcua::crypto::SecurityPolicy::{self, Basic128Rsa15, Basic256Sha256};
use opcua::types::MessageSecurityMode::{self, Sign, SignAndEncrypt};
use opcua::types::{EndpointDescription, UserTokenPolicy, UserTokenType};

use super::pki::{Fingerprint, Login};
use super::security::{Security, Terms};
use crate::config::SecurityMode;

const CERTIFICATE: &[u8] = b"the server's";
const CLEAR: SecurityPolicy = SecurityPolicy::None;

fn endpoint(mode: MessageSecurityMode, policy: SecurityPolicy, tokens: &[SecurityPolicy]) -> EndpointDescription {
    let token = |policy: &SecurityPolicy| UserTokenPolicy {
        token_type: UserTokenType::UserName,
        security_policy_uri: policy.to_uri().into(),
        ..UserTokenPolicy::default()
    };
    EndpointDescription {
        security_mode: mode,
        security_policy_uri: policy.to_uri().into(),
        server_certificate: CERTIFICATE.to_vec().into(),
        user_identity_tokens: Some(tokens.iter().map(token).collect()),
        ..EndpointDescription::default()
    }
}

fn plain(tokens: &[SecurityPolicy]) -> EndpointDescription {
    endpoint(MessageSecurityMode::None, CLEAR, tokens)
}

fn asking(mode: SecurityMode, allow_clear_password: bool) -> Security {
    Security { mode: Some(mode), allow_clear_password, ..Security::default() }
}

/// The mode, and the policy that protects the password.
fn remote(
    security: &Security,
    trusted: Option<&[u8]>,
    offered: &[EndpointDescription],
) -> Result<(MessageSecurityMode, SecurityPolicy), String> {
    let login = Login::Password { user: "operator".into(), password: "secret".into() };
    let trusted = trusted.map(Fingerprint::of);
    let terms = Terms { url: "opc.tcp://lab:4840", security, login: Some(&login), trusted, on_loopback: false };
    let chosen = terms.choose(offered).map_err(|failure| failure.message)?;
    let token = chosen.find_policy(UserTokenType::UserName).unwrap();
    Ok((chosen.security_mode, SecurityPolicy::from_uri(token.security_policy_uri.as_ref())))
}

#[test]
fn by_default_another_machine_needs_encryption_and_a_trusted_certificate() {
    let (default, trusted) = (Security::default(), Some(CERTIFICATE));
    let offered = [
        plain(&[Basic256Sha256]),
        endpoint(Sign, Basic256Sha256, &[Basic256Sha256]),
        endpoint(SignAndEncrypt, Basic128Rsa15, &[CLEAR]),
        endpoint(SignAndEncrypt, Basic256Sha256, &[CLEAR]),
    ];
    assert_eq!(remote(&default, trusted, &offered), Ok((SignAndEncrypt, CLEAR)));
    assert!(remote(&default, None, &offered).unwrap_err().contains("labgate trust opc.tcp://lab:4840"));
    assert!(remote(&default, Some(b"another"), &offered).unwrap_err().contains("has changed"));
    for trusted in [None, trusted] {
        assert!(remote(&default, trusted, &offered[..3]).unwrap_err().contains("does not offer"));
    }
}

#[test]
fn without_security_a_password_needs_the_operators_word() {
    for token in [CLEAR, Basic256Sha256] {
        let choose = |allowed| remote(&asking(SecurityMode::None, allowed), Some(CERTIFICATE), &[plain(&[token])]);
        assert!(choose(false).unwrap_err().contains("allow_clear_password"));
        assert_eq!(choose(true), Ok((MessageSecurityMode::None, token)));
    }
}

#[test]
fn a_password_is_encrypted_where_it_can_be_and_only_to_a_trusted_certificate() {
    let (security, offered) = (asking(SecurityMode::None, true), [plain(&[CLEAR, Basic256Sha256, CLEAR])]);
    assert_eq!(remote(&security, Some(CERTIFICATE), &offered).unwrap().1, Basic256Sha256);
    assert!(remote(&security, None, &offered).unwrap_err().contains("not trusted"));
    assert!(remote(&security, Some(b"another"), &offered).unwrap_err().contains("has changed"));
}

#[test]
fn signing_alone_never_carries_a_clear_password() {
    let offered = [endpoint(Sign, Basic256Sha256, &[CLEAR])];
    let refusal = remote(&asking(SecurityMode::Sign, false), Some(CERTIFICATE), &offered).unwrap_err();
    assert!(refusal.contains("takes no user name"), "{refusal}");
}
