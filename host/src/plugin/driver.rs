//! Calling a driver.

use std::sync::{Arc, Mutex};

use anyhow::{anyhow, bail};
use wasmtime::Store;
use wasmtime::component::Resource;

use super::bindings::driver::exports::labgate::plugin::driver_guest::Guest;
use super::bindings::driver::{Driver, DriverPre};
use super::bindings::drivers;
use super::code::Code;
use super::convert::{MAX_TEXT_CHARS, all};
use super::engine::Linked;
use super::handles::{DriverLink, LinkHandle};
use super::manifest::{Manifest, Watchdog};
use super::origin::Origin;
use super::sandbox::{self, Meter, Sandbox};
use crate::input::json::{self, Budget};
use labgate_model::text::excerpt;
use labgate_model::{Channel, Effect, Failure, Identity, Object, Observation, Request, Step, StepOutcome, Value};

/// The memory that a result may take once it is read.
const MAX_RESULT_MIB: usize = 64;

pub enum Prepared {
    Done(Object),
    Plan(Vec<Request>),
}

pub struct Explanation {
    pub rewritten: Option<String>,
    pub effects: Vec<Effect>,
}

/// A step of a declared safe state or watchdog: the only change that a link sends without the gate and the ledger.
pub struct SafeStep(Request);

impl SafeStep {
    pub fn request(&self) -> &Request {
        &self.0
    }
}

impl Watchdog {
    pub fn arming(&self) -> Vec<SafeStep> {
        self.arm.iter().cloned().map(Request::Scpi).map(SafeStep).collect()
    }

    pub fn feeding(&self) -> Vec<SafeStep> {
        vec![SafeStep(Request::Scpi(self.feed.clone()))]
    }

    pub fn disarming(&self) -> Vec<SafeStep> {
        self.disarm.iter().cloned().map(Request::Scpi).map(SafeStep).collect()
    }
}

pub struct SafeSteps {
    pub steps: Vec<SafeStep>,
    /// Channel, quantity, and what it reads once safe.
    pub confirm: Vec<(String, String, Value)>,
}

pub struct DriverPlugin {
    /// As it describes itself with no settings.
    pub manifest: Arc<Manifest>,
    pub origin: Origin,
    pub(super) code: Code<DriverPre<Sandbox>>,
}

impl TryFrom<Linked> for DriverPre<Sandbox> {
    type Error = anyhow::Error;

    fn try_from(linked: Linked) -> anyhow::Result<Self> {
        let Linked::Driver(component) = linked else { bail!("it is a rule") };
        Self::new(component).map_err(|error| anyhow!("it is not a driver for this labgate: {error}"))
    }
}

impl DriverPlugin {
    pub(super) async fn load(linked: Linked, origin: Origin) -> anyhow::Result<Self> {
        let component = linked.try_into()?;
        let manifest = Manifest::parse(&describe(&component, "{}").await?)?;
        Ok(Self { manifest, origin, code: Code::compiled(component) })
    }

    /// The manifest for an instrument with these settings.
    pub async fn describe(&self, settings: &str) -> anyhow::Result<Arc<Manifest>> {
        Manifest::parse(&describe(self.code.get().await.map_err(anyhow::Error::msg)?, settings).await?)
    }
}

pub(super) async fn describe(component: &DriverPre<Sandbox>, settings: &str) -> anyhow::Result<String> {
    let mut store = Sandbox::store(component.engine(), &sandbox::DRIVER);
    let described = Meter::start(&mut store).run(async {
        let driver = component.instantiate_async(&mut store).await?;
        driver.labgate_plugin_driver_guest().call_describe(&mut store, &settings.into()).await
    });
    let described = described.await.map_err(|cause| anyhow!("asked to describe itself, {cause}"))?;
    described.map_err(|why| anyhow!("{}", excerpt(&why, MAX_TEXT_CHARS)))
}

pub(super) fn fault(driver: &str, cause: &str) -> Failure {
    Failure::new(format!("the driver `{driver}` failed: {cause}"))
}

/// A driver at work on one instrument. Its instance is kept between calls, unless a call traps or is dropped.
pub struct DriverInstance {
    pub plugin: Arc<DriverPlugin>,
    idle: Mutex<Option<(Store<Sandbox>, Driver)>>,
}

type Called<'a, T> = futures::future::BoxFuture<'a, wasmtime::Result<Result<T, drivers::Failure>>>;

impl DriverInstance {
    pub fn new(plugin: Arc<DriverPlugin>) -> Self {
        Self { plugin, idle: Mutex::new(None) }
    }

    /// Waits until the driver is compiled.
    pub async fn ready(&self) -> Result<(), Failure> {
        self.code().await.map(drop)
    }

    async fn code(&self) -> Result<&DriverPre<Sandbox>, Failure> {
        self.plugin.code.get().await.map_err(|cause| self.fault(&cause))
    }

    async fn call<T: Send>(
        &self,
        link: LinkHandle,
        export: impl for<'a> FnOnce(&'a Guest, &'a mut Store<Sandbox>, Resource<LinkHandle>) -> Called<'a, T> + Send,
    ) -> Result<T, Failure> {
        let component = self.code().await?;
        let (mut store, driver) = match crate::lock(&self.idle).take() {
            Some((store, driver)) => (store, Some(driver)),
            None => (Sandbox::store(component.engine(), &sandbox::DRIVER), None),
        };
        let called = Meter::start(&mut store).run(async {
            let driver = match driver {
                Some(driver) => driver,
                None => component.instantiate_async(&mut store).await?,
            };
            let link = store.data_mut().table.push(link)?;
            let result =
                export(driver.labgate_plugin_driver_guest(), &mut store, Resource::new_borrow(link.rep())).await?;
            store.data_mut().release(link)?;
            Ok((driver, result))
        });
        let (driver, result) = called.await.map_err(|cause| self.fault(&cause))?;
        *crate::lock(&self.idle) = Some((store, driver));
        Ok(result?)
    }

    /// The failure for a driver that has broken its contract.
    pub fn fault(&self, cause: &str) -> Failure {
        fault(&self.plugin.manifest.about.name, cause)
    }

    fn object(&self, json: &str) -> Result<Object, Failure> {
        Budget::mib(MAX_RESULT_MIB).parse(json).map_err(|error| match error {
            json::Error::Invalid(_) => self.fault("its result is not a JSON object"),
            excess => self.fault(&format!("its result cannot be read: {excess}")),
        })
    }

    pub async fn identify(&self, link: Arc<dyn DriverLink>) -> Result<Option<(Identity, Vec<Channel>)>, Failure> {
        let found = self.call(LinkHandle { link, call: None }, |guest, store, link| {
            Box::pin(async move {
                let found = guest.call_identify(&mut *store, link).await?;
                Ok(found.map(|found| found.map(|found| (found, std::mem::take(&mut store.data_mut().declared)))))
            })
        });
        let Some((found, mut declared)) = found.await? else { return Ok(None) };
        let mut channels: Vec<Channel> = all(found.channels);
        for Channel { name, quantities, .. } in &mut channels {
            for quantity in quantities {
                quantity.choices = declared.choices.remove(&(name.clone(), quantity.name.clone()));
            }
        }
        Ok(Some((found.identity.into(), channels)))
    }

    pub async fn prepare(&self, link: LinkHandle, tool: String, arguments: String) -> Result<Prepared, Failure> {
        let prepared = self.call(link, |guest, store, link| {
            Box::pin(async move {
                Ok(match guest.call_prepare(&mut *store, link, &tool, &arguments).await? {
                    Ok(drivers::Prepared::Done(json)) => Ok(Err(json)),
                    Ok(drivers::Prepared::Plan(draft)) => Ok(Ok(store.data_mut().table.delete(draft)?)),
                    Err(failure) => Err(failure),
                })
            })
        });
        prepared.await?.map(Prepared::Plan).or_else(|json| self.object(&json).map(Prepared::Done))
    }

    pub async fn explain(&self, link: Arc<dyn DriverLink>, steps: Arc<[Step]>) -> Result<Vec<Explanation>, Failure> {
        let count = steps.len();
        let explained = self.call(LinkHandle { link, call: None }, |guest, store, link| {
            Box::pin(async move {
                let steps = store.data_mut().push_steps(&steps)?;
                guest.call_explain(store, link, &steps).await
            })
        });
        let explained = explained.await?;
        if explained.len() != count {
            return Err(self.fault(&format!("it gave {} explanations for {count} steps", explained.len())));
        }
        let convert = |one: drivers::Explanation| Explanation { rewritten: one.rewritten, effects: all(one.effects) };
        Ok(explained.into_iter().map(convert).collect())
    }

    pub async fn finish(
        &self,
        link: LinkHandle,
        tool: String,
        arguments: String,
        outcomes: Vec<StepOutcome>,
    ) -> Result<Object, Failure> {
        let finished = self.call(link, |guest, store, link| {
            Box::pin(async move { guest.call_finish(store, link, &tool, &arguments, &all(outcomes)).await })
        });
        self.object(&finished.await?)
    }

    pub async fn observe(
        &self,
        link: Arc<dyn DriverLink>,
        channel: &str,
        quantity: &str,
    ) -> Result<Observation, Failure> {
        let asked = (channel.to_owned(), quantity.to_owned());
        let observed = self.call(LinkHandle { link, call: None }, |guest, store, link| {
            Box::pin(async move { guest.call_observe(store, link, &asked.0, &asked.1).await })
        });
        Ok(Observation { channel: channel.into(), quantity: quantity.into(), ..observed.await?.into() })
    }

    /// `failed_calls` holds the methods that have failed in this stop, each with its status.
    pub async fn safe_state(
        &self,
        link: Arc<dyn DriverLink>,
        channel: Option<String>,
        failed_calls: Vec<(String, String)>,
    ) -> Result<SafeSteps, Failure> {
        let declared = self.call(LinkHandle { link, call: None }, |guest, store, link| {
            Box::pin(async move {
                store.data_mut().failed_calls = failed_calls;
                let safe = guest.call_safe_state(&mut *store, link, channel.as_deref()).await?;
                store.data_mut().failed_calls.clear();
                let safe = match safe {
                    Ok(safe) => safe,
                    Err(failure) => return Ok(Err(failure)),
                };
                let confirm = safe.confirm.into_iter().map(|one| (one.channel, one.quantity, one.value.into()));
                let steps = store.data_mut().table.delete(safe.steps)?.into_iter().map(SafeStep).collect();
                Ok(Ok(SafeSteps { steps, confirm: confirm.collect() }))
            })
        });
        declared.await
    }
}
