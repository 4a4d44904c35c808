//! The `drivers`, `scpi` and `opcua` interfaces: what a driver may ask, and the draft that it builds.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use super::artifact_imports::ArtifactHandle;
use super::bindings::{drivers, opcua, scpi, types};
use super::convert::all;
use super::driver::{DriverLink, LinkHandle, ToolCall};
use super::model_imports::InstrumentHandle;
use super::sandbox::Sandbox;
use crate::input::json::Budget;
use labgate_model::text::excerpt;
use labgate_model::{Failure, Request};

/// The memory that a label may take once it is read. Any that a driver has room for fits.
const MAX_LABEL_MIB: usize = 20;

pub type Draft = Vec<Request>;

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

impl scpi::Host for Sandbox {
    async fn query(&mut self, link: Resource<LinkHandle>, command: String) -> Answer<String> {
        let link = self.link(&link)?;
        self.ask(link.scpi_query(&command)).await
    }

    async fn query_block(&mut self, link: Resource<LinkHandle>, command: String) -> Answer<Vec<u8>> {
        let link = self.link(&link)?;
        self.ask(link.scpi_block(&command)).await
    }

    async fn download(
        &mut self,
        link: Resource<LinkHandle>,
        command: String,
        into: Resource<ArtifactHandle>,
    ) -> Answer<u64> {
        let (link, artifact) = (self.link(&link)?, self.table.get(&into)?.clone());
        self.ask(async {
            let payload = link.scpi_block(&command).await?;
            artifact.write(&payload).map(|()| payload.len() as u64)
        })
        .await
    }

    async fn readout(&mut self, link: Resource<LinkHandle>, command: String) -> Answer<()> {
        let link = self.link(&link)?;
        self.ask(link.scpi_readout(&command)).await
    }
}

impl opcua::Host for Sandbox {
    async fn namespaces(&mut self, link: Resource<LinkHandle>) -> Answer<Vec<String>> {
        let link = self.link(&link)?;
        self.ask(link.opcua_namespaces()).await
    }

    async fn browse(
        &mut self,
        link: Resource<LinkHandle>,
        nodes: Vec<String>,
        reference_type: String,
        forward: bool,
    ) -> Answer<Vec<Vec<opcua::Reference>>> {
        let link = self.link(&link)?;
        let found = self.ask(link.opcua_browse(&nodes, &reference_type, forward)).await?;
        Ok(found.map(|found| found.into_iter().map(all).collect()))
    }

    async fn read(
        &mut self,
        link: Resource<LinkHandle>,
        attributes: Vec<(String, u32)>,
    ) -> Answer<Vec<opcua::DataValue>> {
        let link = self.link(&link)?;
        Ok(self.ask(link.opcua_read(&attributes)).await?.map(all))
    }

    async fn history(
        &mut self,
        link: Resource<LinkHandle>,
        node: String,
        start: String,
        end: String,
    ) -> Answer<opcua::RawHistory> {
        let link = self.link(&link)?;
        let history = self.ask(link.opcua_history(&node, &start, &end)).await?;
        Ok(history.map(|history| opcua::RawHistory { values: all(history.values), complete: history.complete }))
    }

    async fn read_file(
        &mut self,
        link: Resource<LinkHandle>,
        file: String,
        into: Resource<ArtifactHandle>,
    ) -> Answer<u64> {
        let (link, artifact) = (self.link(&link)?, self.table.get(&into)?.clone());
        self.ask(link.opcua_read_file(&file, &|piece| artifact.write(piece))).await
    }

    async fn recent_events(&mut self, link: Resource<LinkHandle>) -> Answer<opcua::EventLog> {
        let link = self.link(&link)?;
        let event = |labgate_model::opcua::Event { event_type, time, severity, source, source_name, message }| {
            opcua::Event { event_type, time, severity, source, source_name, message }
        };
        let log = self.ask(link.opcua_events()).await?;
        Ok(log.map(|log| opcua::EventLog { since: log.since, events: log.events.into_iter().map(event).collect() }))
    }
}
