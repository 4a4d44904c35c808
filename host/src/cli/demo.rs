//! `labgate demo`: a short printed tour of the simulated bench.

use std::sync::Arc;

use super::global::{Exit, Global};
use super::output;
use super::tour::{RULES, tour};
use crate::client::{Connection, Site};
use crate::pipeline::Rights;
use crate::service::protocol::Way;

pub async fn run(global: &Global) -> Result<(), Exit> {
    let (base, _folder) = global.home()?.scratch()?;
    let site = Site { base, is_demo: true, config: None, plugins: global.plugins.clone() };
    crate::replace_file(&site.home().config_file(), RULES.as_bytes())?;
    let service = Arc::new(Connection::open(site, Way::Mcp, Rights { send_raw: true, ..Rights::default() }).await?);
    let toured = tour(&service, output::line).await;
    service.leave().await;
    Ok(toured?)
}
