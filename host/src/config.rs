//! The operator's configuration, and the line that each of its values came from.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use toml::de::{DeTable, DeValue};

use crate::plan::Object;
use crate::schema::{Problem, Schema};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Who answers for this bench; goes into every ledger record.
    pub operator: Option<String>,
    pub instruments: BTreeMap<String, InstrumentConfig>,
    pub connect: Option<Connect>,
    /// Each rule's settings, under its name.
    pub rules: BTreeMap<String, Object>,
    #[serde(skip)]
    pub source: Source,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InstrumentConfig {
    pub driver: String,
    pub address: String,
    pub model: Option<String>,
    pub serial: Option<String>,
    pub description: Option<String>,
    pub user: Option<String>,
    pub password_env: Option<String>,
    /// How long to wait for a connection or a reply.
    #[schemars(range(min = 0.05, max = 600))]
    pub timeout_s: Option<f64>,
    /// For the driver.
    pub settings: Option<Object>,
    /// False for an instrument that an agent has connected to.
    #[serde(skip, default = "yes")]
    pub from_operator: bool,
}

fn yes() -> bool {
    true
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connect {
    /// Where an agent may connect besides the configured instruments. None is any loopback address.
    pub allow: Option<Vec<String>>,
}

impl Config {
    /// Reads the file that the operator named, or else the default one if it exists.
    pub fn load(named: Option<&Path>, default: &Path) -> anyhow::Result<Self> {
        if named.is_none() && !default.try_exists().with_context(|| format!("cannot read {}", default.display()))? {
            return Ok(Self { source: Source { path: default.into(), text: String::new() }, ..Self::default() });
        }
        let source = Source::read(named.unwrap_or(default))?;
        let json = source.json()?;
        Schema::of::<Self>().check(&json).map_err(|problem| source.explain(problem))?;
        Ok(Self { source, ..serde_json::from_value(json)? })
    }
}

/// A TOML file, kept so that a mistake found later can be given its line.
#[derive(Default, Clone)]
pub struct Source {
    pub path: PathBuf,
    text: String,
}

impl Source {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut text = String::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
            .with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(text.len() as u64 <= MAX_BYTES, "{} is larger than the limit of 1 MiB", path.display());
        Ok(Self { path: path.into(), text })
    }

    pub fn json(&self) -> anyhow::Result<serde_json::Value> {
        toml::from_str(&self.text).map_err(|error| self.at(error.span().map(|span| span.start), error.message()))
    }

    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(&self.text))
    }

    /// `FILE:LINE: MESSAGE`, at the deepest part of the problem's path that the file has.
    pub fn explain(&self, problem: Problem) -> anyhow::Error {
        let root = DeTable::parse(&self.text).map(|table| DeValue::Table(table.into_inner()));
        let (mut value, mut offset) = (root.as_ref().ok(), None);
        for key in problem.path.split('/').skip(1) {
            let child = value.and_then(|value| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)));
            offset = child.map(|child| child.span().start).or(offset);
            value = child.map(|child| child.get_ref());
        }
        self.at(offset, &problem.message)
    }

    fn at(&self, offset: Option<usize>, message: &str) -> anyhow::Error {
        match offset.and_then(|offset| self.text.get(..offset)) {
            Some(before) => anyhow!("{}:{}: {message}", self.path.display(), 1 + before.matches('\n').count()),
            None => anyhow!("{}: {message}", self.path.display()),
        }
    }
}
