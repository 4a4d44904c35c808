//! Effects, what they make of a state, and the spellings of a channel.

use serde_json::json;

use crate::scpi::Table;
use crate::{
    Action, Dependency, Effect, EffectKind, InstrumentState, Profile, Signal, Step, Unread, Value, last_effects,
};

const CHANNELS: [&str; 4] = ["left", "left/Heater", "right/Heater", "right/Stirrer"];

fn oven() -> Profile {
    let channel = |name| json!({"name": name, "role": "controller", "quantities": [{"name": "target"}]});
    let identity = crate::Identity::default();
    let channels = CHANNELS.map(channel);
    let profile = json!({"alias": "oven", "driver": "", "identity": identity, "energy": true, "channels": channels});
    serde_json::from_value(profile).unwrap()
}

fn set(channel: &str, target: f64) -> Effect {
    Effect::new(EffectKind::Set, channel, "target", Value::Number(target))
}

fn opaque(channel: &str) -> Effect {
    Effect { channel: channel.into(), ..Effect::opaque("it is not known") }
}

#[test]
fn a_kind_is_recorded_as_it_was_given_and_an_unknown_one_is_opaque() {
    let known = [("set", false), ("switch", false), ("start", false), ("opaque", true)];
    for (word, is_opaque) in known.into_iter().chain(["ramp", "Set", "other", ""].map(|word| (word, true))) {
        let effect = Effect::new(word.to_owned().into(), "left", "target", Value::Unknown);
        assert_eq!(effect.is_opaque(), is_opaque, "{word}");
        assert_eq!(json!(effect)["kind"], word);
        assert_eq!(serde_json::from_value::<Effect>(json!(effect)).unwrap(), effect);
        assert_eq!(String::from(effect.kind), word);
    }
}

#[test]
fn the_last_effect_on_each_quantity_has_the_last_word() {
    let action = Action::Scpi(Table::default().parse("TEMP 1").unwrap().remove(0));
    let effects = vec![set("left", 1.0), set("right/Heater", 2.0), set("left", 3.0), opaque("")];
    assert_eq!(last_effects(&[Step { action, effects }]), [set("left", 3.0), set("right/Heater", 2.0)]);
}

#[test]
fn an_opaque_effect_takes_away_what_it_may_have_changed() {
    let known_after = |effect: Effect| {
        let mut state = InstrumentState::default();
        CHANNELS.iter().for_each(|channel| state.apply(&set(channel, 1.0)));
        state.apply_or_forget(&effect, &oven());
        CHANNELS.map(|channel| state.value(channel, "target").is_some())
    };
    assert_eq!(known_after(set("left", 2.0)), [true; 4]);
    assert_eq!(known_after(opaque("left/Heater")), [true, false, true, true]);
    assert_eq!(known_after(opaque("left")), [false, false, true, true]);
    assert_eq!(known_after(Effect { kind: "ramp".to_owned().into(), ..set("left", 2.0) }), [false, false, true, true]);
    assert_eq!(known_after(opaque("")), [false; 4]);
    assert_eq!(known_after(opaque("misspelt")), [false; 4]);
}

#[test]
fn a_channel_is_found_by_its_last_whole_parts_in_any_case() {
    let oven = oven();
    let found = |written| oven.channel(written).map(|channel| &channel.name[..]).map_err(|failure| failure.message);
    assert_eq!(found("stirrer"), Ok("right/Stirrer"));
    assert_eq!(found("LEFT/heater"), Ok("left/Heater"));
    assert!(found("heater").unwrap_err().contains("could be any of left/Heater, right/Heater"));
    assert!(found("irrer").unwrap_err().contains("there is no channel"));
}

#[test]
fn without_the_channels_only_a_full_name_is_recognised() {
    let short = Signal::new("oven", "stirrer", "TARGET");
    let full = Signal::new("oven", "right/Stirrer", "target");
    assert!(short.names(&full, None) && !full.names(&short, None));
    assert!(full.names(&short, Some(&oven())));
    assert!(!short.names(&Signal::new("oven", "right/Heater", "target"), Some(&oven())));
    assert!(!short.names(&Signal::new("bath", "right/Stirrer", "target"), None));
}

#[test]
fn a_dependency_is_unsure_of_channels_that_may_nest() {
    let dependency = json!({"instrument": "pump", "channel": "CH1", "quantity": "output", "unit": "",
        "needs_instrument": "oven", "needs_channel": "left/heater"});
    let dependency: Dependency = serde_json::from_value(dependency).unwrap();
    assert_eq!(dependency.needs(&oven(), Some("left")), Some(true));
    assert_eq!(dependency.needs(&oven(), Some("stirrer")), Some(false));
    let unconnected = Profile { channels: None, ..oven() };
    assert_eq!(dependency.needs(&unconnected, Some("HEATER")), Some(true));
    assert_eq!(dependency.needs(&unconnected, Some("left")), None);
}

#[test]
fn a_signal_is_recorded_as_three_keys() {
    let line = r#"{"instrument":"oven","channel":"left","quantity":"target","from":1.5,"error":"no"}"#;
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Unread>(line).unwrap()).unwrap(), line);
}
