//! From a checked description to the manifest's models and commands.

use std::collections::BTreeSet;

use labgate_sdk::manifest::{Channel, Command, Model, Quantity, Units, Use};
use labgate_sdk::scpi;

use crate::description::{self, Description};
use crate::tools;

pub fn models(description: &Description) -> Vec<Model> {
    let model = |name: &String| Model {
        vendor: description.vendor.clone(),
        model: name.clone(),
        energy: description.energy,
        channels: description.channels.iter().map(|one| channel(description, one)).collect(),
        pacing_ms: description.pacing_ms,
        settling_ms: description.settling_ms,
        switch_on_ms: description.switch_on_ms,
        serial_crlf: description.serial_crlf,
        error_query: description.error_query.clone(),
        outputs_query: None,
        watchdog: description.watchdog.clone(),
    };
    description.models.iter().map(model).collect()
}

fn channel(description: &Description, channel: &description::Channel) -> Channel {
    let quantities = description.quantities.iter().map(|(name, quantity)| {
        let rating = channel.ratings.get(name);
        Quantity {
            name: name.clone(),
            unit: quantity.unit.clone(),
            settable: !quantity.measured,
            min: rating.and_then(|rating| rating.min).or(quantity.min),
            max: rating.and_then(|rating| rating.max).or(quantity.max),
            choices: words(description, name),
            resolution: Some(quantity.resolution),
        }
    });
    Channel { name: channel.name.clone(), role: channel.role.clone(), quantities: quantities.collect() }
}

/// All that the description lets a text be. None if a command takes any text for it, or nothing names a word.
fn words(description: &Description, name: &str) -> Option<Vec<String>> {
    let quantity = description.quantities.get(name).filter(|quantity| quantity.kind == description::Type::Text)?;
    let mut written: Vec<&str> = quantity.keywords.iter().map(String::as_str).collect();
    let mut spelt = Vec::new();
    for row in &description.commands {
        written.extend(row.also.get(name).and_then(|value| value.as_str()));
        for (position, _) in row.set_by_parameters().filter(|(_, set)| *set == name) {
            let parameter = row.syntax()?.2.split(',').nth(position).filter(|parameter| !parameter.contains('<'))?;
            spelt.extend(parameter.split('|').map(|word| word.trim_matches([' ', '[', ']'])));
        }
    }
    let forms = spelt.into_iter().flat_map(|word| [scpi::short_form(word), word.into()]);
    let all = written.into_iter().map(String::from).chain(forms);
    let words: BTreeSet<String> = all.filter_map(|word| quantity.word(&word).text().map(String::from)).collect();
    (!words.is_empty()).then(|| words.into_iter().collect())
}

/// Of the arguments; a result gives its own. A name that two tools use with different units is left without one.
pub fn units(description: &Description) -> Units {
    let arguments = || description.tools.values().flat_map(|tool| &tool.arguments);
    let is_agreed = |name: &str, unit: &str| arguments().all(|(other, it)| other != name || it.unit == unit);
    let agreed = arguments().filter(|(name, it)| !it.unit.is_empty() && is_agreed(name, &it.unit));
    agreed.map(|(name, it)| (name.clone(), it.unit.clone())).collect()
}

/// A row's id is its position.
pub fn commands(description: &Description) -> Vec<Command> {
    let rows = description.commands.iter().enumerate().filter_map(|(position, row)| {
        let (kind, header, parameters) = row.syntax()?;
        let command = Command::from(&(&position.to_string()[..], kind, header, parameters));
        Some(Command { takes_s: row.takes_s, rest_s: row.rest_s, ..command })
    });
    rows.chain(scpi::table(&[])).collect()
}

/// Every command that the description holds outside its table. A slip in the safe state must not wait for an emergency.
pub fn uses(description: &Description) -> Vec<Use> {
    let mut uses = Vec::new();
    let mut add = |path: String, template: &str, query: bool| {
        for channel in 0..description.channels.len() {
            uses.push(Use { path: path.clone(), command: description.for_channel(template, channel), query });
        }
    };
    if let Some(query) = description.error_query.as_ref().filter(|query| !query.is_empty()) {
        add("/error_query".into(), query, true);
    }
    for (name, quantity) in &description.quantities {
        quantity.query.iter().for_each(|query| add(format!("/quantities/{name}/query"), query, true));
    }
    for (position, template) in description.safe_state.iter().flat_map(|safe| &safe.send).enumerate() {
        add(format!("/safe_state/send/{position}"), template, false);
    }
    if let Some(watchdog) = &description.watchdog {
        add("/watchdog/feed".into(), &watchdog.feed, false);
        for (key, commands) in [("arm", &watchdog.arm), ("disarm", &watchdog.disarm)] {
            commands
                .iter()
                .enumerate()
                .for_each(|(position, it)| add(format!("/watchdog/{key}/{position}"), it, false));
        }
    }
    for (name, tool) in &description.tools {
        for (position, template) in tool.send.iter().enumerate() {
            for sample in tools::samples(tool, template, tools::Numbers::One) {
                add(format!("/tools/{name}/send/{position}"), &sample, false);
            }
        }
    }
    uses
}
