//! Putting the operator's edits in force between calls: whole, witnessed first, or not at all.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use serde_json::{Value, json};

use super::watch::{Contents, Watch};
use super::{Bench, Call, Rulebook, open};
use crate::config::{Config, LastInForce, Source, check_whole};
use crate::gate::Gate;
use crate::plugin::{BenchView, Catalog};
use crate::schema::Problem;
use labgate_ledger::Phase;
use labgate_model::Failure;
use labgate_model::text::excerpt;

/// How long the files must stay as they are, so that a save or a copy that is under way can end.
const QUIET: Duration = Duration::from_millis(150);
const TRIES: u32 = 10;
/// The tables of the configuration that need no restart.
const RELOADED: [&str; 2] = ["rules", "plugins"];

pub struct Reloader {
    folder: PathBuf,
    in_force: Mutex<Arc<Rulebook>>,
    watch: tokio::sync::Mutex<Watch>,
}

impl Reloader {
    pub fn new(rulebook: Rulebook, folder: PathBuf, catalog: &Catalog) -> Self {
        let contents = Contents::of(&rulebook.source, &folder, catalog);
        let watch = Watch::new(rulebook.source.path.clone(), folder.clone(), contents).into();
        Self { folder, in_force: Arc::new(rulebook).into(), watch }
    }
}

impl Call {
    /// The same from the call's first check to its record.
    pub fn rulebook(&self) -> &Arc<Rulebook> {
        self.rulebook.get_or_init(|| self.bench.rulebook())
    }

    /// Takes in the operator's edits. It fails if they cannot be witnessed, as they may be stricter than what is in force.
    pub async fn reload(&self) -> Result<(), Failure> {
        let bench = self.bench.clone();
        // A task of its own, so that no cancellation comes between the record and the change of rules.
        let reloading = tokio::spawn(async move { bench.reload().await });
        self.unless_cancelled(async {
            reloading.await.unwrap_or_else(|panic| Err(panic.to_string())).map_err(|why| {
                Failure::new(format!(
                    "the operator's edit of the rules is not in force, as the ledger cannot be written: {why}. \
                     Switching off and emergency_stop work without it"
                ))
            })
        })
        .await
    }
}

impl Bench {
    /// The rules in force, whatever has been edited since.
    pub fn rulebook(&self) -> Arc<Rulebook> {
        crate::lock(&self.reloader.in_force).clone()
    }

    async fn reload(&self) -> Result<(), String> {
        let mut watch = self.reloader.watch.lock().await;
        let Some(mut contents) = watch.news().await else { return Ok(()) };
        let old = self.rulebook();
        for _ in 0..TRIES {
            let (built, ()) = tokio::join!(self.rebuild(&old), tokio::time::sleep(QUIET));
            let before = std::mem::replace(&mut contents, watch.read().await);
            if before == contents && built.as_ref().ok().is_none_or(|(_, loaded)| *loaded == contents) {
                match built {
                    Ok((new, _)) => self.adopt(&old, new).await?,
                    Err(fault) => self.keep(&old, &format!("{fault:#}")).await?,
                }
                watch.mark_handled(contents);
                return Ok(());
            }
        }
        self.keep(&old, "the configuration or a plugin file is still being written").await
    }

    async fn rebuild(&self, old: &Rulebook) -> anyhow::Result<(Rulebook, Contents)> {
        let folder = &self.reloader.folder;
        let config = Config::load(None, &old.source.path)?;
        check_whole(&old.source, &config.source)?;
        check_same_bench(&old.source, &config.source)?;
        let has_added = old.gate.rules().iter().any(|rule| rule.plugin.origin.file.is_some());
        ensure!(folder.is_dir() || !has_added, "the plugin folder {} is gone", folder.display());
        let explain = |problem| config.source.explain(problem);
        open::check_drivers_on(&config, &open::drivers_in_use(&self.config, &self.aliases)).map_err(explain)?;
        let catalog = Catalog::load(&self.home.cache, folder, &[], &config.plugins, explain).await?;
        // As each instrument has shown itself to be, if it has been connected.
        let view: BenchView = self.instruments.values().map(|instrument| instrument.profile()).collect();
        let gate = Gate::new(&catalog.rules, &config.rules_in_use(), &view).await.map_err(explain)?;
        let loaded = Contents::of(&config.source, folder, &catalog);
        let needs_restart = changed_drivers(&self.catalog, &catalog);
        Ok((Rulebook { edition: old.edition + 1, needs_restart, ..Rulebook::new(gate, config.source) }, loaded))
    }

    async fn adopt(&self, old: &Rulebook, new: Rulebook) -> Result<(), String> {
        let changes = new.changes_since(old);
        let is_news = !changes.is_empty()
            || (&old.fault, &old.needs_restart, old.source.text()) != (&None, &new.needs_restart, new.source.text());
        if is_news {
            let keys = json!({"changes": changes, "needs_restart": new.needs_restart, "hashes": new.hashes(None)});
            self.scribe("labgate").record(Phase::Reloaded, "reload", None, keys).await?;
        }
        for name in &new.needs_restart {
            tracing::warn!("the driver `{name}` has changed, which takes effect at the next start");
        }
        LastInForce::of(&self.home.root, &new.source).update();
        new.publish(&self.home);
        *crate::lock(&self.reloader.in_force) = Arc::new(new);
        Ok(())
    }

    async fn keep(&self, old: &Rulebook, fault: &str) -> Result<(), String> {
        let fault = excerpt(fault, 1500);
        if old.fault.as_ref() != Some(&fault) {
            let keys = json!({"error": fault, "hashes": old.hashes(None)});
            self.scribe("labgate").record(Phase::Refused, "reload", None, keys).await?;
            tracing::warn!("changes are refused until this is mended: {fault}");
            *crate::lock(&self.reloader.in_force) = Arc::new(Rulebook { fault: Some(fault), ..old.clone() });
        }
        Ok(())
    }
}

fn changed_drivers(running: &Catalog, now: &Catalog) -> Vec<String> {
    let added = |catalog: &Catalog| -> BTreeSet<(String, String)> {
        let added = catalog.drivers.iter().filter(|(_, driver)| driver.origin.file.is_some());
        added.map(|(name, driver)| (name.clone(), driver.origin.sha256.clone())).collect()
    };
    let mut names: Vec<String> = added(running).symmetric_difference(&added(now)).map(|it| it.0.clone()).collect();
    names.dedup();
    names
}

/// Limits are set by alias, so those written for other wiring must not be applied to this.
fn check_same_bench(old: &Source, new: &Source) -> anyhow::Result<()> {
    let (before, after) = (old.json()?, new.json()?);
    let keys = [&before, &after].into_iter().filter_map(Value::as_object).flat_map(|table| table.keys());
    let mut differing = keys.filter(|key| !RELOADED.contains(&&key[..]) && before[key] != after[key]);
    let included = (old.included_sha256() != new.included_sha256()).then_some("instruments");
    match differing.next().map(String::as_str).or(included) {
        None => Ok(()),
        Some(key) => {
            let message = format!("`{key}` differs from what is running, which needs a restart of labgate");
            Err(new.explain(Problem::new(format!("/{key}"), message)))
        }
    }
}
