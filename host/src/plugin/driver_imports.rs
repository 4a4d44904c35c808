//! The `drivers` interface: what a driver may ask, and the draft that it builds.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use super::bindings::{drivers, types};
use super::convert::all;
use super::handles::{Draft, DriverLink, InstrumentHandle, LinkHandle, ToolCall};
use super::sandbox::Sandbox;
use crate::input::json::Budget;
use labgate_model::text::excerpt;
use labgate_model::{Failure, Request};

/// The memory that a label may take once it is read. Any that a driver has room for fits.
const MAX_LABEL_MIB: usize = 20;

/// The outer error is a trap. The inner one goes to the driver.
pub type Answer<T> = Result<Result<T, drivers::Failure>>;

impl Sandbox {
    pub fn link(&self, link: &Resource<LinkHandle>) -> Result<Arc<dyn DriverLink>> {
        Ok(self.table.get(link)?.link.clone())
    }

    pub fn tool_call(&self, link: &Resource<LinkHandle>) -> Result<Result<Arc<dyn ToolCall>, Failure>> {
        let call = self.table.get(link)?.call.clone();
        Ok(call.ok_or_else(|| Failure::new("a driver may sleep and make artifacts only in `prepare` and `finish`")))
    }

    pub async fn ask<T>(&mut self, answer: impl Future<Output = Result<T, Failure>>) -> Answer<T> {
        Ok(self.request(answer).await?.map_err(Into::into))
    }

    fn propose(&mut self, draft: &Resource<Draft>, request: Request) -> Result<()> {
        self.keep(serde_json::to_vec(&request)?.len())?;
        self.table.get_mut(draft)?.push(request);
        Ok(())
    }
}

impl drivers::Host for Sandbox {}

impl drivers::HostLink for Sandbox {
    async fn instrument(&mut self, link: Resource<LinkHandle>) -> Result<Resource<InstrumentHandle>> {
        let profile = self.link(&link)?.profile();
        Ok(self.table.push(profile)?)
    }

    async fn settings(&mut self, link: Resource<LinkHandle>) -> Result<String> {
        Ok(self.link(&link)?.settings())
    }

    async fn is_offline(&mut self, link: Resource<LinkHandle>) -> Result<bool> {
        Ok(self.link(&link)?.connection_id().is_none())
    }

    async fn connection_id(&mut self, link: Resource<LinkHandle>) -> Result<u64> {
        Ok(self.link(&link)?.connection_id().unwrap_or_default())
    }

    async fn label(&mut self, link: Resource<LinkHandle>, key: String, value: String) -> Result<()> {
        // Labels go into the ledger, whose records are far smaller than a driver's memory.
        self.keep(8 * (key.len() + value.len()))?;
        let value = match Budget::mib(MAX_LABEL_MIB).parse(&value) {
            Ok(value) => value,
            Err(error) => bail!("it gave a label that is not JSON within the limits: {error}"),
        };
        self.link(&link)?.label(key, value);
        Ok(())
    }

    async fn set_choices(
        &mut self,
        _: Resource<LinkHandle>,
        channel: String,
        quantity: String,
        choices: Vec<String>,
    ) -> Result<()> {
        // Past the budget they only go unchecked, which must not cost the connection.
        if self.keep(choices.iter().chain([&channel, &quantity]).map(|word| word.len() + 24).sum()).is_ok() {
            self.declared.choices.insert((channel, quantity), choices);
        }
        Ok(())
    }

    async fn failed_calls(&mut self, _: Resource<LinkHandle>) -> Result<Vec<(String, String)>> {
        Ok(self.failed_calls.clone())
    }

    async fn time(&mut self, _: Resource<LinkHandle>) -> Result<f64> {
        Ok(jiff::Timestamp::now().as_duration().as_secs_f64())
    }

    async fn progress(
        &mut self,
        link: Resource<LinkHandle>,
        done: f64,
        total: Option<f64>,
        message: String,
    ) -> Result<()> {
        if let Ok(call) = self.tool_call(&link)? {
            call.progress(done, total, excerpt(&message, 200));
        }
        Ok(())
    }

    async fn sleep(&mut self, link: Resource<LinkHandle>, seconds: f64) -> Answer<()> {
        let call = self.tool_call(&link)?;
        let time = Duration::try_from_secs_f64(seconds.clamp(0.01, 60.0))?;
        let slept = self.ask(async { call?.sleep(time).await }).await?;
        if slept.is_ok() {
            self.earn_requests(time);
        }
        Ok(slept)
    }

    async fn changes_that_returned(
        &mut self,
        link: Resource<LinkHandle>,
        output: String,
        time: f64,
        tolerance: f64,
    ) -> Answer<Vec<String>> {
        // A search can read much of the ledger, so a call gets 16 at most.
        self.keep(64 << 10)?;
        let call = self.tool_call(&link)?;
        let tolerance = jiff::SignedDuration::try_from_secs_f64(tolerance.clamp(0.0, 60.0))?;
        let time = jiff::SignedDuration::try_from_secs_f64(time).and_then(jiff::Timestamp::from_duration);
        let time = time.map_err(|_| Failure::new("the time to search the ledger for is out of range"));
        self.ask(async { call?.changes_that_returned(output, time?, tolerance).await }).await
    }

    async fn drop(&mut self, link: Resource<LinkHandle>) -> Result<()> {
        self.release(link)
    }
}

impl drivers::HostDraft for Sandbox {
    async fn new(&mut self) -> Result<Resource<Draft>> {
        Ok(self.table.push(Draft::new())?)
    }

    async fn scpi(&mut self, draft: Resource<Draft>, command: String) -> Result<()> {
        self.propose(&draft, Request::Scpi(command))
    }

    async fn write(&mut self, draft: Resource<Draft>, node: String, value: types::OpcuaValue) -> Result<()> {
        self.propose(&draft, Request::Opcua(labgate_model::opcua::Request::Write { node, value: value.into() }))
    }

    async fn call(
        &mut self,
        draft: Resource<Draft>,
        object: String,
        method: String,
        arguments: Vec<types::OpcuaValue>,
    ) -> Result<()> {
        self.propose(
            &draft,
            Request::Opcua(labgate_model::opcua::Request::Call { object, method, arguments: all(arguments) }),
        )
    }

    async fn drop(&mut self, draft: Resource<Draft>) -> Result<()> {
        self.release(draft)
    }
}
