//! `labgate demo`: a short printed tour of the simulated bench.

use super::{Exit, Global, output};
use crate::demo::{self, Demo};
use crate::switches::Switches;

pub async fn run(global: &Global) -> Result<(), Exit> {
    let (mut home, scratch) = (global.home()?, tempfile::tempdir()?);
    home.move_to(scratch.path().into());
    let switches = Switches { send_raw: true, ..Switches::default() };
    let demo = Demo::start(home, switches, global.plugins.as_deref()).await?;
    let toured = demo::tour(&demo, output::line).await;
    demo.bench.close().await;
    Ok(toured?)
}
