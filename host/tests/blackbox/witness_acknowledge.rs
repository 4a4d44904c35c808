//! Carrying on after a damaged complete line.

use std::fs;

use serde_json::json;

use crate::support::load_bench;
use crate::witness::{Folder, chain, lines, seal};

const ACKNOWLEDGE: [&str; 3] = ["acknowledge", "--reason", "a bad sector"];

#[test]
fn damage_blocks_changes_until_it_is_acknowledged_and_is_reported_for_ever() {
    let (load, labgate) = load_bench("");
    let damaged = lines(&chain()).replace("observed", "obserwed");
    let path = labgate.write("witness/2999-01.jsonl", &damaged);
    let mut agent = labgate.serve();
    agent.refusal("load_set", json!({"current_a": 1}), "labgate witness acknowledge");
    assert_eq!(load.changes(), [""; 0]);
    let bad = &agent.call("witness_verify", json!({}))["first_bad"];
    assert_eq!(json!([bad["file"], bad["line"], bad["kind"]]), json!(["2999-01.jsonl", 4, "edited"]));

    assert_eq!(labgate.run(&[&["witness"], &ACKNOWLEDGE[..]].concat()).status, 0);
    agent.call("load_set", json!({"current_a": 1}));
    assert_eq!(load.changes().len(), 1);
    assert!(fs::read_to_string(path).unwrap().starts_with(&damaged));
    let result = agent.call("witness_verify", json!({}));
    assert_eq!((&result["ok"], &result["acknowledged"][0]["damage"]), (&json!(true), &json!([bad])));
    let ran = labgate.run(&["witness", "verify"]);
    assert!(ran.status == 0 && ran.stdout.contains("a bad sector") && ran.stdout.contains("line 4"), "{ran:?}");
    assert_eq!(labgate.run(&["witness", "list"]).status, 0);
}

#[test]
fn every_kind_of_damage_can_be_acknowledged_and_no_byte_changes() {
    let [a, b, c, d] = [0, 1, 2, 3].map(|index| chain()[index].to_string());
    for (text, kinds) in [
        (lines(&[&a, "text", &c, &d]), &["not_json", "resumed"][..]),
        (lines(&[&a, &c, &b, &d]), &["reordered", "reordered", "resumed"]),
        (lines(&[&a, &d]), &["removed"]),
        (lines(&[&a, &b, &b]), &["inserted"]),
        (lines(&[&a, &"x".repeat(3 << 20), &b, "text"]), &["too_long", "not_json"]),
        (format!("{a}\n{}", "x".repeat(2 << 20)), &["too_long"]),
        (lines(&["text"]), &["not_json"]),
    ] {
        let folder = Folder::with(std::slice::from_ref(&text));
        let damage = &folder.json(&ACKNOWLEDGE, 0)["damage"];
        assert_eq!(
            damage.as_array().unwrap().iter().map(|bad| bad["kind"].as_str().unwrap()).collect::<Vec<_>>(),
            kinds
        );
        assert_eq!(folder.json(&["verify"], 0)["acknowledged"][0]["damage"], *damage);
        assert!(fs::read_to_string(folder.0.path().join("2026-01.jsonl")).unwrap().starts_with(&text));
        assert!(folder.run(&ACKNOWLEDGE).err.contains("no damage to acknowledge"));
    }
}

#[test]
fn an_acknowledgement_hides_no_later_change_around_the_damage() {
    let [a, _, c, d] = [0, 1, 2, 3].map(|index| chain()[index].to_string());
    let rehashed = seal(serde_json::from_str(&a.replace("load_set", "load_get")).unwrap()).to_string();
    let folder = Folder::with(&[lines(&[&a, "text", &c, &d])]);
    folder.json(&ACKNOWLEDGE, 0);
    for (changed, line) in [
        ([&a, "other text", &c, &d], 2),
        ([&rehashed, "text", &c, &d], 2),
        (["", "text", &c, &d], 2),
        ([&a, "text", "", &d], 4),
        ([&a, "text", &c, &d.replace("observed", "obserwed")], 4),
    ] {
        fs::write(folder.0.path().join("2026-01.jsonl"), lines(&changed)).unwrap();
        assert_eq!(folder.json(&["verify"], 1)["first_bad"]["line"], line, "{changed:?}");
    }
}

#[test]
fn a_blank_reason_or_a_ruined_file_is_refused() {
    let folder = Folder::with(&["text\n".repeat(1001)]);
    assert_eq!(folder.run(&["acknowledge", "--reason", " "]).status, 2);
    assert!(folder.run(&ACKNOWLEDGE).err.contains("too many to acknowledge"));
}
