//! The tool that takes measurements made by other software.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::host_tool::HostTool;
use crate::offline::import::{self, About, Import, Record};
use crate::pipeline::{Call, Need, Reply};
use crate::plugin::manifest::ToolKind::Measure;
use crate::records::RecordWriter;
use labgate_model::Failure;

pub fn tool() -> HostTool {
    let description = "Store measurements made by other software, and witness them. A record is rejected if it is \
                       malformed or the safety rules would not pass its `raw.command`; the others are kept. No \
                       instrument is contacted. The arguments are limited to 4 MiB.";
    HostTool::new(import::OPERATION, Measure, description, run)
        .marked(|tool| tool.stateful().taking_kib(4096).needing(Need::Import))
}

#[derive(Deserialize, JsonSchema)]
struct Session {
    #[serde(flatten)]
    about: About,
    /// Objects with `ts`, `channels` (names) and `values` (a number for each), and optionally `unit_hints`,
    /// `instrument` (`vendor`, `model`, `serial`), `raw` (`command`) and `attestation`. Other keys are kept.
    // The schema takes any item, so that a malformed one is rejected alone.
    #[schemars(extend("items" = {}))]
    records: Vec<Value>,
}

async fn run(call: Arc<Call>, Session { about, records }: Session) -> Result<Reply, Failure> {
    let records: Vec<Record> = records.into_iter().map(Record::from).collect();
    import::admit(&about, &records)?;
    let bench = call.client.edits.take_in().await.bench;
    let verdicts = call.unless_cancelled(import::judge(&bench, &records, about.instrument_config.as_ref())).await?;
    let writer = RecordWriter { job_id: call.text("job_id").map(Into::into), ..call.writer() };
    let import = Import { bench: &bench, writer: &writer, artifacts: &call.client.artifacts, about: &about };
    Reply::of(import.store(&records, verdicts).await?)
}
