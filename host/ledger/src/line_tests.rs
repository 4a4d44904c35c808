//! Sealing and checking a line, against the canonicaliser.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::Phase;
use super::body::Body;
use super::canonical::is_canonical;
use super::hash::{NO_PREVIOUS, sha256_hex};
use super::link::Link;
use super::record::Place;

/// Spellings on either side of each rule of the canonical form.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "0", "-0", "1", "-1", "01", "1.0", "1.5", "1.50", ".5", "1.", "0.000001", "0.0000001", "1e-7", "1e-6", "1e+21", "1e21",
    "1E+21", "1e+999", "9007199254740993", "0.30000000000000004", "0.30000000000000005", "999999999999999", "-", "+", ".",
    "e", "true", "null", "nul", "[]", "{}", "[", "]", "{", "}", ",", ":", " ", "\"", "\\", "\t", "\u{7f}", "Ω", r#""a""#,
    r#""\/""#, r#""\n""#, r#""\u000a""#, r#""\u000b""#, r#""\u001F""#, r#""\u001f""#, r#""\u0020""#, r#""\ud800""#,
    r#"{"a":1,"a":1}"#, r#"{"b":1,"a":1}"#, r#"{"a":1,"a ":1}"#, r#"{"a":1,}"#, "[1,]", r#"{"A":1,"\n":1}"#,
    "{\"\u{fb33}\":1,\"😀\":1}", r#","seq":2"#, r#","format":2"#,
];

fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(|it| json!(it)),
        any::<f64>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (any::<i32>(), 0..18).prop_map(|(digits, places)| json!(f64::from(digits) / 10_f64.powi(places))),
        "[\\x00-\\x7fΩ😀]{0,6}".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("[a-c ]{1,2}|[a\n\u{fb33}😀]?|sha256_hex", inner, 0..4)
                .prop_map(|it| json!(it)),
        ]
    })
}

/// Gives any bytes the hash that they call for, so that only their form can count against them.
fn with_hash(before: &[u8], after: &[u8]) -> Vec<u8> {
    [before, format!(",\"sha256_hex\":\"{}\"", sha256_hex(&[before, after].concat())).as_bytes(), after].concat()
}

/// Whether the line is intact, which all ways of checking it must agree on.
fn agrees(line: &[u8]) -> bool {
    let shown = String::from_utf8_lossy(line);
    let rewritten = serde_json::from_slice::<Value>(line).and_then(|value| serde_json_canonicalizer::to_vec(&value));
    assert_eq!(is_canonical(line), rewritten.is_ok_and(|rewritten| rewritten == line), "{shown}");
    assert_eq!(Link::read(line), Link::slowly(line), "{shown}");
    Link::read(line).is_ok()
}

#[test]
fn a_line_is_canonical_just_when_the_canonicaliser_would_write_it() {
    let head = br#"{"format":1,"ledger_id":"a","phase":"observed","prev_sha256":"b","seq":1"#;
    let holding = |value: &[u8]| [b",\"x\":", value, b"}"].concat();
    let pairs = PIECES.iter().flat_map(|a| PIECES.iter().chain(&[""]).map(move |b| format!("{a}{b}")));
    assert!(pairs.filter(|text| agrees(&with_hash(head, &holding(text.as_bytes())))).count() > 50);
    for depth in [60, 200] {
        let nested = "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(agrees(&with_hash(head, &holding(nested.as_bytes()))), depth == 60);
    }

    let piece = prop_oneof![
        prop::sample::select(PIECES).prop_map(|piece| piece.as_bytes().to_vec()),
        prop::collection::vec(any::<u8>(), 0..2),
    ];
    let edits = prop::collection::vec((0..2_usize, any::<prop::sample::Index>(), 0..3_usize, piece), 0..3);
    let mut runner = TestRunner::deterministic();
    let cases = (json(), edits);
    let mut accepted = 0;
    for _ in 0..5000 {
        let (value, edits) = cases.new_tree(&mut runner).unwrap().current();
        let mut parts = [head.to_vec(), holding(&serde_json_canonicalizer::to_vec(&value).unwrap())];
        for (part, at, cut, piece) in edits {
            let at = at.index(parts[part].len() + 1);
            let len = parts[part].len();
            parts[part].splice(at..len.min(at + cut), piece);
        }
        accepted += usize::from(agrees(&with_hash(&parts[0], &parts[1])));
    }
    assert!((500..4000).contains(&accepted), "{accepted}");
}

#[test]
fn a_sealed_line_is_the_canonical_record_with_the_hash_of_the_rest() {
    let mut runner = TestRunner::deterministic();
    let values = json();
    for _ in 0..500 {
        let value = values.new_tree(&mut runner).unwrap().current();
        let place = Place { ledger_id: "a", seq: 1, prev_sha256: NO_PREVIOUS };
        let body = Body::new(&json!({ "a": value, "z": value })).unwrap();
        let (sha256, line) = body.seal(Phase::Observed, place, jiff::Timestamp::UNIX_EPOCH).unwrap();
        let mut record: serde_json::Map<_, _> = serde_json::from_slice(&line).unwrap();
        assert_eq!(serde_json_canonicalizer::to_vec(&record).unwrap(), line);
        assert_eq!(record.remove("sha256_hex").unwrap(), sha256);
        assert_eq!(sha256_hex(&serde_json_canonicalizer::to_vec(&record).unwrap()), sha256);
    }
}
