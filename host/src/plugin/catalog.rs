//! Finding and loading the plugins: those in the binary, and those in the operator's folder.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};

use super::engine::{Engine, Linked};
use super::{DriverPlugin, RulePlugin};

const MAX_PLUGIN_BYTES: u64 = 64 << 20;

macro_rules! bundled {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../bundled/", $name, ".wasm")))),*]
    };
}

type Bundle = &'static [(&'static str, &'static [u8])];

#[rustfmt::skip]
const RULES: Bundle = bundled![
    "approval",
    "interlock",
    "kikusui-conductance",
    "lads-run-guard",
    "limits",
    "low-resistance",
];

#[rustfmt::skip]
const DRIVERS: Bundle = bundled![
    "kikusui-plz5w",
    "lads",
    "rigol-dl3000",
    "rigol-dp800",
    "rigol-scope",
    "scpi-generic",
];

/// Where a plugin came from, and which bytes it is.
#[derive(Clone)]
pub struct Origin {
    /// None for a bundled plugin.
    pub file: Option<PathBuf>,
    pub sha256: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => file.display().fmt(f),
            None => f.write_str("bundled"),
        }
    }
}

#[derive(Default)]
pub struct Catalog {
    pub rules: BTreeMap<String, Arc<RulePlugin>>,
    pub drivers: BTreeMap<String, Arc<DriverPlugin>>,
}

impl Catalog {
    /// Loads every rule, everything in `folder`, and the bundled drivers that are `wanted`.
    ///
    /// One file that does not load fails the whole: it may be a rule that the operator counts on.
    pub async fn load(cache: &Path, folder: &Path, wanted: &[&str]) -> anyhow::Result<Self> {
        let engine = Engine::new(cache)?;
        let mut catalog = Self::default();
        for (name, bytes) in RULES.iter().chain(DRIVERS.iter().filter(|(name, _)| wanted.contains(name))) {
            catalog
                .add(&engine, bytes, None)
                .await
                .with_context(|| format!("cannot load the bundled plugin {name}"))?;
        }
        for file in components_in(folder).with_context(|| format!("cannot read the plugins in {}", folder.display()))? {
            let added = async { catalog.add(&engine, &read(&file)?, Some(file.clone())).await };
            added.await.with_context(|| format!("cannot load the plugin {}", file.display()))?;
        }
        Ok(catalog)
    }

    /// For a stop: as many of the `wanted` drivers as load, past any file that does not.
    pub async fn salvage(cache: &Path, folder: &Path, wanted: &[&str]) -> anyhow::Result<Self> {
        let engine = Engine::new(cache)?;
        let mut catalog = Self::default();
        for (_, bytes) in DRIVERS.iter().filter(|(name, _)| wanted.contains(name)) {
            let _ = catalog.add(&engine, bytes, None).await;
        }
        for file in components_in(folder).unwrap_or_default() {
            if wanted.iter().any(|name| !catalog.drivers.contains_key(*name)) {
                let _ = async { catalog.add(&engine, &read(&file)?, Some(file.clone())).await }.await;
            }
        }
        Ok(catalog)
    }

    /// One bundled driver that start-up had no use for.
    pub async fn bundled_driver(cache: &Path, name: &str) -> anyhow::Result<Arc<DriverPlugin>> {
        let cannot_load = || format!("cannot load the bundled plugin {name}");
        let (_, bytes) = DRIVERS.iter().find(|(bundled, _)| *bundled == name).with_context(cannot_load)?;
        let mut catalog = Self::default();
        catalog.add(&Engine::new(cache)?, bytes, None).await.with_context(cannot_load)?;
        catalog.drivers.remove(name).with_context(cannot_load)
    }

    /// Those that are not loaded, too.
    pub fn driver_names(&self) -> Vec<&str> {
        let added = self.drivers.iter().filter(|(_, driver)| driver.origin.file.is_some());
        DRIVERS.iter().map(|(name, _)| *name).chain(added.map(|(name, _)| name.as_str())).collect()
    }

    async fn add(&mut self, engine: &Engine, bytes: &[u8], file: Option<PathBuf>) -> anyhow::Result<()> {
        let origin = Origin { file, sha256: hex::encode(Sha256::digest(bytes)) };
        match engine.link(bytes)? {
            Linked::Rule(component) => {
                let rule = RulePlugin::load(component, origin).await?;
                self.check_name(&rule.about.name, &rule.origin)?;
                self.rules.insert(rule.about.name.clone(), Arc::new(rule));
            }
            Linked::Driver(component) => {
                let driver = DriverPlugin::load(component, origin).await?;
                self.check_name(&driver.manifest.about.name, &driver.origin)?;
                self.drivers.insert(driver.manifest.about.name.clone(), Arc::new(driver));
            }
        }
        Ok(())
    }

    fn check_name(&self, name: &str, origin: &Origin) -> anyhow::Result<()> {
        if origin.file.is_some() && RULES.iter().chain(DRIVERS).any(|(bundled, _)| *bundled == name) {
            bail!("its name, `{name}`, is that of a bundled plugin");
        }
        let rule = self.rules.get(name).map(|rule| &rule.origin);
        if let Some(other) = rule.or_else(|| self.drivers.get(name).map(|driver| &driver.origin)) {
            bail!("its name, `{name}`, is also that of {other}; remove one of them");
        }
        Ok(())
    }
}

fn components_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !folder.try_exists()? {
        return Ok(Vec::new());
    }
    let mut files = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wasm")));
    files.sort();
    Ok(files)
}

fn read(file: &Path) -> anyhow::Result<Vec<u8>> {
    ensure!(file.metadata()?.len() <= MAX_PLUGIN_BYTES, "it is larger than the limit of 64 MiB");
    Ok(std::fs::read(file)?)
}
