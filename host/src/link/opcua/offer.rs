//! What a server offers before any session, and the operator's trust in it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use opcua::client::Client;
use opcua::crypto::X509;
use opcua::types::{ByteString, EndpointDescription, MessageSecurityMode};
use serde::Serialize;
use url::Url;

use super::pki::{Fingerprint, Pki};
use super::transport::{DEFAULT_PORT, Dial};
use super::{chain, client, pki, security};
use crate::link::Address;
use labgate_model::Failure;
use labgate_model::text::excerpt;

/// A server's endpoints. They come unsigned, so they prove nothing.
pub struct Offer {
    pub(super) endpoints: Vec<EndpointDescription>,
    /// The URL that answered.
    pub(super) dial: String,
    pub(super) on_loopback: bool,
    /// Where a trusted certificate may be: under this address, then under any other spelling of it.
    pub(super) trust_files: Vec<PathBuf>,
    pki: Pki,
}

/// A server's certificate, as shown to the operator.
#[derive(Serialize)]
pub struct Certificate {
    pub subject: String,
    pub valid_from: String,
    pub valid_until: String,
    /// By this machine's clock. Neither keeps it from being trusted.
    pub expired: bool,
    pub not_yet_valid: bool,
    pub sha256: String,
    /// The server's modes and policies.
    pub offers: Vec<String>,
}

impl Offer {
    pub async fn fetch(url: &str, pki: &Pki, timeout: Duration) -> Result<Self, Failure> {
        let fetched = async {
            let malformed = || Failure::new("this is not an OPC UA address. Write it as opc.tcp://HOST:PORT");
            let address = Address::parse(url, Some(DEFAULT_PORT)).map_err(Failure::new)?;
            let Address::Opcua { host, port, .. } = &address else { return Err(malformed()) };
            let found = tokio::net::lookup_host(format!("{host}:{port}")).await.map_err(|error| {
                Failure::new(format!("the host name cannot be looked up ({error}). Check its spelling"))
            })?;
            let found: Vec<_> = found.collect();
            let on_loopback = !found.is_empty() && found.iter().all(|one| one.ip().to_canonical().is_loopback());
            let mut dial = Url::parse(&address.to_string()).map_err(|_| malformed())?;
            let mut trust_files = vec![pki.trust_file(address.endpoint().as_str())];
            if on_loopback {
                // The stack would look the name up again, and might be led off this machine.
                dial.set_ip_host(found[0].ip()).map_err(|()| malformed())?;
                trust_files.push(pki.trust_file(&format!("127.0.0.1:{port}")));
            }
            let (dial, mut endpoints) = discover(&client::client(pki, timeout, false)?, dial, &found).await?;
            endpoints.iter_mut().for_each(|endpoint| chain::keep_first(&mut endpoint.server_certificate));
            Ok(Self { endpoints, dial, on_loopback, trust_files, pki: pki.clone() })
        };
        tokio::time::timeout(timeout, fetched).await.unwrap_or_else(|_| Err(client::silent(timeout)))
    }

    /// The certificate that the operator trusts at this address.
    pub fn trusted(&self) -> Result<Option<Fingerprint>, Failure> {
        self.trust_files.iter().find_map(|path| pki::read_trusted(path).transpose()).transpose()
    }

    pub fn fingerprint(&self) -> Result<Fingerprint, Failure> {
        Ok(Fingerprint::of(self.der()?.as_ref()))
    }

    pub fn certificate(&self) -> Result<Certificate, Failure> {
        let certificate = parse(self.der()?)?;
        let now = jiff::Timestamp::now().as_second();
        Ok(Certificate {
            subject: certificate.subject_name(),
            valid_from: certificate.not_before().map(|time| time.to_rfc3339()).unwrap_or_default(),
            valid_until: certificate.not_after().map(|time| time.to_rfc3339()).unwrap_or_default(),
            expired: certificate.not_after().is_ok_and(|time| time.timestamp() < now),
            not_yet_valid: certificate.not_before().is_ok_and(|time| time.timestamp() > now),
            sha256: self.fingerprint()?.to_string(),
            offers: security::offers(&self.endpoints),
        })
    }

    /// Trusts this certificate at this address, in place of any other. Only the command line may call it.
    pub async fn trust(&self) -> Result<(), Failure> {
        let (der, path) = (self.der()?, &self.trust_files[0]);
        self.pki.prepare(parse(der)?).await?;
        pki::write(path, der.as_ref())
            .map_err(|error| Failure::new(format!("cannot write {}: {error:#}", path.display())))
    }

    fn der(&self) -> Result<&ByteString, Failure> {
        let holders = self.endpoints.iter().filter(|endpoint| !endpoint.server_certificate.is_null_or_empty());
        let best = holders.max_by_key(|one| (one.security_mode != MessageSecurityMode::None, one.security_level));
        best.map(|endpoint| &endpoint.server_certificate).ok_or_else(|| {
            Failure::new("the server has no certificate. Give it one, or set the instrument's `security = \"none\"`")
        })
    }
}

pub(super) fn parse(der: &ByteString) -> Result<X509, Failure> {
    X509::from_byte_string(der)
        .map_err(|_| Failure::new("the server's certificate cannot be read. Give it an X.509 certificate in DER form"))
}

/// The stack dials only a name's first address, while `localhost` has two and many servers listen on one.
async fn discover(
    client: &Client,
    mut dial: Url,
    addresses: &[SocketAddr],
) -> Result<(String, Vec<EndpointDescription>), Failure> {
    let mut others = addresses.iter().skip(1);
    loop {
        let error = match client.get_server_endpoints_from_url(Dial { url: dial.to_string(), key: None }).await {
            Ok(endpoints) => return Ok((dial.into(), endpoints)),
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
