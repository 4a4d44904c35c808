//! The `artifacts` interface: the files and pictures that a driver's tool makes.

use std::sync::Arc;

use wasmtime::Result;
use wasmtime::component::Resource;

use super::bindings::artifacts;
use super::driver_imports::Answer;
use super::handles::{ArtifactHandle, LinkHandle};
use super::sandbox::Sandbox;
use crate::plot;
use labgate_model::Failure;
use labgate_model::event::Saved;

impl artifacts::HostArtifact for Sandbox {
    async fn create(
        &mut self,
        link: Resource<LinkHandle>,
        kind: String,
        name: String,
    ) -> Answer<Resource<ArtifactHandle>> {
        let call = self.tool_call(&link)?;
        let created = self.ask(async {
            let batch = call?.artifacts();
            Ok(ArtifactHandle(Arc::downgrade(&batch), batch.create(&kind, &name).map_err(Failure::new)?))
        });
        Ok(match created.await? {
            Ok(handle) => Ok(self.table.push(handle)?),
            Err(failure) => Err(failure),
        })
    }

    async fn write(&mut self, artifact: Resource<ArtifactHandle>, bytes: Vec<u8>) -> Answer<()> {
        let artifact = self.table.get(&artifact)?.clone();
        self.ask(async { artifact.write(&bytes) }).await
    }

    async fn finish(&mut self, artifact: Resource<ArtifactHandle>) -> Answer<artifacts::Saved> {
        let artifact = self.table.get(&artifact)?.clone();
        let saved = self.ask(async { artifact.batch()?.finish(artifact.1).map_err(Failure::new) }).await?;
        Ok(saved.map(|Saved { path, sha256, bytes }| artifacts::Saved { path, sha256, bytes }))
    }

    async fn drop(&mut self, artifact: Resource<ArtifactHandle>) -> Result<()> {
        self.release(artifact)
    }
}

impl artifacts::Host for Sandbox {
    async fn show(&mut self, link: Resource<LinkHandle>, png: Vec<u8>) -> Answer<()> {
        let call = self.tool_call(&link)?;
        self.ask(async { call?.show(png) }).await
    }

    async fn plot(&mut self, title: String, panels: Vec<artifacts::Panel>) -> Answer<Vec<u8>> {
        // A plot costs the host far more than any other request, so a call gets 16 at most.
        self.keep(64 << 10)?;
        let panels: Vec<plot::Panel> = panels.into_iter().map(panel).collect();
        self.ask(async {
            let drawn = tokio::task::spawn_blocking(move || plot::render(&title, &panels)).await;
            drawn.unwrap_or_else(|panic| Err(panic.into())).map_err(|why| Failure::new(format!("cannot plot: {why}")))
        })
        .await
    }
}

fn panel(artifacts::Panel { x, y, series }: artifacts::Panel) -> plot::Panel {
    let axis = |artifacts::Axis { label, unit }| plot::Axis { label, unit };
    let series = series.into_iter().map(|artifacts::Series { name, points }| plot::Series { name, points });
    plot::Panel { x: axis(x), y: axis(y), series: series.collect(), is_log_x: false }
}
