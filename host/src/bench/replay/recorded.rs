//! A plan as its record holds it.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Channels;
use crate::gate::{Reading, Recollection, Unread};
use labgate_ledger::Record;
use labgate_model::scpi::Table;
use labgate_model::text::excerpt;
use labgate_model::{Action, Deadline, Effect, Identity, Step, Verdict, opcua};

#[derive(Deserialize)]
pub struct Recorded {
    pub node_alias: String,
    pub instrument: Identity,
    pub treated_as: Option<String>,
    pub driver: Option<String>,
    pub channels: Option<Channels>,
    steps: Vec<RecordedStep>,
    pub plan_time: jiff::Timestamp,
    pub verdicts: Vec<Verdict>,
    #[serde(default)]
    pub deadlines: Vec<Deadline>,
    pub observations: Vec<Reading>,
    #[serde(default)]
    pub history: Vec<Recollection>,
    #[serde(default)]
    pub unread: Vec<Unread>,
}

#[derive(Deserialize)]
struct RecordedStep {
    text: String,
    effects: Vec<Effect>,
    opcua: Option<opcua::Operation>,
}

impl Recorded {
    pub fn read(record: &Record) -> Result<Self, String> {
        let mut json = json!(record);
        for key in ["steps", "observations", "history", "channels"] {
            json.get_mut(key).into_iter().for_each(unquote_large_numbers);
        }
        serde_json::from_value(json).map_err(|error| format!("its record is not complete: {error}"))
    }

    pub fn is_opcua(&self) -> bool {
        self.steps.iter().any(|step| step.opcua.is_some())
    }

    /// With the effects that the driver gave then.
    pub fn steps(&self, table: &Table) -> Result<Vec<Step>, String> {
        let step = |RecordedStep { text, effects, opcua }: &RecordedStep| {
            let action = match opcua {
                Some(operation) => Action::Opcua(operation.clone()),
                None => {
                    let parsed = table.parse(text).ok().and_then(|commands| commands.into_iter().next());
                    Action::Scpi(
                        parsed.ok_or_else(|| format!("today's driver does not take `{}`", excerpt(text, 100)))?,
                    )
                }
            };
            Ok(Step { action, effects: effects.clone() })
        };
        self.steps.iter().map(step).collect()
    }
}

/// The ledger holds a number from 2^53 up to 10^21 as its digits.
fn unquote_large_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(unquote_large_numbers),
        Value::Object(keys) => {
            // A program's name may be all digits too.
            let is_program = keys.get("quantity").is_some_and(|quantity| quantity == "program");
            for (key, value) in keys.iter_mut().filter(|_| !is_program) {
                let is_numeric = matches!(&key[..], "value" | "min" | "max" | "signed" | "unsigned" | "real");
                let digits =
                    value.as_str().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'));
                let number = digits.filter(|_| is_numeric).and_then(|digits| digits.parse::<serde_json::Number>().ok());
                match number.filter(|it| it.as_f64().is_some_and(|it| (2f64.powi(53)..1e21).contains(&it.abs()))) {
                    Some(number) => *value = number.into(),
                    None => unquote_large_numbers(value),
                }
            }
        }
        _ => {}
    }
}
