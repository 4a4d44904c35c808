//! The environment variables, with those of the tools that labgate replaces.

use anyhow::bail;

use super::instrument::{InstrumentConfig, Provenance};

/// The alias of the instrument that `RIGOL_IP` names.
pub const SCOPE: &str = "scope";

/// The value of `RIGOL_IP`.
pub fn scope_host() -> Option<String> {
    std::env::var("RIGOL_IP").ok().map(|host| host.trim().to_owned()).filter(|host| !host.is_empty())
}

pub fn scope_at(host: &str) -> InstrumentConfig {
    let address = format!("tcp://{host}");
    InstrumentConfig {
        driver: "rigol-scope".into(),
        address,
        provenance: Provenance::Environment,
        ..Default::default()
    }
}

pub fn send_raw_is_on() -> anyhow::Result<bool> {
    any_is_on(&["LABGATE_ENABLE_SEND_RAW", "RIGOL_ENABLE_SEND_RAW", "BENCHTOP_ENABLE_WRITE_SCPI"])
}

pub fn import_is_on() -> anyhow::Result<bool> {
    any_is_on(&["LABGATE_ALLOW_IMPORT_WRITE", "BENCHTOP_ALLOW_IMPORT_WRITE"])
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
