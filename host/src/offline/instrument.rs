//! Judging SCPI text with no instrument to ask: the path of a change up to the verdicts, on what the text itself sets.
//!
//! Make an [`Offline`] from an alias or a model, [`Offline::assume`] what is known of its state, and
//! [`Offline::check`] a list of messages.

use std::sync::Arc;

use serde::Serialize;

use super::state::State;
use crate::bench::Bench;
use crate::gate::{Gate, Judgement};
use crate::instruments::{NoLink, steps};
use crate::pipeline::MAX_ARGUMENT_BYTES;
use crate::plugin::manifest::Manifest;
use crate::plugin::{BenchView, DriverInstance, DriverPlugin, PlanView};
use labgate_model::scpi::Table;
use labgate_model::text::excerpt;
use labgate_model::{Action, Deadline, Decision, Failure, PastValue, Profile, StateSource, Step, Value, Verdict};

/// A driver explains them all in one call, within one budget.
const MAX_STEPS: usize = 10_000;

/// An instrument that is not there.
pub struct Offline {
    /// The rules in force when it was made.
    gate: Arc<Gate>,
    driver: DriverInstance,
    link: Arc<NoLink>,
    table: Table,
    view: BenchView,
    /// After every message so far, as when other software sends them.
    as_written: State,
    /// After those that passed, as when they go through the gate.
    as_gated: State,
    /// Every message is judged as of this moment.
    pub time: jiff::Timestamp,
}

/// What would come of one message.
#[derive(Serialize)]
pub struct Finding {
    pub ok: bool,
    /// Empty if it only reads, or cannot be read.
    pub steps: Vec<Step>,
    /// At least one, the strictest first.
    pub verdicts: Vec<Verdict>,
    /// What only the instrument could have told.
    pub unknown: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deadlines: Vec<Deadline>,
}

impl Finding {
    fn of(verdict: Verdict) -> Self {
        let ok = verdict.decision <= Decision::Warn;
        Self { ok, steps: Vec::new(), verdicts: vec![verdict], unknown: Vec::new(), deadlines: Vec::new() }
    }

    fn invalid(failure: &Failure) -> Self {
        let reason = failure.message.trim_end_matches(". Nothing was sent");
        Self::of(Verdict::new(Decision::Deny, "invalid-command", reason))
    }

    fn judged(judgement: &Judgement, own: &str) -> Self {
        let unread = judgement.readings().iter().filter(|reading| reading.observation.value == Value::Unknown);
        let unread = unread.map(|reading| {
            let elsewhere =
                if reading.instrument == own { String::new() } else { format!(" of {}", reading.instrument) };
            format!("{} on {}{elsewhere}", reading.observation.quantity, reading.observation.channel)
        });
        let unset = judgement.effects().filter(|effect| !effect.is_opaque() && effect.value == Value::Unknown);
        let unset = unset.map(|effect| format!("what this does to {} on {}", effect.quantity, effect.channel));
        let opaque = judgement.effects().filter(|effect| effect.is_opaque());
        let opaque = opaque.map(|effect| format!("what this does: {}", effect.value));
        let mut unknown: Vec<String> = unread.chain(unset).chain(opaque).collect();
        unknown.sort();
        unknown.dedup();
        let ok = judgement.decision() <= Decision::Warn;
        let steps = judgement.steps().to_vec();
        let deadlines = judgement.deadlines().to_vec();
        Self { ok, steps, verdicts: judgement.reported_verdicts(), unknown, deadlines }
    }
}

impl Offline {
    /// A configured instrument, with all that the operator has set for its alias.
    pub fn of_alias(bench: &Bench, alias: &str) -> Result<Self, Failure> {
        let instrument = bench.instruments.get(alias).ok_or_else(|| {
            let hint = labgate_model::text::hint(alias, bench.instruments.keys());
            Failure::new(format!("no instrument `{}` is configured; {hint}", excerpt(alias, 64)))
        })?;
        if !instrument.manifest.protocol.capabilities().takes_text {
            return Err(Failure::new(format!("`{alias}` does not take SCPI; try a call with `dry_run`")));
        }
        let link = NoLink::new(instrument.configured.clone(), instrument.config.settings.clone());
        Self::new(bench, &instrument.driver.plugin, &instrument.manifest, link).ok_or_else(|| {
            let models: Vec<&str> = instrument.manifest.models.iter().map(|model| &model.model[..]).collect();
            Failure::new(format!(
                "the model of `{alias}` cannot be known without a connection; add `model = \"...\"` to \
                 [instruments.{alias}] in {}, with one of: {}",
                bench.config.source.path.display(),
                models.join(", ")
            ))
        })
    }

    /// None unless the link's profile names one of the manifest's models.
    pub(super) fn new(bench: &Bench, driver: &Arc<DriverPlugin>, manifest: &Manifest, link: NoLink) -> Option<Self> {
        let own = link.profile.clone();
        let table = manifest.table(manifest.model_named(own.model())?);
        let others = bench.instruments.values().filter(|other| other.alias != own.alias);
        let view: BenchView = others.map(|other| other.configured.clone()).chain([own.clone()]).collect();
        let driver = DriverInstance::new(driver.clone());
        let state = State::new(own, view.clone());
        let link = Arc::new(link);
        Some(Self {
            gate: bench.gate.clone(),
            driver,
            link,
            table,
            view,
            as_gated: state.clone(),
            as_written: state,
            time: jiff::Timestamp::now(),
        })
    }

    /// The same model under `alias`, with no other instrument on the bench and nothing known of its state.
    pub fn alone_as(self, alias: &str) -> Self {
        let own = Arc::new(Profile { alias: alias.into(), ..Profile::clone(self.profile()) });
        let view: BenchView = [own.clone()].into();
        let state = State::new(own.clone(), view.clone());
        let link = Arc::new(NoLink { profile: own, ..NoLink::clone(&self.link) });
        Self { link, view, as_gated: state.clone(), as_written: state, ..self }
    }

    /// With other rules than the bench's.
    pub fn judged_by(self, gate: impl Into<Arc<Gate>>) -> Self {
        Self { gate: gate.into(), ..self }
    }

    pub fn profile(&self) -> &Arc<Profile> {
        &self.link.profile
    }

    pub(super) fn into_table(self) -> Table {
        self.table
    }

    /// Tells the rules what a quantity holds at the start.
    pub fn assume(&mut self, channel: &str, quantity: &str, value: Value) -> Result<(), Failure> {
        self.as_written.assume(channel, quantity, value.clone())?;
        self.as_gated.assume(channel, quantity, value)
    }

    /// Tells the rules of a value that a quantity took before the start.
    pub fn remember(&mut self, channel: &str, quantity: &str, value: PastValue) -> Result<(), Failure> {
        self.as_written.remember(channel, quantity, value.clone())?;
        self.as_gated.remember(channel, quantity, value)
    }

    /// One finding for each message. Each is judged as one plan, and must pass whether or not the refused messages
    /// before it were carried out. A message that cannot be read changes nothing.
    pub async fn check(mut self, messages: &[&str]) -> Result<Vec<Finding>, Failure> {
        let mut plans = self.parse_all(messages)?;
        let explained = self.explain(&mut plans).await;
        let mut findings = Vec::new();
        let mut start = 0;
        for plan in plans {
            findings.push(match (plan, &explained) {
                (Err(failure), _) => Finding::invalid(&failure),
                (Ok(actions), _) if actions.is_empty() => Finding::of(Verdict::no_rule_matched()),
                (Ok(_), Err(failure)) => Finding::of(Verdict::new(Decision::Deny, "driver-failed", &failure.message)),
                (Ok(actions), Ok(steps)) => {
                    start += actions.len();
                    match actions.iter().any(Action::is_change) {
                        true => self.judge(steps[start - actions.len()..start].into()).await,
                        false => Finding::of(Verdict::no_rule_matched()),
                    }
                }
            });
        }
        Ok(findings)
    }

    fn parse_all(&self, messages: &[&str]) -> Result<Vec<Plan>, Failure> {
        let mut count = 0;
        let within_limit = |message: &&str| {
            let plan = self.parse(message);
            count += plan.as_ref().map_or(0, Vec::len);
            (count <= MAX_STEPS).then_some(plan)
        };
        messages.iter().map(within_limit).collect::<Option<_>>().ok_or_else(|| {
            Failure::new(format!(
                "the changing commands for one instrument are more than the limit of {MAX_STEPS}; check them in parts"
            ))
        })
    }

    /// Queries are free of the rules, so a message of nothing else needs no plan. A readout may select the channel that
    /// later commands are for.
    fn parse(&self, message: &str) -> Plan {
        if message.len() > MAX_ARGUMENT_BYTES {
            return Err(Failure::new(format!("it is larger than the limit of {} KiB", MAX_ARGUMENT_BYTES >> 10)));
        }
        let actions = steps::parse_raw(&self.table, message)?;
        let is_query = |action: &Action| matches!(action, Action::Scpi(it) if it.replies()) && !action.is_change();
        Ok(if !actions.iter().all(is_query) { actions } else { Vec::new() })
    }

    /// The steps of all sound plans. They go to the driver together, since it keeps such state as the selected channel
    /// only within one call.
    async fn explain(&self, plans: &mut [Plan]) -> Result<Arc<[Step]>, Failure> {
        let explain = |actions| steps::explain(&self.driver, self.link.clone(), &self.table, actions);
        let all = |plans: &[Plan]| plans.iter().flatten().flatten().cloned().collect::<Vec<Action>>();
        if let Ok(steps) = explain(all(plans)).await {
            return Ok(steps);
        }
        // A driver does not say which step it objects to.
        for plan in plans.iter_mut() {
            if let Ok(actions) = plan
                && !actions.is_empty()
                && let Err(failure) = explain(actions.clone()).await
            {
                *plan = Err(failure);
            }
        }
        explain(all(plans)).await
    }

    /// A refused value must count against switching on, yet must not make the next bad value a move towards safety.
    async fn judge(&mut self, steps: Arc<[Step]>) -> Finding {
        let mut judgement = self.judge_in(&self.as_written, steps.clone()).await;
        if judgement.decision() < Decision::Deny && !self.as_gated.holds_the_same(&self.as_written) {
            let gated = self.judge_in(&self.as_gated, steps).await;
            if gated.decision() > judgement.decision().max(Decision::Warn) {
                judgement = gated;
            }
        }
        let finding = Finding::judged(&judgement, &self.profile().alias);
        for effect in judgement.effects() {
            self.as_written.apply(effect);
            if finding.ok {
                self.as_gated.apply(effect);
            }
        }
        finding
    }

    async fn judge_in(&self, state: &State, steps: Arc<[Step]>) -> Judgement {
        let view = PlanView {
            instrument: self.profile().clone(),
            bench: self.view.clone(),
            steps,
            time: self.time,
            source: StateSource::Script,
            observer: Arc::new(state.clone()),
        };
        self.gate.check(view).await
    }
}

/// What one message would send, or why it would not.
type Plan = Result<Vec<Action>, Failure>;
