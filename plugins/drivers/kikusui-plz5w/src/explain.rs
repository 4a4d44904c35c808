//! What each PLZ-5W command does.

use labgate_sdk::driver::{Explanation, Link, Result};
use labgate_sdk::load::{CHANNEL, Load};
use labgate_sdk::{Effect, ScpiCommand, Step};

use crate::Plz5w;

pub fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
    let mut can_ask = !link.is_offline();
    let mut is_mode_set = false;
    let mut explanations = Vec::new();
    for step in steps {
        explanations.push(match step.scpi() {
            Some(command) if command.query => Explanation::of([]),
            Some(command) => {
                can_ask &= !command.id.ends_with("-range");
                is_mode_set |= command.id == "mode";
                let switches_on = command.id == "output" && command.is_on(0);
                match Plz5w::level(&command.id) {
                    Some(level) => level.explain(link, &command, can_ask)?,
                    None if switches_on && !is_mode_set && !link.is_offline() && Plz5w::mode(link)? == "ARB" => {
                        let why = "the load is in ARB mode, which follows a stored curve; load_set leaves that mode";
                        Explanation::of(effect(&command).into_iter().chain([Effect::opaque(CHANNEL, why)]))
                    }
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
