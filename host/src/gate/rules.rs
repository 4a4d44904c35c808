//! The rules with the operator's settings, and running them over a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Judgement;
use super::readings::Recorder;
use crate::plan::{Deadline, Decision, Object, Verdict};
use crate::plugin::{BenchView, PlanView, RulePlugin};
use crate::schema::Problem;
use crate::text::{excerpt, hint};

/// How far a rule's refusals count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Enforce {
    #[default]
    Deny,
    /// A person may approve what the rule would refuse.
    Ask,
    /// Record and warn only.
    Monitor,
}

pub struct Rule {
    pub plugin: Arc<RulePlugin>,
    pub enforce: Enforce,
    /// JSON, without `enforce`.
    pub settings: String,
    /// What the settings enforce, in the rule's own words.
    pub notes: Vec<String>,
}

pub struct Gate {
    rules: Vec<Rule>,
}

impl Gate {
    /// Every rule is on, whether or not `[rules]` names it. A problem's path starts at the configuration's root.
    pub async fn new(
        plugins: &BTreeMap<String, Arc<RulePlugin>>,
        configured: &BTreeMap<String, Object>,
        bench: &BenchView,
    ) -> Result<Self, Problem> {
        if let Some(name) = configured.keys().find(|name| !plugins.contains_key(*name)) {
            let message = format!("there is no rule `{name}`; {}", hint(name, plugins.keys()));
            return Err(Problem::new(format!("/rules/{name}"), message));
        }
        let mut rules = Vec::new();
        for (name, plugin) in plugins {
            let rule = Rule::new(plugin, configured.get(name).cloned().unwrap_or_default(), bench).await;
            rules.push(rule.map_err(|problem| in_rule(name, problem))?);
        }
        Ok(Self { rules })
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Checks the settings again, now that more is known of the bench.
    pub async fn validate(&self, bench: &BenchView) -> Result<(), Problem> {
        for Rule { plugin, settings, .. } in &self.rules {
            plugin.validate(settings, bench.clone()).await.map_err(|problem| in_rule(&plugin.about.name, problem))?;
        }
        Ok(())
    }

    pub async fn check(&self, plan: PlanView) -> Judgement {
        let recorder = Recorder::new(plan.observer.clone());
        let plan = Arc::new(PlanView { observer: recorder.clone(), ..plan });
        let (mut verdicts, mut deadlines) = (Vec::new(), Vec::new());
        for rule in &self.rules {
            let verdict = rule.check(&plan).await;
            deadlines.extend(verdict.time_limits.iter().map(|(channel, seconds)| Deadline {
                channel: channel.clone(),
                due: plan.time + jiff::SignedDuration::from_secs_f64(*seconds),
                rule: rule.plugin.about.name.clone(),
            }));
            verdicts.extend(Some(verdict).filter(|verdict| verdict.decision != Decision::Allow));
        }
        self.renew();
        let (steps, readings, history) = (plan.steps.clone(), recorder.readings(), recorder.recollections());
        Judgement {
            steps,
            verdicts,
            readings,
            history,
            unread: recorder.unread(),
            deadlines,
            plan_time: plan.time,
            approval: None,
        }
        .and(opaque_step(&plan))
    }

    /// In the background, while the call waits for the disk and the instrument.
    fn renew(&self) {
        let plugins: Vec<_> = self.rules.iter().map(|rule| rule.plugin.clone()).collect();
        tokio::spawn(async move {
            // A new task goes ahead of those that are ready, and this one can wait.
            tokio::task::yield_now().await;
            for plugin in plugins {
                plugin.renew().await;
            }
        });
    }
}

fn in_rule(name: &str, problem: Problem) -> Problem {
    Problem::new(problem.path, format!("rule `{name}`: {}", problem.message)).under(&format!("/rules/{name}"))
}

impl Rule {
    async fn new(plugin: &Arc<RulePlugin>, mut settings: Object, bench: &BenchView) -> Result<Self, Problem> {
        let word = settings.remove("enforce").map(|word| word.as_str().unwrap_or_default().to_ascii_lowercase());
        let enforce = word.map_or(Ok(Enforce::Deny), |word| serde_json::from_value(word.into()));
        let enforce = enforce.map_err(|_| Problem::new("/enforce", "`enforce` must be deny, ask or monitor"))?;
        if let Some(notes) = plugin.default_notes.clone().filter(|_| settings.is_empty()) {
            return Ok(Self { plugin: plugin.clone(), enforce, settings: "{}".into(), notes });
        }
        let settings = Value::Object(plugin.about.read_settings(settings)?).to_string();
        let notes = plugin.validate(&settings, bench.clone()).await?;
        Ok(Self { plugin: plugin.clone(), enforce, settings, notes })
    }

    async fn check(&self, plan: &Arc<PlanView>) -> Verdict {
        let name = &self.plugin.about.name;
        let verdict =
            match self.plugin.check(plan.clone(), &self.settings).await.and_then(|it| on_real_channels(it, plan)) {
                Ok(mut verdict) => {
                    verdict.time_limits.retain(|_| self.enforce != Enforce::Monitor);
                    let ceiling = match self.enforce {
                        Enforce::Deny => Decision::Deny,
                        Enforce::Ask => Decision::Ask,
                        Enforce::Monitor => Decision::Warn,
                    };
                    Verdict { decision: verdict.decision.min(ceiling), ..verdict }
                }
                // `enforce` softens what a rule says. It cannot stand in for a rule that said nothing.
                Err(cause) => Verdict::new(Decision::Deny, "rule-failed", format!("the rule `{name}` failed: {cause}"))
                    .suggest("tell the operator; to switch off meanwhile, call emergency_stop"),
            };
        Verdict { rule: Some(name.clone()), ..verdict }
    }
}

/// A deadline on a channel that does not exist would never switch anything off.
fn on_real_channels(verdict: Verdict, plan: &PlanView) -> Result<Verdict, String> {
    let is_real = |name: &str| plan.instrument.channels.iter().flatten().any(|channel| channel.name == name);
    match verdict.time_limits.iter().find(|(channel, _)| !is_real(channel)) {
        Some((channel, _)) => Err(format!("it set a deadline on `{}`, which is no channel", excerpt(channel, 60))),
        None => Ok(verdict),
    }
}

/// No rule can judge what nobody can describe, so where energy is involved a person has to.
fn opaque_step(plan: &PlanView) -> Option<Verdict> {
    let mut effects = plan.steps.iter().flat_map(|step| step.effects.iter().map(move |effect| (step, effect)));
    let (step, effect) = effects.find(|(_, effect)| plan.instrument.energy && effect.is_opaque())?;
    let reason = format!("`{}` cannot be shown safe: {}", excerpt(&step.action.to_string(), 200), effect.value);
    Some(
        Verdict::new(Decision::Ask, "opaque-step", reason)
            .suggest("use a typed tool, or commands that set plain values"),
    )
}
