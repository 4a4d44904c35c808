//! The files that a report's records name, checked against their hashes. A picture that matches goes into the page.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::evidence::RecordView;
use crate::home::Home;
use labgate_model::event::Saved;
use labgate_model::text::excerpt;

const MAX_PICTURE_BYTES: u64 = 2 << 20;
const MAX_EMBEDDED_BYTES: u64 = 20 << 20;
const MAX_CHECKED_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 5000;

#[derive(Default, Serialize)]
pub struct Files {
    listed: Vec<Listed>,
    unlisted: usize,
    embedded_bytes: u64,
    checked_bytes: u64,
}

#[derive(Serialize)]
struct Listed {
    name: String,
    folder: String,
    sha256: String,
    bytes: u64,
    state: &'static str,
    is_sound: bool,
    caption: String,
    simulated: bool,
    /// A PNG in base64.
    picture: Option<String>,
}

impl Files {
    pub fn add(&mut self, home: &Home, saved: &Saved, view: &RecordView) {
        if self.listed.len() >= MAX_FILES {
            self.unlisted += 1;
            return;
        }
        let saved = Saved { path: home.locate_artifact(&saved.path).display().to_string(), ..saved.clone() };
        let (state, picture) = match self.check(&saved) {
            Ok(checked) => checked,
            Err(error) if error.kind() == io::ErrorKind::NotFound => ("missing", None),
            Err(_) => ("cannot be read", None),
        };
        let path = Path::new(&saved.path);
        self.listed.push(Listed {
            name: excerpt(&path.file_name().unwrap_or_default().to_string_lossy(), 200),
            folder: excerpt(&path.parent().unwrap_or(path).to_string_lossy(), 400),
            sha256: excerpt(&saved.sha256, 64),
            bytes: saved.bytes,
            state,
            is_sound: state.starts_with("matches"),
            caption: excerpt(&[&view.shown_time(), view.alias(), &view.event.operation].join(" "), 200),
            simulated: view.event.simulated,
            picture,
        });
    }

    fn check(&mut self, Saved { path, sha256, bytes }: &Saved) -> io::Result<(&'static str, Option<String>)> {
        let found = std::fs::metadata(path)?;
        if !found.is_file() || found.len() != *bytes {
            return Ok(("changed", None));
        } else if self.checked_bytes + bytes > MAX_CHECKED_BYTES {
            return Ok(("not checked: past the report's limit", None));
        }
        self.checked_bytes += bytes;
        let mut file = File::open(path)?.take(*bytes);
        let mut hash = Sha256::new();
        // The bytes that go into the page are the very ones that were hashed.
        let mut head = Vec::new();
        let mut block = Vec::new();
        (&mut file).take(MAX_PICTURE_BYTES).read_to_end(&mut head)?;
        hash.update(&head);
        while (&mut file).take(1 << 20).read_to_end(&mut block)? > 0 {
            hash.update(std::mem::take(&mut block));
        }
        Ok(if hex::encode(hash.finalize()) != *sha256 {
            ("changed", None)
        } else if !head.starts_with(b"\x89PNG\r\n\x1a\n") {
            ("matches", None)
        } else if *bytes > MAX_PICTURE_BYTES || self.embedded_bytes + bytes > MAX_EMBEDDED_BYTES {
            ("matches; no room to show it", None)
        } else {
            self.embedded_bytes += bytes;
            ("matches", Some(BASE64_STANDARD.encode(head)))
        })
    }
}
