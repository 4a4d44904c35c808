//! The demo's instruments, and how a command finds those of a `serve --demo` that is running.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::bench::Salvage;
use crate::config::{Config, InstrumentConfig};
use crate::gate::Latch;
use crate::home::Home;
use crate::input;
use crate::schema::Problem;

/// A server's instruments and rule files are in `OFFER` while it holds `LOCK`. Windows lets nobody read a locked file.
const OFFER: &str = "simulators.json";
const LOCK: &str = "simulators.lock";
const MAX_BYTES: u64 = 64 << 10;

/// What a server's `--config` and `--plugins` name.
#[derive(Default, Serialize, Deserialize)]
pub struct RuleFiles {
    pub config: Option<PathBuf>,
    pub plugins: Option<PathBuf>,
}

pub struct Simulators {
    /// As under `[instruments]`.
    tables: Value,
    /// Those of the server that runs them in another process, so that a command meets the same limits as its agent.
    pub rule_files: RuleFiles,
    /// None if they run in another process. They stop when this is dropped.
    own: Option<labgate_sim::Bench>,
    _lock: Option<File>,
}

impl Simulators {
    pub async fn start() -> anyhow::Result<Self> {
        let own = labgate_sim::Bench::start().await?;
        let table = |labgate_sim::Instrument { alias, driver, model, address, description }| {
            // An OPC UA server tells its channels itself.
            let model = Some(model).filter(|_| !address.starts_with("opc.tcp:"));
            (alias, json!({"driver": driver, "address": address, "model": model, "description": description}))
        };
        let tables = own.instruments().into_iter().map(table).collect();
        Ok(Self { tables, rule_files: RuleFiles::default(), own: Some(own), _lock: None })
    }

    /// New ones, which commands in the same home then use too. Of several servers, the first is theirs.
    pub async fn for_server(home: &Home, rule_files: RuleFiles) -> anyhow::Result<Self> {
        // These simulators are new, so no earlier stop is about them.
        let latch = Latch::new(&home.root);
        latch.reset(&latch.stored()?)?;
        let simulators = Self::start().await?;
        let lock = simulators.offer(home, rule_files);
        let lock = lock.inspect_err(|why| tracing::warn!("`labgate call --demo` will not reach this server: {why:#}"));
        Ok(Self { _lock: lock.ok(), ..simulators })
    }

    fn offer(&self, home: &Home, RuleFiles { config, plugins }: RuleFiles) -> anyhow::Result<File> {
        std::fs::create_dir_all(&home.root)?;
        let lock = File::create(home.root.join(LOCK))?;
        lock.try_lock().context("another is running")?;
        let whole = |path: Option<PathBuf>| path.map(std::path::absolute).transpose();
        let rule_files = RuleFiles { config: whole(config)?, plugins: whole(plugins)? };
        crate::replace_file(&home.root.join(OFFER), &serde_json::to_vec(&(&self.tables, rule_files))?)?;
        Ok(lock)
    }

    /// Those of the server in this home if one is running, or else new ones.
    pub async fn for_command(home: &Home) -> anyhow::Result<Self> {
        match Self::served(home) {
            Some(served) => served,
            None => Self::start().await,
        }
    }

    /// Those of the server in this home, if one is running.
    pub fn served(home: &Home) -> Option<anyhow::Result<Self>> {
        Self::are_served(home).then(|| {
            let (tables, rule_files) = serde_json::from_slice(&input::read(&home.root.join(OFFER), MAX_BYTES)?)?;
            Ok(Self { tables, rule_files, own: None, _lock: None })
        })
    }

    fn instruments(&self) -> serde_json::Result<BTreeMap<String, InstrumentConfig>> {
        let mut instruments = BTreeMap::<String, InstrumentConfig>::deserialize(&self.tables)?;
        instruments.values_mut().for_each(|instrument| instrument.is_fleeting = true);
        Ok(instruments)
    }

    /// For a stop, which the demo's configuration has no say in.
    pub async fn salvage(&self, home: &Home) -> Salvage {
        let instruments = self.instruments().unwrap_or_default();
        Salvage::of(home, Config { instruments, ..Config::default() }, self.rule_files.plugins.as_deref()).await
    }

    pub fn are_served(home: &Home) -> bool {
        let is_held = |lock: File| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(home.root.join(LOCK)).is_ok_and(is_held)
    }

    pub fn are_own(&self) -> bool {
        self.own.is_some()
    }

    /// The operator's configuration for the demo, with these as its instruments.
    pub fn config(&self, named: Option<&Path>, home: &Home) -> anyhow::Result<Config> {
        let config = Config::load(named, &home.config_file())?;
        let tables = [("instruments", !config.instruments.is_empty()), ("connect", config.connect.is_some())];
        let instruments = self.instruments()?;
        let Some((key, _)) = tables.into_iter().find(|(_, is_there)| *is_there) else {
            return Ok(Config { instruments, ..config });
        };
        let aliases = Vec::from_iter(instruments.into_keys()).join(", ");
        let message =
            format!("the demo has instruments of its own ({aliases}); take out `[{key}]`, or leave out --demo");
        Err(config.source.explain(Problem::new(format!("/{key}"), message)))
    }
}
