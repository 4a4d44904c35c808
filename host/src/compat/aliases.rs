//! The aliases that agents give to servers, and where those may lead.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{DRIVER, endpoint};
use crate::bench::{Bench, Instrument};
use crate::config::{Config, InstrumentConfig};
use crate::home::Home;
use crate::link::Address;
use crate::schema::Problem;
use labgate_model::Failure;
use labgate_model::text::{excerpt, hint};

const MAX_ALIASES: usize = 100;
const MAX_FILE_BYTES: u64 = 1 << 20;
const DEFAULT_PORT: Option<u16> = Some(4840);

pub struct Aliases {
    /// Whether agents can connect at all.
    in_use: bool,
    /// Besides the configured instruments. None, on a bench that has none, is any loopback address.
    allowed: Option<Vec<Address>>,
    bound: Mutex<BTreeMap<String, Arc<Instrument>>>,
    /// By endpoint, the agents' instruments that have been connected and then lost an alias.
    former: Mutex<BTreeMap<String, Arc<Instrument>>>,
    /// Held from looking for an endpoint's instrument to adding it, so that no endpoint gets two.
    binding: tokio::sync::Mutex<()>,
}

impl Aliases {
    pub fn new(config: &Config) -> Result<Self, Problem> {
        let parse = |(index, url): (usize, &String)| {
            parse(url).map_err(|failure| Problem::new(format!("/connect/allow/{index}"), failure.message))
        };
        let allowed = config.connect.as_ref().and_then(|connect| connect.allow.as_ref());
        let allowed = allowed.map(|urls| urls.iter().enumerate().map(parse).collect()).transpose()?;
        let allowed = allowed.or_else(|| (!config.instruments.is_empty()).then(Vec::new));
        let in_use = config.instruments.is_empty()
            || config.connect.is_some()
            || config.instruments.values().any(|instrument| instrument.driver == DRIVER);
        Ok(Self { in_use, allowed, bound: Mutex::default(), former: Mutex::default(), binding: Default::default() })
    }

    /// The driver that agents' instruments need, if agents can connect.
    pub fn driver(&self) -> Option<&'static str> {
        self.in_use.then_some(DRIVER)
    }

    /// The instruments that only an agent has named.
    pub fn instruments(&self) -> Vec<Arc<Instrument>> {
        let mut own: Vec<Arc<Instrument>> = crate::lock(&self.bound).values().cloned().collect();
        own.retain(|instrument| !instrument.config.from_operator);
        own.sort_by_key(|instrument| instrument.address.key());
        own.dedup_by(|a, b| Arc::ptr_eq(a, b));
        own
    }

    pub fn former(&self) -> Vec<Arc<Instrument>> {
        crate::lock(&self.former).values().cloned().collect()
    }

    pub fn bound(&self) -> BTreeMap<String, Arc<Instrument>> {
        crate::lock(&self.bound).clone()
    }

    pub(super) fn set(&self, alias: &str, instrument: Option<Arc<Instrument>>) {
        let mut bound = crate::lock(&self.bound);
        if let Some(old) =
            bound.remove(alias).filter(|old| !old.config.from_operator && old.profile().channels.is_some())
        {
            crate::lock(&self.former).insert(old.endpoint.clone(), old);
        }
        bound.extend(instrument.map(|instrument| (alias.into(), instrument)));
    }

    fn allows(&self, address: &Address) -> bool {
        match &self.allowed {
            Some(allowed) => allowed.iter().any(|allowed| allowed.key() == address.key()),
            None => address.socket().and_then(|(host, _)| host.ip()).is_some_and(|ip| ip.is_loopback()),
        }
    }
}

fn parse(url: &str) -> Result<Address, Failure> {
    match Address::parse(url, DEFAULT_PORT) {
        Ok(address @ Address::Opcua { .. }) => Ok(address),
        Ok(_) => Err(Failure::new("the address must be of the form opc.tcp://HOST:PORT")),
        Err(why) => Err(Failure::new(why)),
    }
}

/// Gives `alias` to the instrument at `url`. An endpoint that already has an instrument keeps it, with its limits.
pub async fn bind(bench: &Bench, alias: &str, url: &str, user: Option<String>) -> Result<Arc<Instrument>, Failure> {
    Instrument::check_alias(alias).map_err(Failure::new)?;
    let address = parse(url)?;
    let _binding = bench.aliases.binding.lock().await;
    let is_allowed = bench.aliases.allows(&address);
    let mut known = bench.all_instruments();
    known.sort_by_key(|known| !known.config.from_operator || known.address.key() != address.key());
    let mut same = None;
    for instrument in known {
        let is_twin = match instrument.config.from_operator {
            true => endpoint::is_same(&instrument.address, &address, is_allowed).await,
            false => instrument.address.key() == address.key(),
        };
        same = same.or(is_twin.then_some(instrument));
    }
    let instrument = match (bench.instruments.get(alias), same) {
        (Some(own), same) if same.as_ref().is_none_or(|same| !Arc::ptr_eq(own, same)) => {
            return Err(Failure::new(format!(
                "the operator has given `{alias}` to {}; choose another alias",
                own.address
            )));
        }
        (_, Some(same)) if !matches!(same.address, Address::Opcua { .. }) => {
            return Err(Failure::new(format!("{address} is `{}`, which is no OPC UA server", same.alias)));
        }
        (_, Some(same)) => same,
        (_, None) if is_allowed => add(bench, alias, &address, user).await?,
        (_, None) => {
            let file = bench.config.source.path.display();
            return Err(Failure::new(format!(
                "{address} is not allowed; the operator can add \"{address}\" to `allow` under [connect] in {file}"
            )));
        }
    };
    let bound = bench.aliases.bound();
    if bound.len() >= MAX_ALIASES && !bound.contains_key(alias) {
        return Err(Failure::new(format!("there are {MAX_ALIASES} aliases already; use one of them again")));
    }
    bench.aliases.set(alias, Some(instrument.clone()));
    Ok(instrument)
}

async fn add(bench: &Bench, alias: &str, address: &Address, user: Option<String>) -> Result<Arc<Instrument>, Failure> {
    let config = InstrumentConfig { driver: DRIVER.into(), address: address.to_string(), user, ..Default::default() };
    let driver = bench.catalog.drivers.get(DRIVER).ok_or_else(|| Failure::new("the driver `lads` is not in use"))?;
    Instrument::new(&bench.home, alias, config, driver).await.map_err(|problem| Failure::new(problem.message))
}

/// The instrument behind an alias that is not the operator's. A registered one is held to today's allow-list.
pub async fn find(bench: &Bench, alias: &str) -> Result<Arc<Instrument>, Failure> {
    // What is no alias is not quoted: it may be a URL with a password.
    Instrument::check_alias(alias).map_err(Failure::new)?;
    let mut bound = bench.aliases.bound();
    if let Some(instrument) = bound.remove(alias) {
        return Ok(instrument);
    }
    let mut registered = if bench.aliases.in_use { Registry::of(bench).read()? } else { BTreeMap::new() };
    if let Some(Registered { server_url, user, .. }) = registered.remove(alias) {
        return bind(bench, alias, &server_url, user).await;
    }
    let hint = hint(alias, bench.instruments.keys().chain(bound.keys()).chain(registered.keys()));
    let how = if bench.aliases.in_use { " (lads_connect and lads_register_alias add one)" } else { "" };
    Err(Failure::new(format!("no instrument has the alias `{}`; {hint}{how}", excerpt(alias, 64))))
}

/// For a stop: the registered aliases that are still allowed, less any that leads to an exempt instrument.
pub async fn registered(home: &Home, config: &Config) -> Vec<(String, InstrumentConfig)> {
    let Some(aliases) = Aliases::new(config).ok().filter(|aliases| aliases.in_use) else { return Vec::new() };
    let exempt = config.instruments.values().filter(|instrument| instrument.exempt_from_stop);
    let exempt: Vec<Address> = exempt.filter_map(|instrument| parse(&instrument.address).ok()).collect();
    let mut found = Vec::new();
    for (alias, Registered { server_url, user, .. }) in (Registry { dir: home.root.clone() }).read().unwrap_or_default()
    {
        let Some(address) = parse(&server_url).ok().filter(|address| aliases.allows(address)) else { continue };
        let twins = futures::future::join_all(exempt.iter().map(|other| endpoint::is_same(other, &address, true)));
        if !twins.await.contains(&true) {
            found.push((
                alias,
                InstrumentConfig { driver: DRIVER.into(), address: server_url, user, ..Default::default() },
            ));
        }
    }
    found
}

/// An alias that lasts across restarts. It never holds a password.
#[derive(Serialize, Deserialize)]
pub struct Registered {
    pub server_url: String,
    pub description: Option<String>,
    pub user: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    aliases: BTreeMap<String, Registered>,
}

/// `aliases.json`, which all processes with one home share.
pub struct Registry {
    dir: PathBuf,
}

impl Registry {
    const FILE: &str = "aliases.json";

    pub fn of(bench: &Bench) -> Self {
        Self { dir: bench.home.root.clone() }
    }

    pub fn read(&self) -> Result<BTreeMap<String, Registered>, Failure> {
        self.load().map_err(|error| self.failure("read", &error))
    }

    pub fn insert(&self, alias: &str, entry: Registered) -> Result<(), Failure> {
        self.update(alias, entry).map_err(|error| self.failure("update", &error))
    }

    fn load(&self) -> anyhow::Result<BTreeMap<String, Registered>> {
        let path = self.dir.join(Self::FILE);
        if !path.try_exists()? {
            return Ok(BTreeMap::new());
        }
        let stored: Stored = serde_json::from_slice(&crate::input::read(&path, MAX_FILE_BYTES)?)?;
        ensure!(stored.format == 1, "its format, {}, needs a newer labgate", stored.format);
        Ok(stored.aliases)
    }

    fn update(&self, alias: &str, entry: Registered) -> anyhow::Result<()> {
        std::fs::create_dir_all(&self.dir)?;
        let lock = File::create(self.dir.join("aliases.lock"))?;
        lock.lock()?;
        let mut aliases = self.load()?;
        aliases.insert(alias.into(), entry);
        ensure!(aliases.len() <= MAX_ALIASES, "it holds {MAX_ALIASES} aliases already");
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(&serde_json::to_vec_pretty(&Stored { format: 1, aliases })?)?;
        file.as_file().sync_all()?;
        file.persist(self.dir.join(Self::FILE))?;
        Ok(())
    }

    fn failure(&self, verb: &str, error: &anyhow::Error) -> Failure {
        Failure::new(format!("cannot {verb} {}: {error:#}", self.dir.join(Self::FILE).display()))
    }
}
