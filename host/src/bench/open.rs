//! Putting a bench together from the configuration and the plugins. No instrument is contacted.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;

use super::known::Known;
use super::reload::Reloader;
use super::{Bench, Instrument, Rulebook, tools};
use crate::compat;
use crate::config::Config;
use crate::gate::{Approvals, Gate, Latch};
use crate::home::Home;
use crate::plugin::{BenchView, Catalog, Choice};
use crate::recall::Recall;
use crate::schema::Problem;
use crate::switches::Switches;
use labgate_ledger::Ledger;
use labgate_model::text::hint;

impl Bench {
    /// Every error is a mistake in the configuration, the environment or the plugin folder.
    pub async fn open(
        home: Home,
        config: Config,
        switches: Switches,
        plugins: Option<&Path>,
    ) -> anyhow::Result<Arc<Self>> {
        Self::assemble(home, config, switches, plugins, None).await
    }

    /// A bench that refuses every change but a switch-off for the `mistake`, under those of the rules that are sound.
    pub async fn open_for_switch_off(
        home: Home,
        config: Config,
        switches: Switches,
        plugins: Option<&Path>,
        mistake: String,
    ) -> anyhow::Result<Arc<Self>> {
        let bench = Self::assemble(home, config, switches, plugins, Some(mistake)).await?;
        let kept = bench.rulebook().gate.dependencies();
        let declared = Known::new(&bench.home.root).declared().dependencies;
        ensure!(declared.iter().all(|it| kept.contains(it)), "an interlock that was in force cannot be checked");
        Ok(bench)
    }

    async fn assemble(
        home: Home,
        config: Config,
        switches: Switches,
        plugins: Option<&Path>,
        fault: Option<String>,
    ) -> anyhow::Result<Arc<Self>> {
        if let Some(folder) = plugins {
            ensure!(folder.is_dir(), "the plugin folder {} does not exist", folder.display());
        }
        let explain = |problem| config.source.explain(problem);
        let aliases = compat::Aliases::new(&config).map_err(explain)?;
        let wanted = drivers_in_use(&config, &aliases);
        check_drivers_on(&config, &wanted).map_err(explain)?;
        let folder = home.plugin_folder(plugins);
        let catalog = Catalog::load(&home.cache, &folder, &wanted, &config.plugins, explain).await?;
        let instruments = instruments(&home, &config, &catalog).await.map_err(explain)?;
        let view: BenchView = instruments.values().map(|instrument| instrument.configured.clone()).collect();
        let mut settings = config.rules_in_use();
        let gate = loop {
            match Gate::new(&catalog.rules, &settings, &view).await {
                Ok(gate) => break gate,
                Err(it)
                    if fault.is_some()
                        && it.path.split('/').nth(2).and_then(|rule| settings.remove(rule)).is_some() => {}
                Err(problem) => return Err(explain(problem)),
            }
        };
        let reloader =
            Reloader::new(Rulebook { fault, ..Rulebook::new(gate, config.source.clone()) }, folder, &catalog);
        let mut manifests: Vec<_> = instruments.values().map(|instrument| instrument.manifest.clone()).collect();
        manifests.extend(aliases.driver().and_then(|name| Some(catalog.drivers.get(name)?.manifest.clone())));
        let tools = tools::all(&switches, &aliases, &manifests)?;
        let ledger = Ledger::new(home.witness.clone());
        let latch = Latch::new(&home.root);
        latch.prepare();
        if switches.read_only {
            crate::link::forbid_changes();
        }
        Ok(Arc::new(Self {
            latch,
            approvals: Approvals::new(&home.root),
            recall: Recall::new(ledger.clone()),
            home,
            config,
            catalog,
            reloader,
            ledger,
            instruments,
            aliases,
            tools,
            sweeps: Default::default(),
            calls: Default::default(),
            closing: Default::default(),
        }))
    }
}

pub(super) fn drivers_in_use<'a>(config: &'a Config, aliases: &compat::Aliases) -> Vec<&'a str> {
    let mut drivers: Vec<&str> = config.instruments.values().map(|instrument| &instrument.driver[..]).collect();
    drivers.extend(aliases.driver());
    drivers
}

pub(super) fn check_drivers_on(config: &Config, in_use: &[&str]) -> Result<(), Problem> {
    let Some(name) = in_use.iter().find(|name| config.plugins.get(**name).is_some_and(Choice::is_off)) else {
        return Ok(());
    };
    let message = format!("the driver `{name}` cannot be switched off while this bench uses it");
    Err(Problem::new(format!("/plugins/{name}/enabled"), message))
}

async fn instruments(
    home: &Home,
    config: &Config,
    catalog: &Catalog,
) -> Result<BTreeMap<String, Arc<Instrument>>, Problem> {
    let mut instruments: BTreeMap<String, Arc<Instrument>> = BTreeMap::new();
    for (alias, wanted) in &config.instruments {
        let here = |problem: Problem| {
            Problem::new(problem.path, format!("instrument `{alias}`: {}", problem.message))
                .under(&format!("/instruments/{alias}"))
        };
        let driver = catalog.drivers.get(&wanted.driver).ok_or_else(|| {
            let hint = hint(&wanted.driver, catalog.driver_names());
            here(Problem::new("/driver", format!("there is no driver `{}`; {hint}", wanted.driver)))
        })?;
        let instrument = Instrument::new(home, alias, wanted.clone(), driver).await.map_err(here)?;
        // Limits are set by alias, so a second alias would be a way round them.
        if let Some(twin) = instruments.values().find(|other| other.address.key() == instrument.address.key()) {
            return Err(here(Problem::new("/address", format!("`{}` has the same address", twin.alias))));
        }
        instruments.insert(alias.clone(), instrument);
    }
    Ok(instruments)
}
