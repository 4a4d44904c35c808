//! The aliases that one client's agent has given to servers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use labgate_model::text::{excerpt, hint};
use labgate_model::{Endpoint, Failure};
use serde::{Deserialize, Serialize};

use super::connect::{MAX_ALIASES, agents_instrument, parse};
use super::edition::Bench;
use super::registry::{Registered, Registry};
use super::same_server::is_same;
use crate::instruments::Instrument;
use crate::link::Address;

/// What it takes to give an alias again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Name {
    pub url: String,
    pub user: Option<String>,
}

#[derive(Default)]
pub struct Names {
    bound: Mutex<BTreeMap<String, Arc<Instrument>>>,
    /// The agent's instruments that have been connected and then lost an alias. They may still be running.
    former: Mutex<BTreeMap<Endpoint, Arc<Instrument>>>,
    /// Held from looking for an endpoint's instrument to adding it, so that no endpoint gets two.
    binding: tokio::sync::Mutex<()>,
}

impl Names {
    /// The operator's instruments, then those that only the agent has named.
    pub fn instruments(&self, bench: &Bench) -> Vec<Arc<Instrument>> {
        let bound = self.bound().into_values().filter(|instrument| !instrument.config.is_operators());
        let own: BTreeMap<Endpoint, Arc<Instrument>> = bound.map(|it| (it.endpoint.clone(), it)).collect();
        bench.instruments.values().cloned().chain(own.into_values()).collect()
    }

    pub fn former(&self) -> Vec<Arc<Instrument>> {
        crate::lock(&self.former).values().cloned().collect()
    }

    pub fn bound(&self) -> BTreeMap<String, Arc<Instrument>> {
        crate::lock(&self.bound).clone()
    }

    pub fn given(&self) -> BTreeMap<String, Name> {
        let name = |it: &Instrument| Name { url: it.address.to_string(), user: it.config.user.clone() };
        self.bound().into_iter().map(|(alias, instrument)| (alias, name(&instrument))).collect()
    }

    pub fn set(&self, alias: &str, instrument: Option<Arc<Instrument>>) {
        let mut bound = crate::lock(&self.bound);
        let old = bound.remove(alias).filter(|old| !old.config.is_operators() && old.profile().channels.is_some());
        crate::lock(&self.former).extend(old.map(|old| (old.endpoint.clone(), old)));
        bound.extend(instrument.map(|instrument| (alias.into(), instrument)));
    }

    /// Gives each alias anew on this bench, and takes away any that it does not allow.
    pub async fn restore(&self, bench: &Bench, names: BTreeMap<String, Name>) {
        for (alias, Name { url, user }) in names {
            if self.bind(bench, &alias, &url, user).await.is_err() {
                self.set(&alias, None);
            }
        }
    }

    /// Gives `alias` to the instrument at `url`. An endpoint that already has an instrument keeps it, with its limits.
    pub async fn bind(
        &self,
        bench: &Bench,
        alias: &str,
        url: &str,
        user: Option<String>,
    ) -> Result<Arc<Instrument>, Failure> {
        Instrument::check_alias(alias).map_err(Failure::new)?;
        let address = parse(url)?;
        let _binding = self.binding.lock().await;
        let instrument = match (bench.instruments.get(alias), operators_at(bench, &address).await) {
            (Some(own), same) if same.is_none_or(|same| !Arc::ptr_eq(own, same)) => {
                let message = format!("the operator has given `{alias}` to {}; choose another alias", own.address);
                return Err(Failure::new(message));
            }
            (_, Some(same)) if same.address.protocol() != address.protocol() => {
                return Err(Failure::new(format!("{address} is `{}`, which is no OPC UA server", same.alias)));
            }
            (_, Some(same)) => same.clone(),
            (_, None) => self.agents_at(bench, alias, &address, user).await?,
        };
        let bound = self.bound();
        if bound.len() >= MAX_ALIASES && !bound.contains_key(alias) {
            return Err(Failure::new(format!("there are {MAX_ALIASES} aliases already; use one of them again")));
        }
        self.set(alias, Some(instrument.clone()));
        Ok(instrument)
    }

    async fn agents_at(
        &self,
        bench: &Bench,
        alias: &str,
        address: &Address,
        user: Option<String>,
    ) -> Result<Arc<Instrument>, Failure> {
        let Some(driver) = bench.connect.driver.as_ref().filter(|_| bench.connect.allows(address)) else {
            let file = bench.config.source.path.display();
            return Err(Failure::new(format!(
                "{address} is not allowed; the operator can add \"{address}\" to `allow` under [connect] in {file}"
            )));
        };
        let is_it = |it: &Arc<Instrument>| {
            !it.config.is_operators() && it.endpoint == address.endpoint() && it.driver.plugin.origin == driver.origin
        };
        if let Some(known) = self.bound().into_values().find(is_it) {
            return Ok(known);
        }
        let made = Instrument::new(&bench.pool, alias, agents_instrument(address.to_string(), user), driver).await;
        made.map_err(|problem| Failure::new(problem.message))
    }

    /// The instrument that an alias leads to at present, without reading the registry.
    pub fn get(&self, bench: &Bench, alias: &str) -> Option<Arc<Instrument>> {
        bench.instruments.get(alias).cloned().or_else(|| crate::lock(&self.bound).get(alias).cloned())
    }

    /// A registered alias is held to today's allow-list.
    pub async fn find(&self, bench: &Bench, alias: &str) -> Result<Arc<Instrument>, Failure> {
        if let Some(instrument) = self.get(bench, alias) {
            return Ok(instrument);
        }
        // What is no alias is not quoted: it may be a URL with a password.
        Instrument::check_alias(alias).map_err(Failure::new)?;
        let can_connect = bench.connect.driver.is_some();
        let mut registered = if can_connect { Registry::of(bench.home()).read()? } else { BTreeMap::new() };
        if let Some(Registered { server_url, user, .. }) = registered.remove(alias) {
            return self.bind(bench, alias, &server_url, user).await;
        }
        let hint = hint(alias, bench.instruments.keys().chain(self.bound().keys()).chain(registered.keys()));
        let how = if can_connect { " (lads_connect and lads_register_alias add one)" } else { "" };
        Err(Failure::new(format!("no instrument has the alias `{}`; {hint}{how}", excerpt(alias, 64))))
    }
}

async fn operators_at<'a>(bench: &'a Bench, address: &Address) -> Option<&'a Arc<Instrument>> {
    let mut configured: Vec<&Arc<Instrument>> = bench.instruments.values().collect();
    configured.sort_by_key(|known| known.endpoint != address.endpoint());
    for instrument in configured {
        if is_same(&instrument.address, address, bench.connect.allows(address)).await {
            return Some(instrument);
        }
    }
    None
}
