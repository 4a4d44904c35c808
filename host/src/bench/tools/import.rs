//! The tool that takes measurements made by other software.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::bench::import::{self, About, Import, Record};
use crate::bench::{Call, Reply, Tool};
use crate::plugin::manifest::ToolKind::Measure;
use crate::switches::Switches;
use labgate_model::Failure;

pub fn tool(switches: &Switches) -> Tool {
    let description = "Store measurements made by other software, and witness them. A record is rejected if it is \
                       malformed or the safety rules would not pass its `raw.command`; the others are kept. No \
                       instrument is contacted. The arguments are limited to 4 MiB.";
    Tool::host(import::OPERATION, Measure, description, run)
        .stateful()
        .taking_kib(4096)
        .only_if(switches.import, "the operator can set LABGATE_ALLOW_IMPORT_WRITE=1 to allow imports")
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
    call.reload().await?;
    let (bench, rulebook) = (&call.bench, call.rulebook());
    let verdicts =
        call.unless_cancelled(import::judge(bench, rulebook, &records, about.instrument_config.as_ref())).await?;
    let import =
        Import { bench, rulebook, initiator: &call.caller.initiator, job_id: call.text("job_id"), about: &about };
    Reply::of(import.store(&records, verdicts).await?)
}
