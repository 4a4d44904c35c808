//! A small driver for a Rigol DP832; `manifest.json` holds its model, tools and commands. It reads and proposes, and only
//! labgate sends a change. Unlike the bundled `rigol-dp800`, it knows nothing of channel tracking or the timer.

wit_bindgen::generate!({ path: "wit", world: "driver" });

use exports::labgate::plugin::driver_guest::Guest;
use labgate::plugin::drivers::{
    Draft, Expectation, Explanation, Failure, Identification, Link, Prepared, SafeSteps, StepOutcome, StepStatus,
};
use labgate::plugin::model::Step;
use labgate::plugin::scpi;
use labgate::plugin::types::{Effect, Observation, Quality, ScpiArgument, ScpiCommand, Value};
use serde_json::{json, Value as Json};

const CHANNELS: [&str; 3] = ["CH1", "CH2", "CH3"];

struct Driver;
export!(Driver);

impl Guest for Driver {
    fn describe(_settings: String) -> Result<String, String> {
        Ok(include_str!("../manifest.json").into())
    }

    fn identify(_link: &Link) -> Result<Option<Identification>, Failure> {
        Ok(None)
    }

    fn prepare(link: &Link, tool: String, arguments: String) -> Result<Prepared, Failure> {
        let (channel, arguments) = parse(&arguments);
        if tool == "psu_read" {
            return Ok(Prepared::Done(state(link, &channel)?.to_string()));
        }
        // Off comes before the levels and on after them, so that the output never carries a half-made setting.
        let draft = Draft::new();
        if arguments["output"] == false {
            draft.scpi(&format!(":OUTPut {channel},OFF"));
        }
        for quantity in ["current", "voltage"] {
            if let Some(level) = arguments[quantity].as_f64() {
                draft.scpi(&format!("{} {level}", header(&channel, quantity)));
            }
        }
        if arguments["output"] == true {
            draft.scpi(&format!(":OUTPut {channel},ON"));
        }
        Ok(Prepared::Plan(draft))
    }

    fn explain(_link: &Link, steps: Vec<Step>) -> Result<Vec<Explanation>, Failure> {
        let explain = |step: &Step| Explanation { rewritten: None, effects: step.scpi().iter().map(effect).collect() };
        Ok(steps.iter().map(explain).collect())
    }

    fn finish(link: &Link, _tool: String, arguments: String, outcomes: Vec<StepOutcome>) -> Result<String, Failure> {
        let (channel, wanted) = parse(&arguments);
        let held = state(link, &channel)?;
        let differs = |quantity: &&str| match (wanted[*quantity].as_f64(), held[*quantity].as_f64()) {
            (Some(wanted), Some(held)) => (wanted - held).abs() > 0.01,
            _ => !wanted[*quantity].is_null() && wanted[*quantity] != held[*quantity],
        };
        // labgate itself reports a step that failed.
        let all_done = outcomes.iter().all(|outcome| outcome.status == StepStatus::Done);
        match ["voltage", "current", "output"].into_iter().find(differs) {
            Some(quantity) if all_done => Err(failure(format!("{quantity} reads back as {}", held[quantity]))),
            _ => Ok(held.to_string()),
        }
    }

    fn observe(link: &Link, channel: String, quantity: String) -> Result<Observation, Failure> {
        let value = match quantity.as_str() {
            "output" => Value::Boolean(is_on(link, &channel)?),
            _ => Value::Number(level(link, &channel, &quantity)?),
        };
        Ok(Observation { unit: unit(&quantity).into(), channel, quantity, value, quality: Quality::Good, time: None })
    }

    fn safe_state(_link: &Link, channel: Option<String>) -> Result<SafeSteps, Failure> {
        let (steps, mut confirm) = (Draft::new(), Vec::new());
        for name in CHANNELS.into_iter().filter(|name| channel.as_deref().is_none_or(|only| only == *name)) {
            steps.scpi(&format!(":OUTPut {name},OFF"));
            confirm.push(Expectation { channel: name.into(), quantity: "output".into(), value: Value::Boolean(false) });
        }
        Ok(SafeSteps { steps, confirm })
    }
}

/// What a command does. The id of each row in the table is its quantity.
fn effect(command: &ScpiCommand) -> Effect {
    let (kind, channel, value) = match (&command.suffixes[..], &command.arguments[..]) {
        ([Some(number @ 1..=3)], [Some(ScpiArgument::Number(level))]) => {
            ("set", format!("CH{number}"), Value::Number(*level))
        }
        ([], [Some(ScpiArgument::Keyword(channel)), Some(ScpiArgument::Boolean(on))]) => {
            ("switch", channel.clone(), Value::Boolean(*on))
        }
        _ => ("opaque", String::new(), Value::Text("it names no channel of this supply".into())),
    };
    let quantity = if kind == "opaque" { "" } else { &command.id };
    Effect { kind: kind.into(), channel, quantity: quantity.into(), value, unit: unit(quantity).into() }
}

/// The channel, and all arguments. labgate has checked them against the tool's schema.
fn parse(arguments: &str) -> (String, Json) {
    let arguments: Json = serde_json::from_str(arguments).expect("the host passes JSON");
    (arguments["channel"].as_str().expect("the schema requires it").into(), arguments)
}

fn state(link: &Link, channel: &str) -> Result<Json, Failure> {
    let (voltage, current) = (level(link, channel, "voltage")?, level(link, channel, "current")?);
    Ok(json!({"voltage": voltage, "current": current, "output": is_on(link, channel)?}))
}

fn level(link: &Link, channel: &str, quantity: &str) -> Result<f64, Failure> {
    let reply = scpi::query(link, &format!("{}?", header(channel, quantity)))?;
    reply.trim().parse().map_err(|_| failure(format!("{quantity} reads `{reply}`, which is no number")))
}

fn is_on(link: &Link, channel: &str) -> Result<bool, Failure> {
    match scpi::query(link, &format!(":OUTPut? {channel}"))?.trim() {
        "ON" => Ok(true),
        "OFF" => Ok(false),
        reply => Err(failure(format!("the output reads `{reply}`, which is neither ON nor OFF"))),
    }
}

fn header(channel: &str, quantity: &str) -> String {
    format!(":SOURce{}:{}", channel.trim_start_matches("CH"), quantity.to_uppercase())
}

fn unit(quantity: &str) -> &'static str {
    match quantity {
        "voltage" => "V",
        "current" => "A",
        _ => "",
    }
}

fn failure(message: String) -> Failure {
    Failure { message, detail: None }
}
