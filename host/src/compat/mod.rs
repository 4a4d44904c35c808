//! What labgate keeps of the tools that it replaces: their environment variables, their ledger keys, and the `lads_*`
//! tools that connect, register aliases or read the ledger.
//!
//! Apart from the simulators, this is the only part of the host that names a vendor or LADS.

mod aliases;
mod connect;
mod endpoint;
mod history;

pub use aliases::{Aliases, find as find_alias, registered};
use anyhow::{anyhow, bail};

use crate::bench::Tool;
use crate::config::{Config, InstrumentConfig};
use crate::home::Home;
use crate::link::Address;
use labgate_model::Object;

/// The driver of the instruments that an agent connects to.
const DRIVER: &str = "lads";

/// The variables that move the ledger, the first that is set winning.
pub const WITNESS_DIR_VARIABLES: [&str; 2] = ["LABGATE_WITNESS_DIR", "REI_LADS_WITNESS_DIR"];

/// The variables that move one kind of artifact.
pub const ARTIFACT_DIR_VARIABLES: [(&str, &str); 2] =
    [("screenshots", "RIGOL_SCREENSHOT_DIR"), ("waveforms", "RIGOL_WAVEFORM_DIR")];

/// The keys of a result that tell of the call itself, such as a run's id, and so are as true when it is repeated.
pub const LASTING_KEYS: [&str; 1] = ["invocation"];

/// With `RIGOL_IP` set there is an instrument `scope`, unless the configuration has one.
pub fn add_scope(config: &mut Config) -> anyhow::Result<()> {
    let host = std::env::var("RIGOL_IP").unwrap_or_default();
    if !host.trim().is_empty() && !config.instruments.contains_key("scope") {
        let address = Address::parse(&format!("tcp://{}", host.trim()), Some(5555))
            .map_err(|why| anyhow!("RIGOL_IP must be a host name or an IP address: {why}"))?;
        let (driver, address) = ("rigol-scope".into(), address.to_string());
        let scope = InstrumentConfig { driver, address, from_operator: true, ..Default::default() };
        config.instruments.insert("scope".into(), scope);
    }
    Ok(())
}

pub fn tools(aliases: &Aliases) -> Vec<Tool> {
    let why_not = "the configuration has neither an instrument with the driver `lads` nor a `[connect]` table";
    let connecting = connect::tools().into_iter().map(|tool| tool.only_if(aliases.driver().is_some(), why_not));
    connecting.chain(history::tools()).collect()
}

pub fn send_raw_is_on() -> anyhow::Result<bool> {
    any_is_on(&["LABGATE_ENABLE_SEND_RAW", "RIGOL_ENABLE_SEND_RAW", "BENCHTOP_ENABLE_WRITE_SCPI"])
}

pub fn import_is_on() -> anyhow::Result<bool> {
    any_is_on(&["LABGATE_ALLOW_IMPORT_WRITE", "BENCHTOP_ALLOW_IMPORT_WRITE"])
}

/// benchtop-mcp checks a record that names only the series, PLZ-5W. Its largest model stands in for it.
pub fn model_of_series(key: String) -> String {
    if key == "PLZ5W" { "PLZ1205W".into() } else { key }
}

/// benchtop-mcp takes every `PLZ…5W…` for one family, with one way to write a conductance.
pub fn model_of_family(key: &str) -> Option<&'static str> {
    key.strip_prefix("PLZ")?.contains("5W").then_some("PLZ1205W")
}

/// A value that is neither on nor off is an error: a guess either way could surprise the operator.
fn any_is_on(variables: &[&str]) -> anyhow::Result<bool> {
    let mut on = false;
    for name in variables {
        match std::env::var_os(name).unwrap_or_default().to_string_lossy().trim().to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => on = true,
            "" | "0" | "false" | "no" | "off" => {}
            other => bail!("{name} is `{other}`; write 1, true, yes or on, or else 0, false, no or off"),
        }
    }
    Ok(on)
}

/// The keys that a driver's labels add to a record. Those that rei-lads-mcp has stand at the top. The others go under
/// `labels`, where they cannot pass for the host's.
pub fn place_labels(mut labels: Object) -> Object {
    let at_top = ["device_browse_name", "unit_browse_name", "template_name", "sample_context"];
    let mut keys: Object = at_top.into_iter().filter_map(|key| labels.remove_entry(key)).collect();
    if !labels.is_empty() {
        keys.insert("labels".into(), labels.into());
    }
    keys
}

/// What to do about a ledger of rei-lads-mcp's in its default place, unless that is the ledger in use.
pub fn older_ledger(home: &Home) -> Option<String> {
    let folder = std::env::home_dir()?.join(".rei-lads").join("witness");
    let advice =
        format!("rei-lads-mcp has a ledger in {}; to go on in it, set LABGATE_WITNESS_DIR to that", folder.display());
    (folder.is_dir() && folder != home.witness).then_some(advice)
}
