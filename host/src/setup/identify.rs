//! Finding the driver for whatever answers at an address. No other address is contacted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::bench::Bench;
use crate::config::{Config, InstrumentConfig, Setup};
use crate::instruments::{Instrument, Keyring, Pool, Priority, Session};
use crate::link::Address;
use crate::plugin::manifest::Model;
use crate::plugin::{Catalog, DriverPlugin, bundled};
use labgate_model::text::{excerpt, hint};
use labgate_model::{Channel, Failure, Identity, Profile};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub address: String,
    pub driver: String,
    pub identity: Identity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub treated_as: Option<String>,
    pub channels: Vec<Channel>,
    /// Whether the driver knows its channels from the model's name alone.
    pub is_known_model: bool,
}

impl Found {
    /// For `labgate init --json`.
    pub fn summary(&self) -> serde_json::Value {
        let mut summary =
            serde_json::json!({"address": self.address, "driver": self.driver, "identity": self.identity});
        self.treated_as.iter().for_each(|model| summary["treated_as"] = model.clone().into());
        summary
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    pub found: Vec<Found>,
    /// The addresses that the configuration has, or that were given twice.
    pub skipped: Vec<String>,
    pub failed: Vec<Unidentified>,
}

#[derive(Serialize, Deserialize)]
pub struct Unidentified {
    pub address: String,
    pub error: String,
}

/// Asks each address that is new. An error is a mistake in the configuration or the plugin folder.
pub async fn survey(
    setup: &Setup,
    bench: &Bench,
    addresses: &[Address],
    treat_as: Option<&str>,
) -> anyhow::Result<Survey> {
    let config = Config::load(None, &setup.config_file())?;
    let drivers: Vec<&str> = bundled::drivers().collect();
    let catalog = Catalog::load(&setup.home.cache, &setup.plugin_folder(), &drivers, &config.plugins, |it| {
        config.source.explain(it)
    })
    .await?;
    let models = || catalog.drivers.values().flat_map(|driver| &driver.manifest.models).map(|model| &model.model);
    if let Some(name) = treat_as.filter(|name| !models().any(|model| model.eq_ignore_ascii_case(name))) {
        anyhow::bail!("--treat-as: no driver has a model `{}`; {}", excerpt(name, 60), hint(name, models()));
    }
    let port_of = |driver: &str| catalog.drivers.get(driver).and_then(|driver| driver.manifest.default_port);
    let configured = config.instruments.values().filter_map(|it| Address::parse(&it.address, port_of(&it.driver)).ok());
    let mut known: BTreeSet<_> = configured.map(|address| address.endpoint()).collect();
    let mut survey = Survey::default();
    for address in addresses {
        if !known.insert(address.endpoint()) {
            survey.skipped.push(address.to_string());
            continue;
        }
        match identify(&bench.pool, &catalog, address, treat_as).await {
            Ok(instrument) => survey.found.push(instrument),
            Err(failure) => survey.failed.push(Unidentified { address: address.to_string(), error: failure.message }),
        }
    }
    Ok(survey)
}

async fn identify(
    pool: &Arc<Pool>,
    catalog: &Catalog,
    address: &Address,
    treat_as: Option<&str>,
) -> Result<Found, Failure> {
    let protocol = address.protocol();
    let drivers: Vec<_> = catalog.drivers.values().filter(|driver| driver.manifest.protocol == protocol).collect();
    if !protocol.capabilities().describes_itself {
        return by_identity(pool, &drivers, address, treat_as).await;
    }
    let mut found = Err(Failure::new(format!("no {} driver is switched on", protocol.name())));
    for driver in drivers {
        if found.is_err() {
            found = by_driver(pool, driver, address).await;
        }
    }
    found
}

async fn by_identity(
    pool: &Arc<Pool>,
    drivers: &[&Arc<DriverPlugin>],
    address: &Address,
    treat_as: Option<&str>,
) -> Result<Found, Failure> {
    let task = pool.task(&address.endpoint());
    let hold = tokio::time::timeout(PATIENCE, task.take(Priority::Read, &Default::default())).await;
    let hold = hold.map_err(|_| Failure::new("another call is using it; try again"))?;
    task.close_links().await;
    let models: Vec<&Model> = drivers.iter().flat_map(|driver| &driver.manifest.models).collect();
    let (identity, reply) = address.protocol().connector().identify(address, &models, PATIENCE, &task.pace).await?;
    drop(hold);
    let known =
        drivers.iter().find_map(|driver| Some((&driver.manifest.about.name, driver.manifest.model_of(&identity)?)));
    let stand_in = treat_as.filter(|_| known.is_none()).and_then(|name| {
        drivers.iter().find_map(|driver| Some((&driver.manifest.about.name, driver.manifest.model_named(name)?)))
    });
    let (driver, Model { channels, .. }) = known.or(stand_in).ok_or_else(|| {
        Failure::new(format!(
            "it is a `{reply}`, which no driver knows; describe it in TOML for the driver `scpi-generic` or, if it \
             has the commands and ratings of a known model, name that with --treat-as"
        ))
    })?;
    Ok(Found {
        address: address.to_string(),
        driver: driver.clone(),
        identity,
        treated_as: stand_in.map(|(_, model)| model.model.clone()),
        channels: channels.clone(),
        is_known_model: true,
    })
}

async fn by_driver(pool: &Arc<Pool>, plugin: &Arc<DriverPlugin>, address: &Address) -> Result<Found, Failure> {
    let driver = plugin.manifest.about.name.clone();
    let address = address.to_string();
    let config = InstrumentConfig { driver: driver.clone(), address: address.clone(), ..Default::default() };
    let instrument =
        Instrument::new(pool, "new", config, plugin).await.map_err(|problem| Failure::new(problem.message))?;
    let session = Session::take(&instrument, &Keyring::of_this_process(), Priority::Read, &Default::default()).await?;
    let connected = session.reconnect().await;
    session.disconnect().await;
    connected?;
    let Profile { identity, channels, .. } = Profile::clone(&instrument.profile());
    Ok(Found {
        address,
        driver,
        identity,
        treated_as: None,
        channels: channels.unwrap_or_default(),
        is_known_model: false,
    })
}
