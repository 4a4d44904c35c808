//! `labgate doctor`: checks the configuration, the plugins, the ledger and each instrument.

use serde_json::json;

use super::{Exit, Global, output};
use crate::bench::setup::{self, Check, Health};

pub async fn run(global: &Global) -> Result<(), Exit> {
    let (home, spinner) = (global.home()?, output::progress("Checking".into()));
    let bench = match global.bench_to_inspect().await {
        Ok(bench) => Ok(bench),
        Err(Exit::Usage(error) | Exit::Failed(error)) => Err(error),
        Err(reported) => return Err(reported),
    };
    let checks = setup::checkup(&home, bench).await;
    drop(spinner);
    let ok = checks.iter().all(|check| check.status != Health::Fault);
    if global.json {
        output::json(&json!({"ok": ok, "checks": checks}))?;
    } else {
        let word = |status| match status {
            Health::Ok => "ok",
            Health::Note => "note",
            Health::Fault => "FAULT",
        };
        let rows = checks.into_iter().map(|Check { subject, status, detail }| [subject, word(status).into(), detail]);
        output::table(["CHECK", "STATUS", "DETAIL"], rows);
    }
    if ok { Ok(()) } else { Err(Exit::Reported) }
}
