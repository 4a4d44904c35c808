//! A procedure is checked whole before anything is sent.

use serde_json::{Value, json};

use crate::support::calls::{NOTHING, bound};
use crate::support::jobs::{amps, input, signal, step, with};
use crate::support::load_bench;

fn after_a_change(more: Value, last: Value) -> Value {
    let signals = [signal("volts", "load CH1 measured-voltage"), signal("i", "load CH1 measured-current")];
    with(json!({"signals": signals, "steps": [amps(0.1), last]}), more)
}

#[test]
fn a_mistake_anywhere_is_told_by_its_step_and_nothing_is_sent() {
    let (load, labgate) = load_bench(&bound("load CH1 current", "max = 2"));
    let mut agent = labgate.serve();
    let reading = |more| with(json!({"tool": "load_get_state", "name": "now"}), more);
    for (last, cause) in [
        (json!({"tool": "load_sett"}), "step 2: there is no tool `load_sett`; did you mean `load_set`"),
        (step("load_set", json!({"curent_a": 1})), "did you mean `current_a`"),
        (step("load_get_state", json!({"instrument": "laod"})), "did you mean `load`"),
        (amps(3), "step 2: load: refused"),
        (amps("$level"), "step 2: there is no `$level`"),
        (json!({"tool": "sweep"}), "a step needs an instrument's tool"),
        (json!({"check": "vots < 3"}), "step 2: there is no `vots`, or not yet; did you mean `volts`"),
        (json!({"check": "volts < i"}), "step 2: `volts < i` mixes V and A"),
        (json!({"check": "volts"}), "a number in the place of a condition"),
        (json!({"check": "3 < volts < 4"}), "&&"),
        (json!({"untill": "volts < 3"}), "in entry 2 of `steps`, unknown name `untill`; did you mean `until`"),
        (json!({"until": "volts < 3"}), "step 2: `until` needs a `timeout_s`"),
        (json!({"until": "1 < 3", "timeout_s": 5}), "nothing in `1 < 3` changes"),
        (json!({"until": "volts < 3", "timeout_s": 5, "hold_s": 5}), "shorter than"),
        (json!({"wait_s": "soon"}), "step 2: `wait_s` must be"),
        (json!({}), "step 2: it is empty"),
        (reading(json!({"check": "now.measured.voltge_v > 1"})), "did you mean `now.measured.voltage_v`"),
        (reading(json!({"check": "now.measured.voltage_v > i"})), "mixes V and A"),
        (reading(json!({"name": "i"})), "`i` is taken"),
    ] {
        agent.refusal("procedure", after_a_change(json!({}), last), cause);
    }
    let levels =
        |levels: &[Value]| json!({"for_each": levels.iter().map(|it| json!({"level": it})).collect::<Vec<_>>()});
    for (more, last, cause) in [
        (levels(&[json!(1), json!(2), json!(2.5)]), amps("$level"), "step 2 of pass 3 (level = 2.5): load: refused"),
        (json!({"for_each": [{"level": 1}, {"levle": 2}]}), amps("$level"), "entry 2 of `for_each` has `levle`"),
        (json!({"teardown": [input(false), amps(3)]}), input(true), "teardown step 2: load: refused"),
        (json!({"setup": [reading(json!({}))]}), amps("$now.measured.current_a"), "is a result"),
        (json!({"setup": [{"check": "now > 1"}]}), reading(json!({})), "setup step 1: `now` has no value there"),
        (json!({"signals": [signal("v", "load CH1 measured-volts")]}), input(true), "did you mean `measured-voltage`"),
        (json!({"derived": [{"name": "q", "formula": "integral(i)", "unit": "mAh"}]}), input(true), "divide it by 3.6"),
        (json!({"abort_if": ["volts > 5"]}), input(true), "holds (volts = 12 V), before any step"),
        (json!({"plot": {"y": ["volt"]}}), input(true), "did you mean `volts`"),
    ] {
        agent.refusal("procedure", after_a_change(more, last), cause);
    }
    assert_eq!(load.changes(), NOTHING);
    assert!(labgate.records_of("begun").is_empty() && !labgate.home().join("artifacts/procedures").exists());
}

#[test]
fn a_limit_on_steps_holds_from_one_repeat_to_the_next() {
    let (load, labgate) = load_bench(&bound("load CH1 current", "max = 9, max_step = 1"));
    let rising = json!({"for_each": [{"a": 1}, {"a": 2}, {"a": 3}], "steps": [amps("$a")], "dry_run": true});
    let mut agent = labgate.serve();
    assert_eq!(agent.call("procedure", rising.clone())["ok"], true);
    agent.refusal("procedure", with(rising, json!({"repeat": 50})), "pass 4 (a = 1)");
    assert_eq!(load.changes(), NOTHING);
}

#[test]
fn a_dry_run_gives_the_steps_the_extremes_and_the_longest_duration() {
    let (load, labgate) =
        load_bench("[[rules.time-budget.budgets]]\ninstrument = \"load\"\nchannel = \"CH1\"\nmax_on = 600\n");
    let procedure = json!({
        "signals": [signal("v", "load CH1 measured-voltage")],
        "for_each": [{"a": 1.5, "rest": 60}, {"a": 0.5, "rest": "2 min"}],
        "repeat": 3,
        "steps": [amps("$a"), with(input(true), json!({"until": "v < 3", "timeout_s": 1000})), with(input(false), json!({"wait_s": "$rest"}))],
        "dry_run": true,
    });
    let told = labgate.serve().call("procedure", procedure);
    assert_eq!((&told["ok"], &told["longest_s"], &told["steps_run"]), (&json!(true), &json!(6540.0), &json!(18)));
    assert_eq!(
        told["steps"][1],
        json!({"step": "step 2", "does": "load_set_input, until v < 3", "sends": [":INPut ON"]})
    );
    let extreme =
        json!({"instrument": "load", "channel": "CH1", "quantity": "current", "min": 0.5, "max": 1.5, "unit": "A"});
    assert_eq!((&told["extremes"], &told["verdicts"][0]["rule_id"]), (&json!([extreme]), &json!("procedure-deadline")));
    assert!(load.changes().is_empty() && labgate.records().is_empty());
}

#[test]
fn a_week_at_a_row_a_second_fits_and_what_is_past_a_limit_is_refused_before_any_instrument_is_asked() {
    let (load, labgate) = load_bench("");
    let mut agent = labgate.serve();
    let days = |days: u32| json!({"wait_s": days * 86400});
    let rows: Vec<Value> = (0..1000).map(|a| json!({"a": a})).collect();
    for (more, last, cause) in [
        (json!({}), days(32), "the limit is 31 days"),
        (json!({}), json!({"wait_s": 1e300}), "the limit is 31 days"),
        (json!({"every_s": 0.01}), days(2), "the limit is 10000000"),
        (json!({"repeat": 600_000}), input(true), "the limit is 1000000"),
        (json!({"for_each": rows, "steps": vec![amps(1); 21]}), input(true), "the limit is 20000"),
        (json!({"steps": vec![amps(1); 201]}), input(true), "200 items"),
        (json!({}), json!({"check": format!("{}i > 1", "i + ".repeat(80))}), "limit of 300 characters"),
    ] {
        agent.refusal("procedure", after_a_change(more, last), cause);
    }
    assert_eq!(load.connections(), 0);
    assert_eq!(agent.call("procedure", after_a_change(json!({"dry_run": true}), days(8)))["ok"], true);
    let deep = json!({"check": format!("{}i{} < 1", "(".repeat(140), ")".repeat(140)), "wait_s": 0});
    let long = json!({"check": format!("{}i < 1", "-".repeat(290))});
    assert_eq!(agent.call("procedure", after_a_change(json!({"setup": [long], "wait_s": 250}), deep))["passed"], true);
}
