//! Finding the instruments to stop, past mistakes that would keep a server from starting.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::known::{Changed, Known};
use super::stop::Targets;
use super::{Bench, Instrument};
use crate::compat;
use crate::config::{Config, InstrumentConfig};
use crate::gate::Gate;
use crate::home::Home;
use crate::plugin::{BenchView, Catalog};
use labgate_model::{Dependency, Profile};

/// How long a stop waits for rules that have never been in force to say what depends on what.
const RULE_PATIENCE: Duration = Duration::from_millis(1500);

/// An instrument that is yet to be set up.
#[derive(Clone)]
struct Candidate {
    alias: String,
    config: InstrumentConfig,
    /// Whether only an earlier change tells of it.
    is_remembered: bool,
}

/// All that one home tells of its instruments.
pub struct Salvage {
    home: Home,
    config: Config,
    plugins: PathBuf,
    candidates: Vec<Candidate>,
    /// The aliases whose tables cannot be read, and why.
    unusable: Vec<(String, String)>,
}

impl Salvage {
    /// From the file that is named or, if that cannot be read, the home's own.
    pub async fn of_home(home: &Home, named: Option<&Path>, plugins: Option<&Path>) -> Self {
        let default = home.config_file();
        let (mut config, mut unusable) = Config::salvage(named, &default).unwrap_or_else(|error| {
            let (config, mut unusable) = Config::salvage(None, &default).unwrap_or_default();
            unusable.push(("the configuration".into(), format!("{error:#}")));
            (config, unusable)
        });
        if let Err(error) = compat::add_scope(&mut config) {
            unusable.push(("scope".into(), error.to_string()));
        }
        Self { unusable, ..Self::of(home, config, plugins).await }
    }

    pub async fn of(home: &Home, config: Config, plugins: Option<&Path>) -> Self {
        let configured = config.instruments.clone().into_iter();
        let mut candidates: Vec<Candidate> =
            configured.map(|(alias, config)| Candidate { alias, config, is_remembered: false }).collect();
        candidates.extend(unconfigured(home, &config).await);
        Self { home: home.clone(), plugins: home.plugin_folder(plugins), config, candidates, unusable: Vec::new() }
    }

    pub fn has(&self, alias: &str) -> bool {
        self.candidates.iter().map(|it| &it.alias).chain(self.unusable.iter().map(|it| &it.0)).any(|it| it == alias)
    }

    /// Every instrument that can be set up, or those with this alias.
    pub async fn targets(&self, alias: Option<&str>) -> Targets {
        let is_wanted = |name: &str| alias.is_none_or(|alias| alias == name);
        let unusable = self.unusable.iter().filter(|it| is_wanted(&it.0)).cloned().collect();
        let mut targets = Targets { unusable, all: alias.is_none(), ..Targets::default() };
        let set_up = async {
            self.add(&mut targets, is_wanted).await;
            futures::future::join_all(targets.instruments.iter().map(|it| it.driver.ready())).await;
        };
        let (dependencies, ()) = tokio::join!(self.dependencies(), set_up);
        let mut dependants = Targets { instruments: targets.instruments.clone(), ..Targets::default() };
        self.add(&mut dependants, |name| !is_wanted(name) && dependencies.iter().any(|it| it.instrument == name)).await;
        targets.wiring.instruments = dependants.instruments;
        targets.wiring.dependencies = dependencies;
        targets
    }

    async fn add(&self, targets: &mut Targets, is_wanted: impl Fn(&str) -> bool) {
        let wanted: Vec<Candidate> = self.candidates.iter().filter(|it| is_wanted(&it.alias)).cloned().collect();
        let drivers: Vec<&str> = wanted.iter().map(|it| &it.config.driver[..]).collect();
        let catalog = Catalog::salvage(&self.home.cache, &self.plugins, &drivers, &self.config.plugins).await;
        targets.add(&self.home, &catalog, wanted).await;
    }

    /// What the rules last in force said and, if the configuration is another by now, what its rules say in time.
    async fn dependencies(&self) -> Vec<Dependency> {
        let mut declared = Known::new(&self.home.root).declared();
        if declared.configuration_sha256 != self.config.source.sha256() && !self.config.rules.is_empty() {
            let asked = tokio::time::timeout(RULE_PATIENCE, self.ask_rules()).await;
            declared.dependencies.extend(asked.unwrap_or_default());
        }
        declared.dependencies
    }

    async fn ask_rules(&self) -> Vec<Dependency> {
        let unconnected = |(alias, config): (&String, &InstrumentConfig)| {
            let identity = Default::default();
            Arc::new(Profile {
                alias: alias.clone(),
                driver: config.driver.clone(),
                identity,
                treated_as: None,
                energy: true,
                channels: None,
            })
        };
        let view: BenchView = self.config.instruments.iter().map(unconnected).collect();
        let explain = |problem| self.config.source.explain(problem);
        let catalog = Catalog::load(&self.home.cache, &self.plugins, &[], &self.config.plugins, explain).await;
        let rules = catalog.map_or_else(|_| Catalog::bundled_rules(&self.home.cache), |catalog| catalog.rules);
        // Each alone, so that a mistake under one costs no other.
        let ask = async |(name, settings)| {
            let rule = BTreeMap::from([(String::clone(&name), rules.get(&name)?.clone())]);
            Some(Gate::new(&rule, &BTreeMap::from([(name, settings)]), &view).await.ok()?.dependencies())
        };
        let asked = futures::future::join_all(self.config.rules_in_use().into_iter().map(ask)).await;
        asked.into_iter().flatten().flatten().collect()
    }
}

/// The instruments that labgate has changed, then those that an agent has registered.
async fn unconfigured(home: &Home, config: &Config) -> Vec<Candidate> {
    let changed = Known::new(&home.root).changed().into_iter();
    let changed = changed.map(|Changed { alias, config }| Candidate { alias, config, is_remembered: true });
    let registered = compat::registered(home, config).await.into_iter();
    let registered = registered.filter(|(alias, _)| !config.instruments.contains_key(alias));
    changed.chain(registered.map(|(alias, config)| Candidate { alias, config, is_remembered: false })).collect()
}

impl Bench {
    /// Every instrument, with those that this process has not used.
    pub(super) async fn everything(&self) -> Targets {
        let mut targets =
            Targets { instruments: self.ever_reached(), all: true, wiring: self.wiring(), ..Targets::default() };
        targets.add(&self.home, &self.catalog, unconfigured(&self.home, &self.config).await).await;
        targets
    }
}

impl Targets {
    async fn add(&mut self, home: &Home, catalog: &Catalog, wanted: Vec<Candidate>) {
        for Candidate { alias, config, is_remembered } in wanted {
            if self.instruments.iter().any(|old| old.config.address == config.address) {
                continue;
            }
            let bundled = || Catalog::bundled_driver(&home.cache, &config.driver).ok();
            let made = match catalog.drivers.get(&config.driver).cloned().or_else(bundled) {
                Some(driver) => Instrument::new(home, &alias, config, &driver).await.map_err(|problem| problem.message),
                None => Err(format!("its driver, `{}`, cannot be loaded", config.driver)),
            };
            match made {
                Ok(instrument) if self.instruments.iter().any(|old| old.endpoint == instrument.endpoint) => {}
                Ok(instrument) => {
                    self.remembered.extend(is_remembered.then(|| instrument.endpoint.clone()));
                    self.instruments.push(instrument);
                }
                Err(why) => self.unusable.push((alias, why)),
            }
        }
    }
}
