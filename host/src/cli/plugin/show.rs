//! What `labgate plugin` prints.

use std::path::Path;

use serde_json::{Value, json};

use crate::author::Outcome;
use crate::cli::output;
use crate::plugin::manifest::Manifest;
use crate::plugin::{Listed, Plugin, Probed};
use labgate_model::Effect;
use labgate_model::text::excerpt;

pub fn summary(plugin: &Plugin, file: Option<&Path>) -> Value {
    let about = plugin.about();
    json!({
        "name": about.name,
        "kind": if matches!(plugin, Plugin::Rule(_)) { "rule" } else { "driver" },
        "version": about.version,
        "description": about.description,
        "sha256": plugin.origin().sha256,
        "origin": file.map_or("bundled".into(), Path::to_string_lossy),
    })
}

/// A string without its quotes.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn list(listed: &[Listed], as_json: bool) -> anyhow::Result<()> {
    let row = |Listed { plugin, standing }: &Listed| {
        let mut row = summary(plugin, plugin.origin().file.as_deref());
        row["state"] = json!(standing);
        row
    };
    let rows: Vec<Value> = listed.iter().map(row).collect();
    if as_json {
        return output::json(&json!({"plugins": rows}));
    }
    let cells = |row: &Value| {
        let [name, kind, version, state, sha256, origin] =
            ["name", "kind", "version", "state", "sha256", "origin"].map(|key| plain(&row[key]));
        [name, kind, version, state, excerpt(&sha256, 12), origin]
    };
    output::table(["NAME", "KIND", "VERSION", "STATE", "SHA-256", "ORIGIN"], rows.iter().map(cells));
    Ok(())
}

pub fn inspection(Probed { plugin, imports }: &Probed, file: Option<&Path>, as_json: bool) -> anyhow::Result<()> {
    let mut json = match plugin {
        Plugin::Rule(rule) => json!(rule.about),
        Plugin::Driver(driver) => json!(*driver.manifest),
    };
    for (key, value) in summary(plugin, file).as_object().into_iter().flatten() {
        json[key] = value.clone();
    }
    json["imports"] = json!(imports);
    if as_json {
        return output::json(&json);
    }
    for key in ["name", "kind", "version", "description", "sha256", "origin"] {
        output::line(&format!("{key:<12} {}", plain(&json[key])));
    }
    section(["IMPORT"], imports.iter().map(|import| [import.clone()]));
    let settings = json["settings_schema"]["properties"].as_object().into_iter().flatten();
    section(["SETTING", "TYPE", "DEFAULT", "DESCRIPTION"], settings.map(setting));
    if let Plugin::Driver(driver) = plugin {
        driver_sections(&driver.manifest);
    }
    Ok(())
}

fn setting((name, schema): (&String, &Value)) -> [String; 4] {
    let cell = |key: &str| excerpt(&schema.get(key).map(plain).unwrap_or_default(), 100);
    [name.clone(), cell("type"), cell("default"), cell("description")]
}

fn driver_sections(Manifest { models, tools, commands, .. }: &Manifest) {
    let models = models.iter().map(|model| {
        let channels: Vec<&str> = model.channels.iter().map(|channel| &channel.name[..]).collect();
        [model.model.clone(), model.vendor.clone(), channels.join(" ")]
    });
    section(["MODEL", "VENDOR", "CHANNELS"], models);
    let tools = tools.iter().map(|it| [it.name.clone(), plain(&json!(it.kind)), excerpt(&it.description, 80)]);
    section(["TOOL", "KIND", "DESCRIPTION"], tools);
    let commands = commands
        .iter()
        .map(|it| [it.header.clone(), plain(&json!(it.kind)), it.parameters.clone(), it.models.join(" ")]);
    section(["COMMAND", "KIND", "PARAMETERS", "ONLY ON"], commands);
}

fn section<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let mut rows = rows.peekable();
    if rows.peek().is_some() {
        output::line("");
        output::table(header, rows);
    }
}

pub fn outcomes(plugin: &Plugin, outcomes: &[Outcome], as_json: bool) -> anyhow::Result<()> {
    let (name, failed) = (&plugin.about().name, outcomes.iter().filter(|outcome| !outcome.ok).count());
    let passed = outcomes.len() - failed;
    if as_json {
        let json = json!({"ok": failed == 0, "plugin": name, "passed": passed, "failed": failed, "cases": outcomes});
        return output::json(&json);
    }
    for Outcome { name, ok, differences, verdict, effects } in outcomes {
        output::line(&format!("{}  {}", if *ok { "ok    " } else { "FAILED" }, excerpt(name, 200)));
        for difference in differences {
            output::line(&format!("    expected {}: {}", difference.key, plain(&difference.expected)));
            output::line(&format!("    actual   {}: {}", difference.key, plain(&difference.actual)));
        }
        if !ok {
            output::verdict("    ", verdict);
            for Effect { kind, channel, quantity, value, unit } in effects {
                let kind = String::from(kind.clone());
                output::line(format!("    effect: {kind} {channel} {quantity} {value} {unit}").trim_end());
            }
        }
    }
    output::line(&format!("{name}: {passed} passed, {failed} failed"));
    Ok(())
}
