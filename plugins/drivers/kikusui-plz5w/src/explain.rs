//! What each PLZ-5W command does.

use labgate_sdk::driver::{Explanation, Link, Result};
use labgate_sdk::load::CHANNEL;
use labgate_sdk::scpi::query_number;
use labgate_sdk::{Effect, ScpiCommand, Step, Value};

use crate::table::{self, Level};

pub fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
    // MINimum and MAXimum depend on the range, and the load can only say what they are in the range that it has now.
    let mut can_ask = !link.is_offline();
    let mut explanations = Vec::new();
    for step in steps {
        explanations.push(match step.scpi() {
            Some(command) if command.query => Explanation::of([]),
            Some(command) => {
                can_ask &= !command.id.ends_with("-range");
                match table::level(&command.id) {
                    Some(level) => explain_level(link, &command, level, can_ask)?,
                    None => Explanation::of(effect(&command)),
                }
            }
            None => {
                can_ask = false;
                Explanation::of([])
            }
        });
    }
    Ok(explanations)
}

fn explain_level(link: &Link, command: &ScpiCommand, level: &Level, can_ask: bool) -> Result<Explanation> {
    let Level { quantity, header, unit, mode } = level;
    let number = match command.keyword(0) {
        None => command.number(0),
        Some(keyword) if can_ask => Some(query_number(link, &format!("{header}? {keyword}"))?),
        Some("MINimum") if mode.is_some() => Some(0.0),
        Some(_) => None,
    };
    Ok(match number {
        Some(number) => {
            Explanation::of([Effect::set(CHANNEL, quantity, number, unit)]).sent_as(format!("{header} {number}"))
        }
        None => Explanation::of([
            Effect::set(CHANNEL, quantity, Value::Unknown, unit),
            Effect::opaque(CHANNEL, "the keyword's value depends on a range that cannot be read; give a number"),
        ]),
    })
}

fn effect(command: &ScpiCommand) -> Option<Effect> {
    let quantity = command.id.as_str();
    match (quantity, command.keyword(0)) {
        ("", _) => None,
        ("output" | "short", _) => Some(Effect::switch(CHANNEL, quantity, command.is_on(0))),
        ("uvp-armed", _) => Some(Effect::set(CHANNEL, quantity, command.is_on(0), "")),
        ("mode", Some("ARB")) => Some(Effect::opaque(CHANNEL, "ARB mode follows a stored curve")),
        (_, Some("MEDium")) => Some(Effect::set(CHANNEL, quantity, "MED", "")),
        (_, keyword) => Some(Effect::set(CHANNEL, quantity, keyword, "")),
    }
}
