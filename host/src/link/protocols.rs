//! Which folder serves which protocol.

use super::{Capabilities, Connector, opcua, scpi};
use crate::plugin::Protocol;

impl Protocol {
    pub fn connector(self) -> &'static dyn Connector {
        match self {
            Self::Scpi => &scpi::Scpi,
            Self::Opcua => &opcua::Opcua,
        }
    }

    pub fn capabilities(self) -> Capabilities {
        self.connector().capabilities()
    }
}
