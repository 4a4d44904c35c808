//! One verdict from many findings.

use labgate_sdk::rule::testing::{Answer, Decision, Instrument, Plan};
use labgate_sdk::rule::{Findings, Judged};

fn plan() -> Plan {
    Plan::on(Instrument::supply("psu"))
}

fn answer(plan: Plan, judge: impl FnOnce(&mut Findings) -> Judged) -> Answer {
    Findings::of(&plan, "hazard", judge).answer()
}

#[test]
fn questions_outrank_warnings_and_each_is_said_once() {
    let answer = answer(plan(), |findings| {
        findings.warn("warm".into());
        for question in ["hot", "loud", "hot"] {
            findings.ask(question.into());
        }
        Ok(())
    });
    assert_eq!(answer.decision, Decision::Ask);
    assert_eq!(answer.reason, "hot; loud");
}

#[test]
fn a_refusal_outranks_questions() {
    let answer = answer(plan(), |findings| {
        findings.ask("hot".into());
        findings.deny("burning", "cool it")
    });
    assert_eq!(answer.decision, Decision::Deny);
    assert_eq!([answer.rule_id, answer.reason, answer.fix], ["hazard", "burning", "cool it"]);
}

#[test]
fn what_cannot_be_known_is_refused_and_offline_is_a_warning() {
    let decide = |plan| answer(plan, |findings| findings.cannot_know("no reading".into())).decision;
    assert_eq!(decide(plan()), Decision::Deny);
    assert_eq!(decide(plan().offline()), Decision::Warn);
}

#[test]
fn the_longest_delay_holds() {
    let answer = answer(plan(), |findings| {
        findings.delay(0.75);
        findings.delay(0.25);
        Ok(())
    });
    assert_eq!(answer, Answer { delay_s: 0.75, ..Answer::default() });
}
