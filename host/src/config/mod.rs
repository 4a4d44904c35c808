//! The operator's configuration.

mod source;
mod whole;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use source::Source;
pub use whole::{LastInForce, check_whole};

use crate::gate::Policy;
use crate::plugin::{Choice, Choices};
use crate::schema::{Problem, Schema};
use labgate_model::Object;
use labgate_model::text::{excerpt, nearest};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Who answers for this bench; goes into every ledger record.
    pub operator: Option<String>,
    pub instruments: BTreeMap<String, InstrumentConfig>,
    pub connect: Option<Connect>,
    pub ask: Policy,
    /// Each rule's settings, under its name.
    pub rules: BTreeMap<String, Object>,
    pub plugins: Choices,
    #[serde(skip)]
    pub source: Source,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InstrumentConfig {
    pub driver: String,
    pub address: String,
    pub model: Option<String>,
    /// One of the driver's models, which stands in for a device that the driver does not know.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub treat_as: Option<String>,
    pub serial: Option<String>,
    /// Another device on the bench gives the same serial number, as some makes all do.
    #[serde(default)]
    pub shares_serial: bool,
    pub description: Option<String>,
    pub user: Option<String>,
    pub password_env: Option<String>,
    /// An X.509 log-in, with `user_key`. Relative paths start in `pki/`.
    pub user_certificate: Option<PathBuf>,
    pub user_key: Option<PathBuf>,
    pub security: Option<SecurityMode>,
    pub security_policy: Option<SecurityPolicyName>,
    /// The only server certificate to accept.
    pub server_certificate_sha256: Option<String>,
    /// Lets a password leave this machine with `security = "none"`.
    pub allow_clear_password: Option<bool>,
    /// How long to wait for a connection or a reply.
    #[schemars(range(min = 0.05, max = 600))]
    pub timeout_s: Option<f64>,
    /// An emergency stop leaves it running, as a freezer must be.
    #[serde(default)]
    pub exempt_from_stop: bool,
    /// It goes to its safe state when the MCP client goes.
    #[serde(default)]
    pub safe_on_disconnect: bool,
    /// For the driver.
    pub settings: Option<Object>,
    /// A TOML file that holds `settings`, relative to the configuration file.
    pub settings_file: Option<PathBuf>,
    /// False for an instrument that an agent has connected to.
    #[serde(skip, default = "yes")]
    pub from_operator: bool,
    /// True for a simulator of the demo, which does not outlast its process.
    #[serde(skip)]
    pub is_fleeting: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SecurityMode {
    None,
    Sign,
    SignAndEncrypt,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub enum SecurityPolicyName {
    Basic256Sha256,
    #[serde(rename = "Aes128_Sha256_RsaOaep")]
    Aes128Sha256RsaOaep,
    #[serde(rename = "Aes256_Sha256_RsaPss")]
    Aes256Sha256RsaPss,
}

/// An instrument's table without the keys that have no bearing on whether and how it is stopped. One that may be a
/// misspelling of another key stays, and so keeps the table from being used.
fn for_stopping(table: &serde_json::Value) -> serde_json::Value {
    const IRRELEVANT: [&str; 4] = ["description", "timeout_s", "safe_on_disconnect", "shares_serial"];
    let schema = Schema::json_of::<InstrumentConfig>();
    let keys = || schema["properties"].as_object().into_iter().flat_map(|known| known.keys());
    let matters = |key: &str| nearest(key, keys()).is_some_and(|meant| !IRRELEVANT.contains(&&meant[..]));
    table
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| matters(key))
        .map(|(key, value)| (key, value.clone()))
        .collect()
}

fn yes() -> bool {
    true
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connect {
    /// Where an agent may connect besides the configured instruments. None is nowhere or, if there are none, any
    /// loopback address.
    pub allow: Option<Vec<String>>,
}

impl Config {
    /// Reads the file that the operator named, or else the default one if it exists.
    pub fn load(named: Option<&Path>, default: &Path) -> anyhow::Result<Self> {
        if named.is_none() && !default.try_exists().with_context(|| format!("cannot read {}", default.display()))? {
            return Ok(Self { source: Source::absent(default), ..Self::default() });
        }
        let source = Source::read(named.unwrap_or(default))?;
        Self::from_json(source.json()?, source)
    }

    /// For a stop: each instrument whose own table is sound, whatever else is wrong, and the others with their faults.
    pub fn salvage(named: Option<&Path>, default: &Path) -> anyhow::Result<(Self, Vec<(String, String)>)> {
        let error = match Self::load(named, default) {
            Ok(config) => return Ok((config, Vec::new())),
            Err(error) => error,
        };
        let source = Source::read(named.unwrap_or(default))?;
        tracing::warn!("going on past a mistake in the configuration: {}", excerpt(&format!("{error:#}"), 1000));
        let readable = source.salvage()?;
        let connect = Option::deserialize(&readable["connect"]).unwrap_or(Some(Connect { allow: Some(Vec::new()) }));
        let plugins = readable["plugins"].as_object().into_iter().flatten();
        let plugins = plugins.map(|(name, table)| (name.clone(), Choice::salvage(table))).collect();
        let (mut config, mut unusable) =
            (Self { connect, plugins, source: source.clone(), ..Self::default() }, Vec::new());
        for (alias, table) in readable["instruments"].as_object().into_iter().flatten() {
            let read = |table| Self::from_json(serde_json::json!({"instruments": {alias: table}}), source.clone());
            match read(table.clone()).or_else(|error| read(for_stopping(table)).map_err(|_| error)) {
                Ok(alone) => config.instruments.extend(alone.instruments),
                Err(error) => unusable.push((alias.clone(), format!("{error:#}"))),
            }
        }
        Ok((config, unusable))
    }

    /// The `operator` of a file, if that much of it can be read.
    pub fn operator_in(file: &Path) -> Option<String> {
        Source::read(file).ok()?.salvage_text("operator")
    }

    /// The settings of the rules that are not switched off.
    pub fn rules_in_use(&self) -> BTreeMap<String, Object> {
        let mut rules = self.rules.clone();
        rules.retain(|name, _| !self.plugins.get(name).is_some_and(Choice::is_off));
        rules
    }

    fn from_json(json: serde_json::Value, source: Source) -> anyhow::Result<Self> {
        let json = Schema::of::<Self>().read(json).map_err(|problem| source.explain(problem))?;
        let mut config = Self { source, ..serde_json::from_value(json)? };
        config.read_settings_files()?;
        Ok(config)
    }

    fn read_settings_files(&mut self) -> anyhow::Result<()> {
        for (alias, instrument) in &mut self.instruments {
            let Some(file) = &instrument.settings_file else { continue };
            let here = |why| self.source.explain(Problem::new(format!("/instruments/{alias}/settings_file"), why));
            if instrument.settings.is_some() {
                return Err(here("give `settings` or `settings_file`, not both".into()));
            }
            let path = self.source.path.parent().unwrap_or(Path::new("")).join(file);
            let included = Source::read(&path).map_err(|error| here(format!("{error:#}")))?;
            instrument.settings = Some(serde_json::from_value(included.json()?)?);
            self.source.included.push((format!("/instruments/{alias}/settings"), included));
        }
        Ok(())
    }
}
