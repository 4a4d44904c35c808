//! What `labgate demo` does and says. Every figure that it prints comes from a reply.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use serde_json::{Value, json};

use crate::client::Connection;
use crate::mcp::Client;

pub const RULES: &str = r#"[rules.limits]
bounds = [{ instrument = "psu", channel = "CH3", quantity = "measured-current", max = "500 mA", for = "200 ms" }]
"#;

pub async fn tour(service: &Arc<Connection>, print: fn(&str)) -> anyhow::Result<()> {
    let guide = Guide { client: Client::connect(service.clone()).await?, print };
    print("An MCP client is talking to labgate. The instruments are simulators on loopback.");
    short_circuit(&guide).await?;
    viscosity_run(&guide).await?;
    trip(&guide).await?;

    guide.chapter("4. All of it is in the witness ledger.");
    let ledger = labgate_ledger::Ledger::new(service.site.home().witness);
    let records = ledger.newest_first()?.collect::<Result<Vec<_>, _>>()?;
    for record in records.iter().rev() {
        let event = record.event();
        let phase = json!(event.phase);
        let [phase, alias, operation] = [text(&phase), event.alias.as_deref().unwrap_or_default(), &event.operation];
        print(&format!("    {}  {phase:<9}  {alias:<10}  {operation}", &record.sha256()[..12]));
    }
    let verification = ledger.verify()?;
    ensure!(verification.ok, "the demo's ledger does not verify");
    print(&format!("    Ledger verified: {} records in one unbroken chain.", verification.records));
    Ok(())
}

async fn short_circuit(guide: &Guide) -> anyhow::Result<()> {
    guide.chapter("1. The agent wants 100 Ω on an electronic load that takes siemens.");
    let refusal = guide.refused("send_raw", json!({"instrument": "load", "command": "CONDuctance 100"})).await?;
    let verdict = &refusal["verdicts"][0];
    guide.say(&format!("REFUSED by {}", text(&verdict["rule_id"])));
    text(&verdict["reason"]).split_inclusive(". ").for_each(|sentence| guide.say(sentence.trim()));
    guide.say(&format!("Suggested fix: {}", text(&verdict["suggested_fix"])));

    guide.done("send_raw", json!({"instrument": "load", "command": verdict["suggested_fix"]})).await?;
    let state = guide.quietly("load_get_state", json!({"instrument": "load"})).await?;
    guide.say(&format!("Sent. The load reads back {} Ω.", state["setpoints"]["resistance_ohm"]));
    Ok(())
}

async fn viscosity_run(guide: &Guide) -> anyhow::Result<()> {
    guide.chapter("2. The agent turns to a LADS viscometer.");
    let method = json!({"alias": "viscometer", "method_name": "ArbitraryExec"});
    let refusal = guide.refused("lads_call_state_machine_method", method).await?;
    guide.say(&format!("REFUSED: {}", text(&refusal["error"])));

    let sample = json!({"ContainerId": "vial-01", "SampleId": "oil-a", "Position": "A1", "CustomData": ""});
    let run = json!({"alias": "viscometer", "template_name": "Analytical Method C (short)", "samples": [sample]});
    let started = guide.done("lads_start_program", run).await?;
    guide.say(&format!("{}: run {}", text(&started["invocation"]["status"]), text(&started["invocation"]["run_id"])));
    for _ in 0..300 {
        let results = guide.quietly("lads_list_results", json!({"alias": "viscometer"})).await?;
        let result = &results["results"][0];
        if result["stopped"].is_string() {
            let sample = text(&result["samples"][0]["SampleId"]);
            guide.say(&format!("The run has ended. Result {} holds sample {sample}.", text(&result["name"])));
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("the simulated run did not end")
}

async fn trip(guide: &Guide) -> anyhow::Result<()> {
    guide.chapter("3. The agent gives 5 V to a board that is made for 3.3 V. The operator has a bound on its current.");
    guide.done("supply_set", json!({"channel": "CH3", "voltage_v": 5})).await?;
    let on = json!({"channel": "CH3", "on": true});
    guide.done("supply_set_output", on.clone()).await?;
    guide.say("Sent. A second later the board latches up, with no call under way.");
    for _ in 0..300 {
        if let Some(trip) = guide.quietly("list_instruments", json!({})).await?["trips"].get(0) {
            text(&trip["text"]).split_inclusive(". ").for_each(|sentence| guide.say(sentence.trim()));
            let refusal = guide.refused("supply_set_output", on).await?;
            ensure!(refusal["tripped"].is_string(), "the refusal does not give the trip");
            guide.say("REFUSED, with that cause.");
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("the simulated board did not trip")
}

struct Guide {
    client: Client,
    print: fn(&str),
}

impl Guide {
    fn chapter(&self, title: &str) {
        (self.print)("");
        (self.print)(title);
    }

    fn say(&self, line: &str) {
        (self.print)(&format!("    {line}"));
    }

    async fn quietly(&self, tool: &str, arguments: Value) -> anyhow::Result<Value> {
        self.client.call(tool, &arguments).await?.map_err(|error| anyhow!("{tool} failed: {error}"))
    }

    async fn done(&self, tool: &str, arguments: Value) -> anyhow::Result<Value> {
        (self.print)(&format!("  > {tool} {arguments}"));
        self.quietly(tool, arguments).await
    }

    async fn refused(&self, tool: &str, arguments: Value) -> anyhow::Result<Value> {
        (self.print)(&format!("  > {tool} {arguments}"));
        self.client.call(tool, &arguments).await?.err().ok_or_else(|| anyhow!("{tool} should have been refused"))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
