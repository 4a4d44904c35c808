//! Finding the instruments to stop, past mistakes that would keep a server from starting.

use std::path::Path;
use std::sync::Arc;

use anyhow::bail;

use super::stop::Targets;
use super::{Bench, Instrument};
use crate::compat;
use crate::config::{Config, InstrumentConfig};
use crate::home::Home;
use crate::plugin::Catalog;
use crate::text::{excerpt, hint};

/// Every instrument that can be set up, or the one with this alias. No rule is loaded.
pub async fn salvage(
    home: &Home,
    config: Option<&Path>,
    plugins: Option<&Path>,
    alias: Option<&str>,
) -> anyhow::Result<Targets> {
    let (mut config, mut unusable) = Config::salvage(config, &home.config_file())?;
    if let Err(error) = compat::add_scope(&mut config) {
        unusable.push(("scope".into(), error.to_string()));
    }
    let registered = compat::registered(home, &config).await;
    let mut wanted: Vec<(String, InstrumentConfig)> = config.instruments.clone().into_iter().collect();
    wanted.extend(registered.into_iter().filter(|(alias, _)| !config.instruments.contains_key(alias)));
    if let Some(alias) = alias {
        let known: Vec<&String> = wanted.iter().map(|it| &it.0).chain(unusable.iter().map(|it| &it.0)).collect();
        if !known.iter().any(|known| *known == alias) {
            bail!("nothing was stopped: there is no instrument `{}`; {}", excerpt(alias, 64), hint(alias, known));
        }
        wanted.retain(|it| it.0 == alias);
        unusable.retain(|it| it.0 == alias);
    }
    let drivers: Vec<&str> = wanted.iter().map(|(_, instrument)| &instrument.driver[..]).collect();
    let catalog = Catalog::salvage(&home.cache, &home.plugin_folder(plugins), &drivers, &config.plugins).await;
    let mut targets = Targets { instruments: Vec::new(), unusable, all: alias.is_none() };
    targets.add(home, &catalog, wanted).await;
    Ok(targets)
}

impl Bench {
    /// Every instrument, with those that an agent has registered but not used since this process started.
    pub(super) async fn everything(&self) -> Targets {
        let mut targets = Targets { instruments: self.ever_reached(), unusable: Vec::new(), all: true };
        targets.add(&self.home, &self.catalog, compat::registered(&self.home, &self.config).await).await;
        targets
    }
}

impl Targets {
    async fn add(&mut self, home: &Home, catalog: &Catalog, wanted: Vec<(String, InstrumentConfig)>) {
        for (alias, config) in wanted {
            let made = match catalog.drivers.get(&config.driver) {
                Some(driver) => Instrument::new(home, &alias, config, driver).await.map_err(|problem| problem.message),
                None => Err(format!("its driver, `{}`, cannot be loaded", config.driver)),
            };
            let is_twin = |new: &Arc<Instrument>| self.instruments.iter().any(|old| old.endpoint == new.endpoint);
            match made {
                Ok(instrument) if is_twin(&instrument) => {}
                Ok(instrument) => self.instruments.push(instrument),
                Err(why) => self.unusable.push((alias, why)),
            }
        }
    }
}
