//! The demo's instruments. They run in its service, and end with it.

use std::collections::BTreeMap;

use crate::config::{InstrumentConfig, Provenance};

pub struct Simulators(labgate_sim::Bench);

impl Simulators {
    pub async fn start() -> anyhow::Result<Self> {
        Ok(Self(labgate_sim::Bench::start().await?))
    }

    pub fn instruments(&self) -> BTreeMap<String, InstrumentConfig> {
        let table = |labgate_sim::Instrument { alias, driver, model, address, description, settings }| {
            let config = InstrumentConfig {
                driver,
                // An OPC UA server tells its channels itself.
                model: Some(model).filter(|_| !address.starts_with("opc.tcp:")),
                address,
                description: Some(description),
                settings: settings.and_then(|text| toml::from_str(text).ok()),
                provenance: Provenance::Demo,
                ..InstrumentConfig::default()
            };
            (alias, config)
        };
        self.0.instruments().into_iter().map(table).collect()
    }
}
