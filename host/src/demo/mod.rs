//! The simulated bench behind the real gate.

mod tour;

use std::path::Path;
use std::sync::Arc;

pub use tour::tour;

use crate::bench::Bench;
use crate::config::{Config, InstrumentConfig};
use crate::gate::Latch;
use crate::home::Home;
use crate::sim;
use crate::switches::Switches;

/// The simulators stop when this is dropped.
pub struct Demo {
    pub bench: Arc<Bench>,
    _simulators: sim::Bench,
}

impl Demo {
    pub async fn start(home: Home, switches: Switches, plugins: Option<&Path>) -> anyhow::Result<Self> {
        // These simulators are new, so no earlier stop is about them.
        let latch = Latch::new(&home.root);
        latch.reset(&latch.stored()?)?;
        let simulators = sim::Bench::start().await?;
        let configured = |sim::Instrument { alias, driver, address, description, .. }| {
            let description = Some(description);
            (alias, InstrumentConfig { driver, address, description, from_operator: true, ..Default::default() })
        };
        let instruments = simulators.instruments().into_iter().map(configured).collect();
        let config = Config { instruments, ..Config::default() };
        Ok(Self { bench: Bench::open(home, config, switches, plugins).await?, _simulators: simulators })
    }
}
