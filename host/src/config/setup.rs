//! Where a bench comes from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::environment::{SCOPE, scope_at};
use super::file::Config;
use super::instrument::InstrumentConfig;
use crate::home::Home;
use crate::schema::Problem;

#[derive(Clone)]
pub struct Setup {
    pub home: Home,
    /// `--config`
    pub config: Option<PathBuf>,
    /// `--plugins`
    pub plugins: Option<PathBuf>,
    /// `RIGOL_IP`
    pub scope: Option<String>,
    /// For the demo, the instruments that take the place of the file's.
    pub simulators: Option<BTreeMap<String, InstrumentConfig>>,
}

impl Setup {
    /// With the home's own files.
    pub fn of(home: Home) -> Self {
        Self { home, config: None, plugins: None, scope: None, simulators: None }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(|| self.home.config_file())
    }

    pub fn plugin_folder(&self) -> PathBuf {
        self.home.plugin_folder(self.plugins.as_deref())
    }

    pub fn load(&self) -> anyhow::Result<Config> {
        self.complete(Config::load(self.config.as_deref(), &self.home.config_file())?)
    }

    /// Adds the instruments that the file does not name.
    pub fn complete(&self, mut config: Config) -> anyhow::Result<Config> {
        let Some(simulators) = &self.simulators else {
            if let Some(host) = &self.scope {
                config.instruments.entry(SCOPE.into()).or_insert_with(|| scope_at(host));
            }
            return Ok(config);
        };
        let tables = [("instruments", !config.instruments.is_empty()), ("connect", config.connect.is_some())];
        let Some((key, _)) = tables.into_iter().find(|(_, is_there)| *is_there) else {
            return Ok(Config { instruments: simulators.clone(), ..config });
        };
        let aliases = Vec::from_iter(simulators.keys().cloned()).join(", ");
        let message =
            format!("the demo has instruments of its own ({aliases}); take out `[{key}]`, or leave out --demo");
        Err(config.source.explain(Problem::new(format!("/{key}"), message)))
    }

    /// For going safe: what can be read of the file that is named or, if nothing can, of the home's own. Beside it
    /// stand the aliases whose tables cannot be read, and why.
    pub fn salvage(&self) -> (Config, Vec<(String, String)>) {
        let default = self.home.config_file();
        let (config, unusable) = Config::salvage(self.config.as_deref(), &default).unwrap_or_else(|error| {
            let (config, mut unusable) = Config::salvage(None, &default).unwrap_or_default();
            unusable.push(("the configuration".into(), format!("{error:#}")));
            (config, unusable)
        });
        let simulators = || Config { instruments: self.simulators.clone().unwrap_or_default(), ..Config::default() };
        (self.complete(config).unwrap_or_else(|_| simulators()), unusable)
    }
}
