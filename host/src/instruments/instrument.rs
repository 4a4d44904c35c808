//! One endpoint: what the operator said about it, and opening its link.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use labgate_model::event::Event;
use labgate_model::text::hint;
use labgate_model::{Channel, Endpoint, Failure, Identity, Profile};

use super::connection::{Connection, unique};
use super::keyring::Credentials;
use super::known::Changed;
use super::no_link::NoLink;
use super::pool::Pool;
use super::task::Task;
use crate::config::{InstrumentConfig, Provenance};
use crate::link::opcua::{self, Login, Pki, Security};
use crate::link::scpi::Unopened;
use crate::link::{Address, Link, scpi};
use crate::plugin::manifest::{Manifest, Model, Protocol};
use crate::plugin::{DriverInstance, DriverPlugin};
use crate::schema::Problem;

const DEFAULT_TIMEOUT_S: f64 = 5.0;

pub struct Instrument {
    pub alias: String,
    pub address: Address,
    pub endpoint: Endpoint,
    pub config: InstrumentConfig,
    /// For this instrument's settings.
    pub manifest: Arc<Manifest>,
    /// What the configuration alone tells.
    pub configured: Arc<Profile>,
    pub driver: DriverInstance,
    pub task: Arc<Task>,
    pub pool: Arc<Pool>,
    /// Tells it from others at the same endpoint, as before and after an edit.
    pub(super) id: u64,
    profile: Mutex<Arc<Profile>>,
}

impl Instrument {
    /// A problem's path starts at the instrument's table.
    pub async fn new(
        pool: &Arc<Pool>,
        alias: &str,
        mut config: InstrumentConfig,
        driver: &Arc<DriverPlugin>,
    ) -> Result<Arc<Self>, Problem> {
        Self::check_alias(alias).map_err(|why| Problem::new("", why))?;
        let settings = config.settings.clone().unwrap_or_default();
        let settings = driver.manifest.about.read_settings(settings).map_err(|problem| problem.under("/settings"))?;
        config.settings = config.settings.map(|_| settings.clone());
        let manifest = match settings.is_empty() {
            true => driver.manifest.clone(),
            false => {
                let settings = serde_json::Value::Object(settings);
                let described = driver.describe(&settings.to_string()).await;
                described.map_err(|error| place(&settings, &format!("{error:#}")).under("/settings"))?
            }
        };
        let address =
            Address::parse(&config.address, manifest.default_port).map_err(|why| match config.provenance {
                Provenance::Environment => {
                    Problem::new("", format!("RIGOL_IP must be a host name or an IP address: {why}"))
                }
                _ => Problem::new("/address", why),
            })?;
        check_protocol(&config, &address, &manifest)?;
        let configured = Arc::new(configured_profile(alias, &config, &manifest)?);
        Ok(Arc::new(Self {
            alias: alias.into(),
            task: pool.task(&address.endpoint()),
            endpoint: address.endpoint(),
            address,
            config,
            manifest,
            profile: Mutex::new(configured.clone()),
            configured,
            driver: DriverInstance::new(driver.clone()),
            pool: pool.clone(),
            id: unique(),
        }))
    }

    pub fn check_alias(alias: &str) -> Result<(), &'static str> {
        let plain = alias.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c));
        if plain && (1..=64).contains(&alias.len()) && alias.trim() == alias {
            return Ok(());
        }
        Err("an alias is 1 to 64 letters, digits, inner spaces, `-`, `_` and `.`")
    }

    /// What the instrument said of itself when it was last connected, or else what is configured.
    pub fn profile(&self) -> Arc<Profile> {
        crate::lock(&self.profile).clone()
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.config.timeout_s.unwrap_or(DEFAULT_TIMEOUT_S))
    }

    /// `event`, about this instrument.
    pub fn named_in(&self, event: Event) -> Event {
        let profile = self.profile();
        Event {
            alias: Some(self.alias.clone()),
            address: Some(self.address.to_string()),
            endpoint: Some(self.endpoint.clone()),
            simulated: profile.identity.is_simulated(),
            identity: Some(profile.identity.clone()),
            treated_as: profile.treated_as.clone(),
            ..event
        }
    }

    /// Keeps what it takes to stop the instrument later, whatever becomes of its alias or of the configuration.
    pub(super) fn remember_change(&self) {
        let profile = self.profile();
        if profile.energy && self.config.provenance != Provenance::Demo {
            let serial = Some(profile.identity.serial.clone());
            let mut config = InstrumentConfig { serial, settings_file: None, ..self.config.clone() };
            // An agent's password is not kept, so all that another process can try is to come in unnamed.
            config.user.take_if(|_| config.password_env.is_none());
            self.pool.known.keep_changed(&self.endpoint, &Changed { alias: self.alias.clone(), config });
        }
    }

    /// The instrument as it was when labgate last changed it, if the configuration has named another device since.
    pub async fn as_last_changed(&self) -> Option<Arc<Self>> {
        let config = self.pool.known.changed_at(&self.endpoint)?.config;
        let is_other =
            config.model != self.config.model || (self.config.serial.is_some() && config.serial != self.config.serial);
        if !is_other || config.driver != self.config.driver {
            return None;
        }
        Self::new(&self.pool, &self.alias, config, &self.driver.plugin).await.ok()
    }

    /// Who last answered at its address, under this service or an earlier one.
    pub fn last_seen(&self) -> Option<Identity> {
        let profile = self.profile();
        if Arc::ptr_eq(&profile, &self.configured) {
            self.pool.known.identity(&self.endpoint)
        } else {
            Some(profile.identity.clone())
        }
    }

    /// For a SCPI instrument that does not answer: the model that is configured, or else the one last seen.
    pub fn presumed_model(&self) -> Option<&Model> {
        if self.profile().identity.model.is_empty()
            && let Some(identity) = self.last_seen()
            && let Some(model) = self.model_for(&identity)
        {
            let _ = self.adopt(identity, model.energy, model.channels.clone());
        }
        self.model()
    }

    /// The SCPI model that it is, or is treated as, as far as that is known.
    pub(super) fn model(&self) -> Option<&Model> {
        self.manifest.model_named(self.profile().model())
    }

    /// What a device would be taken for at this address.
    pub fn model_for(&self, identity: &Identity) -> Option<&Model> {
        self.manifest.model_of(identity).or_else(|| self.stand_in_for(identity))
    }

    /// A model that the driver knows keeps its own ratings. Another vendor's device may have come to this address by
    /// mistake, so it counts only if `model` names it.
    fn stand_in_for(&self, identity: &Identity) -> Option<&Model> {
        let model = self.manifest.model_named(self.config.treat_as.as_ref()?)?;
        let is_meant = model.has_vendor_of(identity) || self.config.model.is_some();
        (is_meant && self.manifest.model_of(identity).is_none()).then_some(model)
    }

    /// For asking its driver about it without asking the instrument anything.
    pub fn no_link(&self) -> Arc<NoLink> {
        Arc::new(NoLink::new(self.profile(), self.config.settings.clone()))
    }

    /// Opens the link. For SCPI it also finds out who answers.
    pub(super) async fn dial(&self, timeout: Duration, credentials: &Credentials) -> Result<Connection, Unopened> {
        if self.manifest.protocol == Protocol::Opcua {
            let pki = Pki::in_home(&self.pool.home.root);
            let security = Security::of(&self.config, true).map_err(|problem| Failure::new(problem.message))?;
            let url = self.address.to_string();
            let options = opcua::Options { url, login: login(&pki, credentials)?, security, pki, timeout };
            let link = Link::Opcua(opcua::Link::connect(&options).await?);
            return Ok(Connection::new(link, Default::default(), self.id, credentials.clone()));
        }
        let configured = self.manifest.model_named(self.configured.model());
        let settings = scpi::LinkSettings::for_any(configured.map_or(&self.manifest.models[..], std::slice::from_ref));
        let (mut link, identity, reply) = scpi::Link::open(&self.address, timeout, &settings, &self.task.pace).await?;
        let model = self.model_for(&identity).ok_or_else(|| {
            let known: Vec<&str> = self.manifest.models.iter().map(|model| &model.model[..]).collect();
            let (address, driver, known) = (&self.address, &self.config.driver, known.join(", "));
            let advice = match self.config.treat_as {
                Some(_) => "`treat_as` holds for another vendor's device only if `model` names that device",
                None => "if it has the commands and ratings of one of them, the operator can name that in `treat_as`",
            };
            Failure::new(format!("{address} is a `{reply}`, but the driver `{driver}` knows only {known}; {advice}"))
        })?;
        let table = self.manifest.table(model);
        link.suit(model, &table);
        let fitted = link.fitted(model, &table).await;
        let (energy, channels) = fitted.clone().unwrap_or_else(|_| (model.energy, model.channels.clone()));
        self.adopt(identity, energy, channels)?;
        // It may be listening all the same, so a stop still writes to it.
        fitted.map_err(Unopened::Mute)?;
        Ok(Connection::new(Link::Scpi(link), Arc::new(table), self.id, Credentials::Anonymous))
    }

    /// Opens a link that asks nothing, to the model that is presumed to be there.
    pub(super) async fn dial_blind(&self) -> Option<Connection> {
        let model = self.presumed_model()?;
        let link = scpi::Link::open_blind(&self.address, self.timeout(), model, &self.task.pace).await.ok()?;
        Some(Connection::new(Link::Scpi(link), Arc::new(self.manifest.table(model)), self.id, Credentials::Anonymous))
    }

    /// Takes what the device says of itself, unless it is not the device that the operator meant.
    pub(super) fn adopt(&self, identity: Identity, energy: bool, channels: Vec<Channel>) -> Result<(), Failure> {
        let pinned =
            [("model", &self.config.model, &identity.model), ("serial", &self.config.serial, &identity.serial)];
        for (key, wanted, found) in pinned {
            if let Some(wanted) = wanted.as_ref().filter(|wanted| !wanted.eq_ignore_ascii_case(found)) {
                return Err(Failure::new(format!(
                    "the configuration says {key} `{wanted}`, but the device at {} has {key} `{found}`",
                    self.address
                )));
            }
        }
        if self.config.provenance != Provenance::Demo {
            self.pool.known.keep_identity(&self.endpoint, &identity);
        }
        let treated_as = self.stand_in_for(&identity).map(|model| model.model.clone());
        let profile =
            Profile { identity, treated_as, energy, channels: Some(channels), ..Profile::clone(&self.configured) };
        *crate::lock(&self.profile) = Arc::new(profile);
        Ok(())
    }
}

fn login(pki: &Pki, credentials: &Credentials) -> Result<Option<Login>, Failure> {
    match credentials.clone() {
        Credentials::Anonymous => Ok(None),
        Credentials::Password { user, password } => Ok(Some(Login::Password { user, password })),
        Credentials::Certificate { certificate, key } => pki.user(&certificate, &key).map(Some),
    }
}

/// Places a complaint about settings: at the JSON pointer that it starts with, or else at the text that it quotes.
fn place(settings: &serde_json::Value, message: &str) -> Problem {
    fn find(value: &serde_json::Value, start: &str) -> Option<String> {
        let under = |key: &dyn std::fmt::Display, child| Some(format!("/{key}{}", find(child, start)?));
        match value {
            serde_json::Value::Object(table) => table.iter().find_map(|(key, child)| under(key, child)),
            serde_json::Value::Array(list) => list.iter().enumerate().find_map(|(key, child)| under(&key, child)),
            other => (other.as_str()?.split_whitespace().next()? == start).then(String::new),
        }
    }
    match message.split_once(": ") {
        Some((path, message)) if path.starts_with('/') => Problem::new(path, message),
        _ => {
            let path = message.split('`').nth(1).and_then(|quoted| find(settings, quoted));
            Problem::new(path.unwrap_or_default(), message)
        }
    }
}

fn check_protocol(config: &InstrumentConfig, address: &Address, manifest: &Manifest) -> Result<(), Problem> {
    let is_opcua = manifest.protocol == Protocol::Opcua;
    if is_opcua != matches!(address, Address::Opcua { .. }) {
        let form = if is_opcua { "opc.tcp://HOST:PORT" } else { "tcp://HOST:PORT" };
        return Err(Problem::new(
            "/address",
            format!("the driver `{}` needs an address such as {form}", config.driver),
        ));
    }
    Security::of(config, is_opcua)?;
    match (&config.user, &config.password_env) {
        (Some(_), _) if !is_opcua => Err(Problem::new("/user", "a SCPI instrument has no log-in")),
        (None, Some(_)) => Err(Problem::new("/password_env", "`password_env` needs `user`")),
        _ => Ok(()),
    }
}

fn configured_profile(alias: &str, config: &InstrumentConfig, manifest: &Manifest) -> Result<Profile, Problem> {
    let (model, serial) = (config.model.clone().unwrap_or_default(), config.serial.clone().unwrap_or_default());
    let identity = Identity { model, serial, ..Identity::default() };
    let driver = config.driver.clone();
    let mut profile = Profile { alias: alias.into(), driver, identity, treated_as: None, energy: true, channels: None };
    if manifest.protocol != Protocol::Scpi {
        return match config.treat_as {
            Some(_) => Err(Problem::new("/treat_as", "an OPC UA server describes itself, so take `treat_as` out")),
            None => Ok(profile),
        };
    }
    let find = |key: &str, name: &String, advice: &str| {
        manifest.model_named(name).ok_or_else(|| {
            let hint = hint(name, manifest.models.iter().map(|model| &model.model));
            Problem::new(key, format!("the driver `{}` has no model `{name}`{advice}; {hint}", config.driver))
        })
    };
    let stand_in = config.treat_as.as_ref().map(|name| find("/treat_as", name, "")).transpose()?;
    let named = config.model.as_ref().map(|name| find("/model", name, ", and no `treat_as` names one to stand in"));
    let model = match (named, stand_in) {
        (Some(Ok(model)), _) => {
            profile.identity.vendor = model.vendor.clone();
            profile.identity.model = model.model.clone();
            model
        }
        (_, Some(model)) => {
            profile.treated_as = Some(model.model.clone());
            model
        }
        (Some(Err(unknown)), None) => return Err(unknown),
        (None, None) => return Ok(profile),
    };
    Ok(Profile { energy: model.energy, channels: Some(model.channels.clone()), ..profile })
}
