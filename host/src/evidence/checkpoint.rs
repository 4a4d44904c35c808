//! A checkpoint's file, and the key to trust it by.

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::home::Home;
use crate::input::Text;
use labgate_ledger::Checkpoint;

const MAX_BYTES: u64 = 64 << 10;

pub fn key_file(home: &Home) -> PathBuf {
    home.root.join("pki").join("checkpoint-key.pem")
}

/// The checkpoint's own key is never trusted unasked: a forger would supply one too.
pub fn own_key(home: &Home, checkpoint: &Checkpoint) -> anyhow::Result<[u8; 32]> {
    let path = key_file(home);
    let own = path.exists().then(|| Checkpoint::public_key_in(&path)).transpose()?;
    own.filter(|own| *own == checkpoint.public_key).with_context(|| {
        format!(
            "the checkpoint names the key {}, which is not this machine's. Anyone can sign with a key of their own, so \
             get the public key from a source that you trust, and give it with --key",
            hex::encode(checkpoint.public_key)
        )
    })
}

pub fn given_key(key: &str) -> anyhow::Result<[u8; 32]> {
    let digits = |text: &str| <[u8; 32] as hex::FromHex>::from_hex(text.split_whitespace().collect::<String>()).ok();
    let key = digits(key).or_else(|| digits(Text::read(key.as_ref(), MAX_BYTES).ok()?.lossy()));
    key.context("--key takes the public key's 64 hexadecimal digits, or a file that holds only those")
}

pub fn read(path: &Path) -> anyhow::Result<Checkpoint> {
    let checkpoint = Checkpoint::parse(Text::read(path, MAX_BYTES)?.lossy());
    checkpoint.with_context(|| format!("cannot read {} as the output of `labgate witness checkpoint`", path.display()))
}
