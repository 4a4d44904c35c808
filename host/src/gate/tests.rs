//! The gate with real rules, and a bench that is only a table of values.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use labgate_model::Decision::{Allow, Ask, Deny, Warn};
use labgate_model::scpi::Table;
use labgate_model::{
    Action, Approval, Effect, EffectKind, Failure, FailureKind, Identity, Observation, PastValue, Profile, Signal,
    StateSource, Step, Value, Via,
};
use serde_json::{Value as Json, json};
use tokio::sync::OnceCell;

use super::{Gate, Judgement, RULE_FAILED, STATE_UNREAD};
use crate::plugin::{BenchView, Catalog, Observer, PlanView, Plugin, RulePlugin, bundled};

/// It answers for the signals that it holds, and notes each question.
#[derive(Default)]
struct Bench {
    values: BTreeMap<Signal, Value>,
    asked: Mutex<Vec<Signal>>,
}

impl Bench {
    /// The supply is set to 5 V.
    fn with(psu_is_on: bool, load_is_on: bool) -> Arc<Self> {
        let values = [
            (Signal::new("psu", "CH1", "voltage"), Value::Number(5.0)),
            (Signal::new("psu", "CH1", "output"), Value::Boolean(psu_is_on)),
            (Signal::new("load", "CH1", "output"), Value::Boolean(load_is_on)),
        ];
        Arc::new(Self { values: values.into(), ..Self::default() })
    }
}

#[async_trait::async_trait]
impl Observer for Bench {
    async fn observe(&self, signal: &Signal) -> Result<Observation, Failure> {
        crate::lock(&self.asked).push(signal.clone());
        let value = self.values.get(signal).ok_or(Failure::new("no answer").of_kind(FailureKind::NotRecorded))?;
        Ok(Observation::assumed(&signal.channel, &signal.quantity, value.clone(), ""))
    }

    async fn history(&self, _: &Signal, _: f64) -> Result<Vec<PastValue>, Failure> {
        Ok(Vec::new())
    }

    async fn reach(&self, _: &str, _: &str) -> Result<Option<Arc<Profile>>, Failure> {
        Ok(None)
    }
}

fn psu() -> Arc<Profile> {
    let quantities = json!([{"name": "output", "settable": true}, {"name": "voltage", "unit": "V", "settable": true}]);
    let channels = ["CH1", "CH2"].map(|name| json!({"name": name, "role": "supply", "quantities": quantities}));
    let identity = Identity::default();
    let profile = json!({"alias": "psu", "driver": "", "identity": identity, "energy": true, "channels": channels});
    Arc::new(serde_json::from_value(profile).unwrap())
}

async fn compile(bytes: &[u8]) -> Arc<RulePlugin> {
    let cache = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tmp/cache");
    let Plugin::Rule(rule) = Catalog::probe(&cache, bytes).await.unwrap().plugin else { panic!("it is a driver") };
    rule
}

/// One copy of the rule for each of the settings.
async fn gate_of(rule: &Arc<RulePlugin>, settings: &[Json]) -> Gate {
    let named = settings.iter().enumerate().map(|(at, it)| (at.to_string(), it.as_object().unwrap().clone()));
    let settings: BTreeMap<_, _> = named.collect();
    let rules = settings.keys().map(|name| (name.clone(), rule.clone())).collect();
    Gate::new(&rules, &settings, &BenchView::from([psu()])).await.unwrap_or_else(|it| panic!("{}", it.message))
}

/// The fixture denies unless `do` says otherwise: `tour` reads the first effect's signal and warns, and `exit` fails.
async fn unruly(settings: &[Json]) -> Gate {
    static RULE: OnceCell<Arc<RulePlugin>> = OnceCell::const_new();
    gate_of(RULE.get_or_init(|| compile(include_bytes!("../../tests/data/unruly-rule.wasm"))).await, settings).await
}

fn plan(bench: &Arc<Bench>, effects: &[Effect]) -> PlanView {
    let action = Action::Scpi(Table::default().parse("CHANGE").unwrap().remove(0));
    PlanView {
        instrument: psu(),
        bench: [psu()].into(),
        steps: effects.iter().map(|effect| Step { action: action.clone(), effects: vec![effect.clone()] }).collect(),
        time: jiff::Timestamp::now(),
        source: StateSource::Instrument,
        observer: bench.clone(),
    }
}

fn volts(volts: f64) -> Effect {
    Effect { unit: "V".into(), ..Effect::new(EffectKind::Set, "CH1", "voltage", Value::Number(volts)) }
}

fn output(channel: &str, on: bool) -> Effect {
    Effect::switch(channel, "output", Value::Boolean(on))
}

/// What these rules make of setting a channel that is off.
async fn judged_by(settings: &[Json]) -> Judgement {
    unruly(settings).await.check(plan(&Bench::with(false, false), &[volts(6.0)])).await
}

fn approval() -> Option<Approval> {
    let time = jiff::Timestamp::now();
    Some(Approval { id: "1".into(), digest: String::new(), by: "ada".into(), via: Via::Terminal, time })
}

#[tokio::test]
async fn the_strictest_verdict_wins_wherever_its_rule_stands() {
    let mut rules = [json!({"do": "allow"}), json!({"do": "tour"}), json!({}), json!({"do": "ask"})];
    for _ in 0..rules.len() {
        let decisions: Vec<_> = judged_by(&rules).await.verdicts().iter().map(|it| it.decision).collect();
        assert_eq!(decisions, [Deny, Ask, Warn]);
        rules.rotate_left(1);
    }
}

#[tokio::test]
async fn an_approval_counts_against_ask_and_never_against_deny() {
    assert!(judged_by(&[json!({"do": "tour"})]).await.pass(None).is_ok());
    let asked = judged_by(&[json!({"do": "ask"})]).await;
    assert!(asked.clone().pass(None).is_err());
    assert!(asked.pass(approval()).is_ok());
    assert!(judged_by(&[json!({"do": "ask"}), json!({})]).await.pass(approval()).is_err());
}

#[tokio::test]
async fn enforce_softens_a_verdict_but_not_a_failed_rule() {
    for (enforce, softened) in [("deny", Deny), ("ask", Ask), ("monitor", Warn)] {
        assert_eq!(judged_by(&[json!({"enforce": enforce})]).await.decision(), softened);
        let failed = judged_by(&[json!({"enforce": enforce, "do": "exit"})]).await;
        assert_eq!((failed.decision(), &failed.verdicts()[0].rule_id[..]), (Deny, RULE_FAILED));
    }
}

#[tokio::test]
async fn a_raise_of_a_live_channel_is_shown_as_a_switch_on() {
    let switch_on = json!({"instrument": "psu", "channel": "CH1", "quantity": "output", "is": true});
    let gate = gate_of(&compile(bundled::find("approval").unwrap()).await, &[json!({"effects": [switch_on]})]).await;
    let raised = gate.check(plan(&Bench::with(true, false), &[volts(6.0)])).await;
    assert_eq!(raised.decision(), Ask);
    assert_eq!(raised.shown[0].effects, [volts(6.0), output("CH1", true)]);
    assert_eq!(raised.steps()[0].effects, [volts(6.0)]);
    assert_eq!(raised.kept_on(), ["CH1"]);

    for (is_on, effects, decision) in [
        (true, vec![volts(4.0)], Allow),
        (false, vec![volts(6.0)], Allow),
        (true, vec![output("CH1", false), volts(6.0)], Allow),
        (true, vec![volts(1.0), volts(2.0)], Ask),
    ] {
        assert_eq!(gate.check(plan(&Bench::with(is_on, false), &effects)).await.decision(), decision, "{effects:?}");
    }
}

#[tokio::test]
async fn a_setting_is_refused_if_its_output_cannot_be_read() {
    let judgement = Gate::default().check(plan(&Arc::default(), &[volts(6.0)])).await;
    assert_eq!((judgement.decision(), &judgement.verdicts()[0].rule_id[..]), (Deny, STATE_UNREAD));
}

#[tokio::test]
async fn a_failed_rule_lets_a_switch_off_by_unless_something_depends_on_it() {
    let mut gate = unruly(&[json!({"do": "exit"})]).await;
    let dependency = json!({"instrument": "load", "channel": "CH1", "quantity": "output", "unit": "",
        "needs_instrument": "psu", "needs_channel": "ch1"});
    gate.rules[0].dependencies.push(serde_json::from_value(dependency).unwrap());
    for (bench, effects, decision) in [
        (Bench::with(true, false), vec![output("CH1", false)], Warn),
        (Bench::with(true, true), vec![output("CH1", false)], Deny),
        (Arc::default(), vec![output("CH1", false)], Deny),
        (Bench::with(true, true), vec![output("CH2", false)], Warn),
        (Bench::with(true, false), vec![output("CH1", false), volts(1.0)], Deny),
    ] {
        assert_eq!(gate.check(plan(&bench, &effects)).await.decision(), decision, "{effects:?}");
    }
}

#[tokio::test]
async fn a_rule_that_means_to_can_refuse_a_switch_off() {
    let judgement = unruly(&[json!({})]).await.check(plan(&Bench::with(true, false), &[output("CH1", false)])).await;
    assert_eq!(judgement.decision(), Deny);
}

#[tokio::test]
async fn each_value_is_asked_for_once() {
    let bench = Bench::with(true, false);
    let gate = unruly(&[json!({"do": "tour"}), json!({"do": "tour"})]).await;
    let judgement = gate.check(plan(&bench, &[volts(6.0)])).await;
    assert_eq!(judgement.verdicts().iter().map(|it| it.detail["before"].clone()).collect::<Vec<_>>(), [5.0, 5.0]);
    let expected = ["output", "voltage"].map(|quantity| Signal::new("psu", "CH1", quantity));
    assert_eq!(*crate::lock(&bench.asked), expected);
    assert_eq!(judgement.readings().iter().map(|it| it.signal()).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_rule_fails_with_the_kind_of_its_own_unanswered_question() {
    let gate = unruly(&[json!({"do": "tour"}), json!({"do": "exit"}), json!({"do": "tour"})]).await;
    let judgement = gate.check(plan(&Arc::default(), &[output("CH1", true)])).await;
    let kinds: Vec<_> = judgement.verdicts().iter().map(|it| it.failure.as_ref().unwrap().kind).collect();
    assert_eq!(kinds, [FailureKind::NotRecorded, FailureKind::Other, FailureKind::NotRecorded]);
}

#[tokio::test]
async fn an_opaque_step_asks_where_there_is_energy() {
    for effect in [Effect::opaque("it is not known"), Effect { kind: "ramp".to_owned().into(), ..volts(6.0) }] {
        let plan = plan(&Bench::with(false, false), &[effect]);
        let judgement = Gate::default().check(plan.clone()).await;
        assert_eq!((judgement.decision(), &judgement.verdicts()[0].rule_id[..]), (Ask, "opaque-step"));
        let instrument = Arc::new(Profile { energy: false, ..Profile::clone(&psu()) });
        assert_eq!(Gate::default().check(PlanView { instrument, ..plan }).await.decision(), Allow);
    }
}

#[tokio::test]
async fn a_second_judgement_only_makes_the_first_stricter() {
    let mut judgements = Vec::new();
    for rule in [json!({"do": "allow"}), json!({"do": "tour"}), json!({"do": "ask"}), json!({})] {
        judgements.push(judged_by(&[rule]).await);
    }
    for (first, second) in judgements.iter().flat_map(|first| judgements.iter().map(move |second| (first, second))) {
        let both = first.clone().and_judged(second.clone());
        assert_eq!(both.decision(), first.decision().max(second.decision()));
        assert_eq!(both.readings().len(), first.readings().len().max(second.readings().len()));
        assert!(first.verdicts().iter().chain(second.verdicts()).all(|it| both.verdicts().contains(it)));
    }
}
