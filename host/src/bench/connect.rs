//! Where an agent may connect besides the configured instruments.

use std::sync::Arc;

use labgate_model::Failure;

use crate::config::{Config, InstrumentConfig, Provenance};
use crate::link::Address;
use crate::plugin::DriverPlugin;
use crate::schema::Problem;

/// The driver of the instruments that an agent connects to.
pub const DRIVER: &str = "lads";
pub const MAX_ALIASES: usize = 100;
const DEFAULT_PORT: Option<u16> = Some(4840);

#[derive(Clone, Default)]
pub struct ConnectPolicy {
    /// None if agents cannot connect at all.
    pub driver: Option<Arc<DriverPlugin>>,
    /// None, on a bench that has no instruments, is any loopback address.
    allowed: Option<Vec<Address>>,
}

impl ConnectPolicy {
    pub fn new(config: &Config, driver: impl FnOnce() -> Option<Arc<DriverPlugin>>) -> Result<Self, Problem> {
        let parse = |(index, url): (usize, &String)| {
            parse(url).map_err(|failure| Problem::new(format!("/connect/allow/{index}"), failure.message))
        };
        let allowed = config.connect.as_ref().and_then(|connect| connect.allow.as_ref());
        let allowed = allowed.map(|urls| urls.iter().enumerate().map(parse).collect()).transpose()?;
        let allowed = allowed.or_else(|| (!config.instruments.is_empty()).then(Vec::new));
        Ok(Self { driver: Self::is_on(config).then(driver).flatten(), allowed })
    }

    pub fn is_on(config: &Config) -> bool {
        config.instruments.is_empty()
            || config.connect.is_some()
            || config.instruments.values().any(|instrument| instrument.driver == DRIVER)
    }

    pub fn allows(&self, address: &Address) -> bool {
        match &self.allowed {
            Some(allowed) => allowed.iter().any(|allowed| allowed.endpoint() == address.endpoint()),
            None => address.socket().and_then(|(host, _)| host.ip()).is_some_and(|ip| ip.is_loopback()),
        }
    }
}

pub fn agents_instrument(address: String, user: Option<String>) -> InstrumentConfig {
    InstrumentConfig { driver: DRIVER.into(), address, user, provenance: Provenance::Agent, ..Default::default() }
}

pub fn parse(url: &str) -> Result<Address, Failure> {
    match Address::parse(url, DEFAULT_PORT) {
        Ok(address @ Address::Opcua { .. }) => Ok(address),
        Ok(_) => Err(Failure::new("the address must be of the form opc.tcp://HOST:PORT")),
        Err(why) => Err(Failure::new(why)),
    }
}
