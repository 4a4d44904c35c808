//! What the operator switches on or off for one run.

use crate::compat;

#[derive(Clone, Copy, Default)]
pub struct Switches {
    pub send_raw: bool,
    pub import: bool,
    pub read_only: bool,
}

impl Switches {
    pub fn from_env() -> anyhow::Result<Self> {
        Ok(Self { send_raw: compat::send_raw_is_on()?, import: compat::import_is_on()?, read_only: false })
    }
}
