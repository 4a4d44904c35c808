//! `labgate sim`: simulated instruments on loopback.

use clap::Args;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Exit, Global, output};
use crate::sim::{Bench, Model, control};

const CONTROL_HELP: &str = r#"Take one JSON command per line of stdin, answer each with one line, and stop at the end of input

  {"command": "report"}
  {"command": "panel", "text": "CURR 2"}
  {"command": "fault", "fault": {"kind": "delay", "ms": 500, "on": "MEAS", "lasting": true}}

Add "alias" when several simulators run. The kinds of fault are delay (ms), split, stray_before (text), stray_after (text), silence, nonsense (text), drop, errors (errors), reject and clear. The viscometer takes delay, silence, reject and clear, for its writes and calls; its panel takes a controller's name and then a number, start or stop."#;

#[derive(Args)]
pub struct Sim {
    /// The instrument to simulate [default: all]
    #[arg(ignore_case = true)]
    model: Option<Model>,
    /// The port; with no MODEL, the first of consecutive ports [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Take JSON commands on stdin, to inspect the simulator or inject faults
    #[arg(long, long_help = CONTROL_HELP)]
    control: bool,
}

pub async fn run(global: &Global, sim: Sim) -> Result<(), Exit> {
    let bench = match (sim.model, sim.port) {
        (None, None) => Bench::start().await?,
        (None, Some(port)) => Bench::start_models(clap::ValueEnum::value_variants(), port).await?,
        (Some(model), port) => Bench::start_models(&[model], port.unwrap_or(0)).await?,
    };
    if global.json {
        json_line(&json!({ "instruments": bench.instruments() }));
    } else {
        output::table(["MODEL", "ADDRESS"], bench.instruments().into_iter().map(|it| [it.model, it.address]));
    }
    if !sim.control {
        return Ok(tokio::signal::ctrl_c().await?);
    }
    let mut lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        if !line.trim_ascii().is_empty() {
            json_line(&control::answer(&bench, &line));
        }
    }
    Ok(())
}

/// Prints JSON in ASCII alone: a report quotes whatever clients sent, and that must not act on a terminal.
fn json_line(value: &Value) {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(plain @ ..0x7f) => char::from(plain).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    output::line(&value.to_string().encode_utf16().map(escape).collect::<String>());
}
