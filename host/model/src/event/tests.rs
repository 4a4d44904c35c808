use serde_json::{Value, json};

use super::{Event, KEY, Phase};
use crate::Object;

const RELEASED: &str = include_str!("../../../tests/data/home-80f4a32/witness/2026-12.jsonl");

/// The keys that the ledger adds as it appends.
const ENVELOPE: [&str; 7] = ["format", "ledger_id", "prev_sha256", KEY.seq, KEY.phase, KEY.time, KEY.sha256];

/// Read from the line and from its keys, which must agree.
fn read(record: &Value) -> Event {
    let parsed = Event::parse(record.to_string().as_bytes()).unwrap();
    assert_eq!(json!(parsed), json!(Event::of(record.as_object().unwrap())));
    parsed
}

/// With no difference between 5 and 5.0, or between a key that is absent and one that is null or an empty list.
fn plain(value: Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.into_iter().map(plain).collect(),
        Value::Object(keys) => {
            let told = keys.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([]));
            told.map(|(key, value)| (key, plain(value))).collect::<Object>().into()
        }
        other => other,
    }
}

#[test]
fn each_released_record_comes_back_whole() {
    assert!(RELEASED.lines().count() > 20);
    for line in RELEASED.lines() {
        let mut record: Value = serde_json::from_str(line).unwrap();
        let event = read(&record);
        let time: jiff::Timestamp = record["timestamp_utc"].as_str().unwrap().parse().unwrap();
        assert_eq!(event.time, Some(time));
        assert_eq!(
            json!([event.seq, event.phase, event.sha256]),
            json!([record["seq"], record["phase"], record["sha256_hex"]])
        );
        // Nothing writes `needs_restart` today, and only whole records show it.
        record.as_object_mut().unwrap().retain(|key, _| !ENVELOPE.contains(&&key[..]) && key != "needs_restart");
        assert_eq!(plain(json!(event)), plain(record));
    }
}

#[test]
fn a_key_of_another_type_reads_as_absent_and_spoils_no_other() {
    let event = read(&json!({
        "phase": "calibrated",
        "seq": "7",
        "steps": "all",
        "simulated": null,
        "needs_restart": ["lads"],
        "node_alias": "psu",
        "timestamp_utc": "2026-08-26T00:23:54.333266+00:00",
    }));
    assert!(event.phase.is_none() && event.seq.is_none() && event.steps.is_none() && !event.simulated);
    assert_eq!(event.alias.as_deref(), Some("psu"));
    assert_eq!(event.time.unwrap().to_string(), "2026-08-26T00:23:54.333266Z");
}

#[test]
fn a_partial_identity_keeps_what_it_has() {
    let event = read(&json!({"phase": "observed", "instrument": {"model": "DP832", "serial": 7}}));
    assert_eq!(event.phase, Some(Phase::Observed));
    assert_eq!(json!(event.identity), json!({"vendor": "", "model": "DP832", "serial": "", "firmware": ""}));
}

#[test]
fn large_numbers_are_numbers_again_but_a_program_of_digits_is_text() {
    let effect = |quantity| json!({"kind": "set", "channel": "", "quantity": quantity, "unit": "", "value": "-10000000000000000"});
    let event = read(&json!({"steps": [{"text": "x", "effects": [effect("voltage"), effect("program")]}]}));
    let values: Vec<_> = event.steps()[0].effects.iter().flatten().map(|effect| effect.value.clone()).collect();
    assert_eq!(values, [crate::Value::Number(-1e16), crate::Value::Text("-10000000000000000".into())]);
}

#[test]
fn only_an_object_is_an_event() {
    for line in ["", "[]", "[1]", "null", "{\"seq\":1"] {
        assert!(Event::parse(line.as_bytes()).is_none(), "{line}");
    }
}
