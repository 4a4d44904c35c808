//! The head of the chain, signed, to be kept elsewhere.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::{Ledger, files};

const FORMAT: &str = "labgate-checkpoint-1";

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    format: String,
    ledger_id: String,
    pub seq: u64,
    sha256: String,
    timestamp_utc: String,
    #[serde(with = "hex")]
    pub public_key: [u8; 32],
    #[serde(with = "hex")]
    signature: [u8; 64],
}

/// How the ledger stands to a checkpoint.
#[derive(Debug, Serialize)]
pub struct Compared {
    pub status: &'static str,
    pub finding: String,
    pub seq: u64,
    pub timestamp_utc: String,
    pub public_key: String,
}

impl Ledger {
    /// Verifies the ledger and signs its head with the key in `key_file`, which is made if there is none.
    pub fn checkpoint(&self, key_file: &Path) -> anyhow::Result<Checkpoint> {
        let verification = self.verify()?;
        if let Some(bad) = verification.first_bad {
            bail!("nothing was signed, as the ledger is damaged: {}, line {}: {}", bad.file, bad.line, bad.problem);
        }
        let Some((ledger_id, head)) = verification.ledger_id.zip(verification.head) else {
            bail!("{} has no chained record to sign yet", self.dir.display());
        };
        // Or a power cut could take the last observations, and look like a cut-off tail. An archive may be read-only.
        if let Some(Ok(newest)) = files::list(&self.dir)?.pop().map(|path| File::options().append(true).open(path)) {
            newest.sync_data().context("cannot sync the ledger")?;
        }
        if !key_file.exists() {
            make_key(key_file).with_context(|| format!("cannot create {}", key_file.display()))?;
        }
        let key = read_key(key_file)?;
        let mut checkpoint = Checkpoint {
            format: FORMAT.into(),
            ledger_id,
            seq: head.seq,
            sha256: head.sha256,
            timestamp_utc: format!("{:.6}", jiff::Timestamp::now()),
            public_key: key.verifying_key().to_bytes(),
            signature: [0; 64],
        };
        checkpoint.signature = key.sign(&checkpoint.message()?).to_bytes();
        Ok(checkpoint)
    }
}

impl Checkpoint {
    /// No value holds white space, so whatever mail or an editor has added can go.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let checkpoint: Self = serde_json::from_str(&text.split_whitespace().collect::<String>())?;
        ensure!(checkpoint.format == FORMAT, "its format is not {FORMAT}");
        Ok(checkpoint)
    }

    /// The public half of the key in `key_file`.
    pub fn public_key_in(key_file: &Path) -> anyhow::Result<[u8; 32]> {
        Ok(read_key(key_file)?.verifying_key().to_bytes())
    }

    pub fn check_signature(&self, trusted: &[u8; 32]) -> anyhow::Result<()> {
        let [named, wanted] = [&self.public_key, trusted].map(hex::encode);
        ensure!(named == wanted, "the checkpoint names the key {named}, and not the trusted key {wanted}");
        let (message, signature) = (self.message()?, Signature::from_bytes(&self.signature));
        VerifyingKey::from_bytes(trusted)
            .and_then(|key| key.verify_strict(&message, &signature))
            .map_err(|_| anyhow!("the checkpoint's signature is wrong: it was altered, or not signed with {wanted}"))
    }

    fn message(&self) -> serde_json::Result<Vec<u8>> {
        let mut keys: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(self)?)?;
        keys.remove("signature");
        serde_json_canonicalizer::to_vec(&keys)
    }

    /// Nothing was bad when this was signed, so a later acknowledgement excuses nothing before it.
    pub(super) fn is_at(&self, chain: &Chain) -> bool {
        let signed = (self.seq, &self.sha256, &self.ledger_id);
        chain.bad.is_empty() && chain.head.as_ref().is_some_and(|it| (it.seq, &it.sha256, &it.ledger_id) == signed)
    }

    pub(super) fn compare(&self, chain: &Chain, reached: bool) -> Compared {
        let (seq, last) = (self.seq, chain.head.as_ref().map_or(0, |head| head.seq));
        let (status, finding) = if reached {
            ("matches", format!("the chain up to seq {seq} is as it was signed"))
        } else if chain.head.as_ref().is_some_and(|head| head.ledger_id != self.ledger_id) {
            ("other_ledger", "it was signed for another ledger, or this one was replaced".into())
        } else if last < seq {
            ("cut_off", format!("the tail was cut off: seq {seq} was signed, and the intact records end at {last}"))
        } else {
            ("rewritten", format!("the history up to seq {seq} has changed since it was signed"))
        };
        let (timestamp_utc, public_key) = (self.timestamp_utc.clone(), hex::encode(self.public_key));
        Compared { status, finding, seq, timestamp_utc, public_key }
    }
}

fn read_key(path: &Path) -> anyhow::Result<SigningKey> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    SigningKey::from_pkcs8_pem(&text)
        .map_err(|_| anyhow!("{} is not an Ed25519 key in PEM form. Restore it, or move it away", path.display()))
}

/// A temporary file is its owner's alone from the start. Of two processes that race, one key wins.
fn make_key(path: &Path) -> anyhow::Result<()> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("no random numbers: {error}"))?;
    let pem = SigningKey::from_bytes(&secret).to_pkcs8_pem(Default::default()).map_err(|error| anyhow!("{error}"))?;
    let dir = path.parent().unwrap_or(".".as_ref());
    fs::create_dir_all(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(pem.as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error.into()),
        _ => Ok(super::append::sync_dir(dir)?),
    }
}
