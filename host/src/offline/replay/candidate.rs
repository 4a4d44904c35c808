//! A rule that is tried on the past before it is installed.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};

use crate::bench::Bench;
use crate::config::Setup;
use crate::home::Home;
use crate::plugin::{Catalog, Plugin, RulePlugin, read_file};
use labgate_model::Object;

/// It takes the place of a rule of the same name.
pub struct Candidate {
    pub rule: Arc<RulePlugin>,
    pub settings: Object,
}

impl Candidate {
    /// The rule in `file`, and a bench to go with it.
    pub async fn open(setup: &Setup, file: &Path) -> anyhow::Result<(Bench, Self)> {
        let config = setup.load()?;
        let open = |config| Bench::open(setup, config);
        let rule = load(&setup.home, file).await.with_context(|| format!("cannot try {} as a rule", file.display()))?;
        let mut without = config.clone();
        let settings = without.rules.remove(&rule.about.name).unwrap_or_default();
        // The candidate's settings may mean nothing to the installed rules, or be what its older version needs.
        let bench = match open(without).await {
            Ok(bench) => bench,
            Err(error) => open(config).await.map_err(|_| error)?,
        };
        Ok((bench, Self { rule, settings }))
    }
}

async fn load(home: &Home, file: &Path) -> anyhow::Result<Arc<RulePlugin>> {
    match Catalog::probe(&home.cache, &read_file(file)?).await?.plugin {
        Plugin::Rule(rule) => Ok(rule),
        Plugin::Driver(_) => bail!("it is a driver"),
    }
}
