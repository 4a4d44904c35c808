//! The `opcua` interface: what a driver may read from a server.

use wasmtime::component::Resource;

use super::bindings::opcua;
use super::convert::all;
use super::driver_imports::Answer;
use super::handles::{ArtifactHandle, LinkHandle};
use super::sandbox::Sandbox;

impl opcua::Host for Sandbox {
    async fn namespaces(&mut self, link: Resource<LinkHandle>) -> Answer<Vec<String>> {
        let link = self.link(&link)?;
        self.ask(async { Ok(link.access().await?.opcua()?.namespaces()) }).await
    }

    async fn browse(
        &mut self,
        link: Resource<LinkHandle>,
        nodes: Vec<String>,
        reference_type: String,
        forward: bool,
    ) -> Answer<Vec<Vec<opcua::Reference>>> {
        let link = self.link(&link)?;
        let found =
            self.ask(async { link.access().await?.opcua()?.browse(&nodes, &reference_type, forward).await }).await?;
        Ok(found.map(|found| found.into_iter().map(all).collect()))
    }

    async fn read(
        &mut self,
        link: Resource<LinkHandle>,
        attributes: Vec<(String, u32)>,
    ) -> Answer<Vec<opcua::DataValue>> {
        let link = self.link(&link)?;
        let read = async {
            let mut access = link.access().await?;
            match link.signal_since() {
                Some(since) => access.opcua()?.read_signal(&attributes, since).await,
                None => access.opcua()?.read(&attributes).await,
            }
        };
        Ok(self.ask(read).await?.map(all))
    }

    async fn history(
        &mut self,
        link: Resource<LinkHandle>,
        node: String,
        start: String,
        end: String,
    ) -> Answer<opcua::RawHistory> {
        let link = self.link(&link)?;
        let history = self.ask(async { link.access().await?.opcua()?.history(&node, &start, &end).await }).await?;
        Ok(history.map(|history| opcua::RawHistory { values: all(history.values), complete: history.complete }))
    }

    async fn read_file(
        &mut self,
        link: Resource<LinkHandle>,
        file: String,
        into: Resource<ArtifactHandle>,
    ) -> Answer<u64> {
        let link = self.link(&link)?;
        let artifact = self.table.get(&into)?.clone();
        self.ask(async { link.access().await?.opcua()?.read_file(&file, &|piece| artifact.write(piece)).await }).await
    }

    async fn recent_events(&mut self, link: Resource<LinkHandle>) -> Answer<opcua::EventLog> {
        let link = self.link(&link)?;
        let event = |labgate_model::opcua::Event { event_type, time, severity, source, source_name, message }| {
            opcua::Event { event_type, time, severity, source, source_name, message }
        };
        let log = self.ask(async { link.access().await?.opcua()?.recent_events().await }).await?;
        Ok(log.map(|log| opcua::EventLog { since: log.since, events: log.events.into_iter().map(event).collect() }))
    }
}
