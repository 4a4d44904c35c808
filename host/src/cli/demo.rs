//! `labgate demo`: a short printed tour of the simulated bench.

use super::{Exit, Global, output};
use crate::bench::Bench;
use crate::demo::{self, Simulators};
use crate::switches::Switches;

pub async fn run(global: &Global) -> Result<(), Exit> {
    let ((home, _folder), simulators) = (global.home()?.scratch()?, Simulators::start().await?);
    let (config, switches) = (simulators.config(None, &home)?, Switches { send_raw: true, ..Switches::default() });
    let bench = Bench::open(home, config, switches, global.plugins.as_deref()).await?;
    let toured = demo::tour(&bench, output::line).await;
    bench.close().await;
    Ok(toured?)
}
