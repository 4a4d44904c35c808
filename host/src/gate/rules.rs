//! The rules with the operator's settings, and running them over a plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Judgement;
use super::readings::Recorder;
use crate::plan::{Decision, Object, Verdict};
use crate::plugin::{BenchView, PlanView, RulePlugin};
use crate::schema::Problem;
use crate::text::hint;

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
        let mut verdicts = Vec::new();
        for rule in &self.rules {
            verdicts.extend(rule.check(&plan).await);
        }
        let (steps, readings) = (plan.steps.clone(), recorder.readings());
        Judgement { steps, verdicts, readings, plan_time: plan.time, approval: None }.and(opaque_step(&plan))
    }
}

fn in_rule(name: &str, problem: Problem) -> Problem {
    Problem::new(problem.path, format!("rule `{name}`: {}", problem.message)).under(&format!("/rules/{name}"))
}

impl Rule {
    async fn new(plugin: &Arc<RulePlugin>, mut settings: Object, bench: &BenchView) -> Result<Self, Problem> {
        let enforce = settings.remove("enforce").map_or(Ok(Enforce::Deny), serde_json::from_value);
        let enforce = enforce.map_err(|_| Problem::new("/enforce", "`enforce` must be deny, ask or monitor"))?;
        plugin.about.check_settings(&settings)?;
        let settings = Value::Object(settings).to_string();
        let notes = plugin.validate(&settings, bench.clone()).await?;
        Ok(Self { plugin: plugin.clone(), enforce, settings, notes })
    }

    async fn check(&self, plan: &Arc<PlanView>) -> Option<Verdict> {
        let name = &self.plugin.about.name;
        let verdict = match self.plugin.check(plan.clone(), &self.settings).await {
            Ok(verdict) if verdict.decision == Decision::Allow => return None,
            Ok(verdict) => {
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
        Some(Verdict { rule: Some(name.clone()), ..verdict })
    }
}

/// No rule can judge what nobody can describe, so where energy is involved a person has to.
fn opaque_step(plan: &PlanView) -> Option<Verdict> {
    let mut effects = plan.steps.iter().flat_map(|step| step.effects.iter().map(move |effect| (step, effect)));
    let (step, effect) = effects.find(|(_, effect)| plan.instrument.energy && effect.is_opaque())?;
    let reason =
        format!("`{}` cannot be shown safe: {}", crate::text::excerpt(&step.action.to_string(), 200), effect.value);
    Some(
        Verdict::new(Decision::Ask, "opaque-step", reason)
            .suggest("use a typed tool, or commands that set plain values"),
    )
}
