//! `labgate trust`: the operator's word that a certificate belongs to an OPC UA server.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::anyhow;
use clap::Args;
use serde_json::json;

use super::global::{Exit, Global};
use super::output;
use crate::bench::Names;
use crate::link::Address;
use crate::link::opcua::{Certificate, Fingerprint, Offer, Pki};

const TIMEOUT: Duration = Duration::from_secs(30);
const QUESTION: &str = "Does the instrument itself show this SHA-256, so that it can be trusted?";

#[derive(Args)]
#[command(after_help = examples!["labgate trust viscometer", "labgate trust opc.tcp://192.168.1.30:4840"])]
pub struct Trust {
    /// An instrument's alias, or opc.tcp://HOST:PORT
    #[arg(value_name = "ALIAS|ADDRESS")]
    server: String,
    /// Trust without asking, if the certificate has this fingerprint
    #[arg(long, value_name = "SHA256")]
    fingerprint: Option<Fingerprint>,
}

pub async fn run(global: &Global, Trust { server, fingerprint }: Trust) -> Result<(), Exit> {
    let (address, pin) = if server.contains(':') {
        (Address::parse(&server, Some(4840)).map_err(|why| Exit::Usage(anyhow!(why)))?, None)
    } else {
        let bench = global.bench().await?;
        let instrument = Names::default().find(&bench, &server).await.map_err(|why| Exit::Usage(why.into()))?;
        (instrument.address.clone(), instrument.config.server_certificate_sha256.clone())
    };
    if !matches!(address, Address::Opcua { .. }) {
        return Err(Exit::Usage(anyhow!("{address} is no OPC UA server, so it has no certificate")));
    }
    let (url, pki) = (address.to_string(), Pki::in_home(&global.home()?.root));
    let offer = Offer::fetch(&url, &pki, TIMEOUT).await.map_err(|failure| failure.about(&url))?;
    let (certificate, shown, before) = (offer.certificate()?, offer.fingerprint()?, offer.trusted()?);
    let replaces = before.filter(|before| *before != shown).map(|before| before.to_string());
    if !global.json {
        show(&url, &certificate, replaces.as_deref());
    }

    let refusal = match fingerprint {
        _ if pin.is_some_and(|pin| pin.parse() != Ok(shown)) => {
            Some("the configuration pins another certificate; correct `server_certificate_sha256`")
        }
        Some(expected) => (expected != shown).then_some("the server's certificate has another fingerprint"),
        None if before == Some(shown) => None,
        None if global.json || !std::io::stdin().is_terminal() => {
            Some("compare the SHA-256 with the one on the instrument, and give it with --fingerprint")
        }
        None => (output::confirm(QUESTION)? != Some(true)).then_some("the answer was not yes"),
    };
    if refusal.is_none() {
        offer.trust().await?;
    }
    let own = pki.client_certificate().display().to_string();
    if global.json {
        output::json(&json!({
            "server_url": url,
            "certificate": certificate,
            "replaces": replaces,
            "trusted": refusal.is_none(),
            "client_certificate": refusal.is_none().then_some(own),
        }))?;
    } else if refusal.is_none() {
        output::line(&format!("Trusted. The server may in turn have to be told to trust {own}"));
    }
    refusal.map_or(Ok(()), |why| Err(anyhow!("nothing was trusted: {why}").into()))
}

fn show(url: &str, certificate: &Certificate, replaces: Option<&str>) {
    output::line(&format!("Server    {url}"));
    output::line(&format!("Subject   {}", certificate.subject));
    let remark = match certificate {
        Certificate { expired: true, .. } => " (expired; it can still be trusted)",
        Certificate { not_yet_valid: true, .. } => " (not yet valid; it can still be trusted)",
        _ => "",
    };
    output::line(&format!("Valid     {} to {}{remark}", certificate.valid_from, certificate.valid_until));
    output::line(&format!("Offers    {}", certificate.offers.join(", ")));
    output::line(&format!("SHA-256   {}", certificate.sha256));
    if let Some(old) = replaces {
        output::line(&format!("Replaces  {old}, which is trusted now"));
    }
}
