//! What all subcommands share: their options, and how they end.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use crate::bench::Bench;
use crate::client::{self, Connection, Site};
use crate::config::{LastInForce, Setup};
use crate::home::Home;
use crate::pipeline::Rights;
use crate::records::RecordWriter;
use crate::service::Simulators;
use crate::service::protocol::Way;
use crate::tools::Toolbox;

/// The `initiator` of a command's records.
pub const INITIATOR: &str = "cli";

/// The options that every subcommand takes.
#[derive(Args, Clone, Default)]
pub struct Global {
    /// The configuration [default: labgate.toml in LABGATE_HOME]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The plugin folder [default: plugins/ in LABGATE_HOME]
    #[arg(long, global = true, value_name = "DIR")]
    pub plugins: Option<PathBuf>,
    /// Print JSON in place of a table
    #[arg(long, global = true)]
    pub json: bool,
    /// Whether the home and the bench are the demo's.
    #[arg(skip)]
    pub is_demo: bool,
}

impl Global {
    /// For a command that takes `--demo`.
    pub fn on_demo_if(&self, is_demo: bool) -> Self {
        Self { is_demo, ..self.clone() }
    }

    pub fn site(&self) -> Result<Site, Exit> {
        let base = Home::from_env().map_err(Exit::Usage)?;
        Ok(Site { base, is_demo: self.is_demo, config: self.config.clone(), plugins: self.plugins.clone() })
    }

    pub fn home(&self) -> Result<Home, Exit> {
        Ok(self.site()?.home())
    }

    /// For a command that contacts no instrument. On the demo, it has the rules of the service if that is running.
    pub async fn setup(&self) -> Result<Setup, Exit> {
        let site = self.site()?;
        if !self.is_demo {
            return Ok(site.setup());
        }
        let files = client::status(&site).await.files.unwrap_or_default();
        Ok(Setup { simulators: Some(Simulators::start().await?.instruments()), ..site.joining(files).setup() })
    }

    /// The operator's bench, for a command that contacts no instrument.
    pub async fn bench(&self) -> Result<Bench, Exit> {
        let setup = self.setup().await?;
        let opened = async {
            let view = Toolbox::new(&Default::default()).equip(Bench::open(&setup, setup.load()?).await?)?;
            LastInForce::of(&setup.home.root, &view.bench.config.source).check()?;
            anyhow::Ok(Bench::clone(&view.bench))
        };
        opened.await.map_err(Exit::Usage)
    }

    /// Attaches to the service, whatever mistake that has found in the configuration.
    pub async fn attach(&self, way: Way, rights: Rights) -> Result<Connection, Exit> {
        Connection::open(self.site()?, way, rights).await.map_err(Exit::Usage)
    }

    /// The same, but such a mistake ends the command.
    pub async fn attach_to_sound(&self, way: Way, rights: Rights) -> Result<Connection, Exit> {
        let service = self.attach(way, rights).await?;
        let fault = service.welcome.borrow().fault.clone();
        let Some(mistake) = fault else { return Ok(service) };
        service.leave().await;
        Err(Exit::Usage(anyhow!(mistake)))
    }

    pub fn writer(&self, home: &Home) -> RecordWriter {
        RecordWriter::of_command(&Setup { config: self.config.clone(), ..Setup::of(home.clone()) }, INITIATOR)
    }
}

/// Why a command ends with a status other than 0.
pub enum Exit {
    /// Status 1: refused or failed.
    Failed(anyhow::Error),
    /// Status 1, and the command has already printed why.
    Reported,
    /// Status 2: wrong usage or configuration.
    Usage(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Exit {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
