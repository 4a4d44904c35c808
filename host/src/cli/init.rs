//! `labgate init`: from addresses to a configuration, and what to tell an MCP client.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, anyhow};
use clap::Args;
use serde_json::{Value, json};

use super::{Exit, Global, output};
use crate::bench::setup;
use crate::compat;
use crate::config::Config;
use crate::link::Address;
use crate::plugin::{Catalog, bundled};

#[derive(Args)]
#[command(
    after_help = "Example:\n  labgate init tcp://192.168.1.20:5555 TCPIP::192.168.1.21::INSTR opc.tcp://localhost:4840"
)]
pub struct Init {
    /// Where the instruments are: URLs or VISA resource strings. No other address is contacted
    #[arg(value_name = "ADDRESS")]
    addresses: Vec<String>,
}

pub async fn run(global: &Global, Init { addresses }: Init) -> Result<(), Exit> {
    let parse = |(text, nth): (&String, _)| Address::parse(text, None).map_err(|why| anyhow!("address {nth}: {why}"));
    let addresses: Vec<Address> =
        addresses.iter().zip(1..).map(parse).collect::<Result<_, _>>().map_err(Exit::Usage)?;
    let home = global.home()?;
    let file = std::path::absolute(global.config.clone().unwrap_or_else(|| home.root.join("labgate.toml")))?;
    let (config, is_new) = (Config::load(None, &file).map_err(Exit::Usage)?, !file.exists());

    let spinner = output::progress("Loading the drivers and asking the instruments".into());
    let drivers: Vec<&str> = bundled::drivers().collect();
    let folder = global.plugins.clone().unwrap_or_else(|| home.root.join("plugins"));
    let catalog = Catalog::load(&home.cache, &folder, &drivers, &config.plugins, |it| config.source.explain(it)).await;
    let catalog = catalog.map_err(Exit::Usage)?;
    let port_of = |driver: &str| catalog.drivers.get(driver).and_then(|driver| driver.manifest.default_port);
    let configured = config.instruments.values().filter_map(|it| Address::parse(&it.address, port_of(&it.driver)).ok());
    let mut known: Vec<String> = configured.map(|address| address.key()).collect();
    let (mut found, mut skipped, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for address in addresses {
        if known.contains(&address.key()) {
            skipped.push(address.to_string());
            continue;
        }
        known.push(address.key());
        match setup::identify(&home, &catalog, &address).await {
            Ok(instrument) => found.push(instrument),
            Err(failure) => failed.push(json!({"address": address.to_string(), "error": failure.message})),
        }
    }
    drop(spinner);

    let (text, aliases) = setup::additions(&found, config.instruments.keys().cloned().collect(), is_new);
    append(&file, &text).with_context(|| format!("cannot add this to {}:\n{text}", file.display()))?;
    let (client, older) = (client_snippet(global, &file)?, compat::older_ledger(&home));
    if global.json {
        let added: serde_json::Map<_, _> = aliases.into_iter().zip(found.iter().map(|it| json!(it))).collect();
        let lists = json!({"file": file, "added": added, "skipped": skipped, "failed": failed, "client": client, "note": older});
        output::json(&lists)?;
    } else {
        for (alias, it) in aliases.iter().zip(&found) {
            output::line(&format!(
                "{}: added as `{alias}`, a {} {}",
                it.address, it.identity.vendor, it.identity.model
            ));
        }
        skipped.iter().for_each(|address| output::line(&format!("{address}: in the configuration already")));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        failed
            .iter()
            .for_each(|it| output::line(&format!("{}: NOT added: {}", text(&it["address"]), text(&it["error"]))));
        older.iter().for_each(|advice| output::line(advice));
        output::line(&format!("Set your limits in {}, and check them with `labgate doctor`.", file.display()));
        output::line("Then give this to your MCP client:");
        output::json(&client)?;
    }
    if failed.is_empty() { Ok(()) } else { Err(Exit::Reported) }
}

/// What the file holds stays as it is, and nothing is added that would make it unreadable.
fn append(file: &Path, text: &str) -> anyhow::Result<()> {
    file.parent().map(std::fs::create_dir_all).transpose()?;
    let mut opened = File::options().create(true).append(true).open(file)?;
    toml::from_str::<toml::Table>(&(std::fs::read_to_string(file)? + text))?;
    Ok(opened.write_all(text.as_bytes())?)
}

/// With whole paths, since a client starts the server in another folder and with few variables.
fn client_snippet(global: &Global, file: &Path) -> anyhow::Result<Value> {
    let mut arguments = vec![json!("serve")];
    arguments.extend(global.config.iter().flat_map(|_| [json!("--config"), json!(file)]));
    if let Some(folder) = &global.plugins {
        arguments.extend([json!("--plugins"), json!(std::path::absolute(folder)?)]);
    }
    let mut server = json!({"command": std::env::current_exe()?, "args": arguments});
    for name in ["LABGATE_HOME"].into_iter().chain(compat::WITNESS_DIR_VARIABLES) {
        if let Some(path) = crate::home::path_from_env(name) {
            server["env"][name] = json!(path);
        }
    }
    Ok(json!({"mcpServers": {"labgate": server}}))
}
