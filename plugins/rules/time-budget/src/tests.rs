use labgate_sdk::Effect;
use labgate_sdk::rule::testing::{Answer, Bench, Decision, Instrument, Plan, check, validate};
use serde_json::{Value as Json, json};

use crate::TimeBudget;

fn a_minute() -> Json {
    json!({"budgets": [{"instrument": "psu", "channel": "CH1", "max_on": "1 min"}]})
}

fn duty(total: f64, window: f64) -> Json {
    json!({"budgets": [{"instrument": "psu", "channel": "CH1", "total": total, "window": window}]})
}

fn on_since(ago_s: f64) -> Instrument {
    Instrument::supply("psu").had(ago_s, "CH1", "output", true).holding("CH1", "output", true)
}

fn was_on(from_ago_s: f64, to_ago_s: f64) -> Instrument {
    Instrument::supply("psu").had(from_ago_s, "CH1", "output", true).had(to_ago_s, "CH1", "output", false)
}

fn switch_on(supply: Instrument, settings: Json) -> Answer {
    check::<TimeBudget>(&Plan::on(supply).switch_on("CH1"), settings)
}

fn allowed_for(seconds: f64) -> Answer {
    Answer { deadlines: vec![("CH1".into(), seconds)], ..Answer::default() }
}

#[test]
fn a_switch_on_gets_a_deadline() {
    assert_eq!(switch_on(Instrument::supply("psu"), a_minute()), allowed_for(60.0));
}

#[test]
fn a_change_of_a_channel_that_is_on_by_hand_starts_its_time() {
    let set = |is_on| Plan::on(Instrument::supply("psu").holding("CH1", "output", is_on)).set("CH1", "current", 0.5);
    assert_eq!(check::<TimeBudget>(&set(true), a_minute()), allowed_for(60.0));
    assert_eq!(check::<TimeBudget>(&set(false), a_minute()), Answer::default());
}

#[test]
fn a_plan_that_switches_off_gets_none() {
    let plan = Plan::on(on_since(600.0)).set("CH1", "current", 0.5).switch_off("CH1");
    assert_eq!(check::<TimeBudget>(&plan, a_minute()), Answer::default());
}

#[test]
fn switching_on_again_buys_no_time_but_a_pause_does() {
    assert_eq!(switch_on(on_since(45.0), a_minute()), allowed_for(15.0));
    assert_eq!(switch_on(on_since(60.0), a_minute()).decision, Decision::Deny);
    assert_eq!(switch_on(was_on(61.0, 1.0), a_minute()), allowed_for(60.0));
}

#[test]
fn only_time_within_the_window_counts() {
    assert_eq!(switch_on(was_on(130.0, 90.0), duty(30.0, 100.0)), allowed_for(20.0));
    assert_eq!(switch_on(was_on(200.0, 150.0), duty(30.0, 100.0)), allowed_for(30.0));
}

#[test]
fn a_spent_budget_says_how_long_to_wait_and_still_bounds_an_override() {
    let answer = switch_on(was_on(40.0, 10.0), duty(30.0, 100.0));
    assert_eq!(answer.decision, Decision::Deny);
    assert_eq!(answer.fix, "leave it off for at least 61 s");
    assert_eq!(answer.deadlines, allowed_for(30.0).deadlines);
}

#[test]
fn an_opaque_step_may_be_a_switch_on() {
    let plan = Plan::on(Instrument::supply("psu")).then(Effect::opaque("", "it recalls a stored state"));
    assert_eq!(check::<TimeBudget>(&plan, a_minute()), allowed_for(60.0));
}

#[test]
fn a_program_ends_with_the_budget_of_its_function() {
    let settings = json!({"budgets": [{"instrument": "oven", "channel": "Heater", "max_on": 10}]});
    let plan = Plan::on(Instrument::oven("oven")).then(Effect::start("Oven/Chamber", "Bake"));
    let deadlines = check::<TimeBudget>(&plan, settings).deadlines;
    assert_eq!(deadlines, [("Oven/Chamber".into(), 10.0), ("Oven/Chamber/Heater".into(), 10.0)]);
}

#[test]
fn a_total_must_be_less_than_its_window() {
    let problems = validate::<TimeBudget>(&Bench::of([Instrument::supply("psu")]), duty(100.0, 100.0)).unwrap_err();
    assert_eq!(problems[0].path, "/budgets/0/total");
}
