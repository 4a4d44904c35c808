//! A procedure's result, for the terminal.

use anyhow::anyhow;
use labgate_model::text::figure;
use labgate_model::{Failure, Object};
use serde_json::{Value, json};

use crate::cli::global::{Exit, Global};
use crate::cli::output;

pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => figure(number.as_f64().unwrap_or_default()),
        Value::Null => "unknown".into(),
        other => other.to_string(),
    }
}

pub fn report(global: &Global, result: Result<Object, Failure>) -> Result<(), Exit> {
    let result = result.map_or_else(|failure| json!(failure), Value::from);
    let has_started = result.get("state").is_some();
    if global.json {
        output::json(&result)?;
    } else if result["dry_run"] == true {
        show_dry_run(&result);
    } else if has_started {
        show_result(&result);
    }
    match (&result["error"], has_started) {
        (Value::String(error), false) => Err(Exit::Usage(anyhow!(error.clone()))),
        _ if result["passed"] == false => Err(Exit::Reported),
        _ => Ok(()),
    }
}

fn list<'a>(result: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    result[key].as_array().into_iter().flatten()
}

fn with_unit(value: &Value, unit: &Value) -> String {
    format!("{} {}", text(value), unit.as_str().unwrap_or_default()).trim_end().into()
}

fn show_warnings(result: &Value) {
    list(result, "verdicts")
        .filter(|it| it["decision"] == "warn")
        .for_each(|it| output::line(&format!("Warning: {}", text(&it["reason"]))));
    list(result, "warnings")
        .for_each(|it| output::line(&format!("Warning: {}: {}", text(&it["about"]), text(&it["text"]))));
}

fn show_dry_run(result: &Value) {
    output::table(["STEP", "DOES"], list(result, "steps").map(|it| [text(&it["step"]), text(&it["does"])]));
    for it in list(result, "extremes") {
        let [quantity, channel, instrument, min] =
            ["quantity", "channel", "instrument", "min"].map(|key| text(&it[key]));
        output::line(&format!(
            "It sets {quantity} on {channel} of {instrument} from {min} to {}.",
            with_unit(&it["max"], &it["unit"])
        ));
    }
    list(result, "needs_approval")
        .for_each(|it| output::line(&format!("It needs approval for {}.", text(&it["step"]))));
    show_warnings(result);
    output::line(&format!("It waits for {} s at most. Nothing was sent.", text(&result["longest_s"])));
}

fn show_result(result: &Value) {
    let handle = text(&result["handle"]);
    if result["state"] == "running" {
        output::remark(&format!("To follow it: labgate call procedure_status '{}'", json!({"handle": handle})));
        return output::line(&handle);
    }
    let verdict = |passed: &Value| if *passed == true { "PASS" } else { "FAIL" }.to_owned();
    let named = |(name, value): (&String, &Value)| format!("{name} = {}", with_unit(value, &result["units"][name]));
    let value_of = |check: &Value| match check["values"].as_object() {
        Some(values) => values.iter().map(named).collect::<Vec<_>>().join(", "),
        None => with_unit(&check["value"], &check["unit"]),
    };
    let checks =
        list(result, "checks").map(|it| [verdict(&it["passed"]), text(&it["check"]), value_of(it), text(&it["step"])]);
    if result["checks_made"] != 0 {
        output::table(["", "CHECK", "VALUE", "STEP"], checks);
    }
    result["values"].as_object().into_iter().flatten().map(named).for_each(|line| output::line(&line));
    show_warnings(result);
    list(result, "left_on").for_each(|channel| output::line(&format!("Left on: {}", text(channel))));
    list(result, "made_safe")
        .for_each(|it| output::line(&format!("Safe state of {}: {}", text(&it["instrument"]), text(&it["status"]))));
    for (title, key) in [("Rows", "csv"), ("Plot", "plot")] {
        result[key]["path"].as_str().into_iter().for_each(|path| output::line(&format!("{title}: {path}")));
    }
    result["reason"].as_str().into_iter().flat_map(str::lines).for_each(output::line);
    let counts = format!(", {} of {} checks failed", result["checks_failed"], result["checks_made"]);
    let counts = if result["checks_made"] == 0 { "" } else { &counts };
    output::line(&format!("{}: {handle} {}{counts}", verdict(&result["passed"]), text(&result["state"])));
}
