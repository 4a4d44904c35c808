//! What the operator switches on or off for one run.

use crate::compat;

#[derive(Clone, Default)]
pub struct Switches {
    pub send_raw: bool,
    pub import: bool,
    pub read_only: bool,
    /// Patterns for the names of the tools to offer. With none, all are.
    pub tools: Vec<String>,
}

impl Switches {
    pub fn from_env() -> anyhow::Result<Self> {
        Ok(Self { send_raw: compat::send_raw_is_on()?, import: compat::import_is_on()?, ..Self::default() })
    }
}
