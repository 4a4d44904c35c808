//! What each command does.

use labgate_sdk::driver::{Explanation, Result};
use labgate_sdk::{Effect, ScpiCommand, Step, Value};

use crate::generator::Generators;
use crate::model::Scope;

pub fn explain(scope: &Scope, steps: &[Step]) -> Result<Vec<Explanation>> {
    let mut generators = Generators::new(scope);
    let explain = |step: &Step| match step.scpi() {
        None => {
            generators.forget();
            Ok(Explanation::of([]))
        }
        Some(command) if command.query || command.id.is_empty() => Ok(Explanation::of([])),
        Some(command) => match command.id.strip_prefix("generator-") {
            Some(quantity) => generators.explain(quantity, &command),
            None => input(scope, &command, &step.text()),
        },
    };
    steps.iter().map(explain).collect()
}

/// These source nothing, but they change what a rule that watches the input would read.
fn input(scope: &Scope, command: &ScpiCommand, text: &str) -> Result<Explanation> {
    let number = scope.input_numbered(command.suffixes[0].unwrap_or(1))?;
    let (value, unit): (Value, _) = match command.id.as_str() {
        "display" => (command.is_on(0).into(), ""),
        "coupling" => (command.keyword(0).into(), ""),
        "probe" => (command.number(0).into(), ""),
        _ => (command.number(0).into(), "V"),
    };
    let effect = Effect::set(&format!("CHAN{number}"), &command.id, value, unit);
    Ok(Explanation::of([effect]).sent_as(text.replacen(":CHANnel:", ":CHANnel1:", 1)))
}
