//! A plan that only switches off is held up by nothing but a rule that means to.

use super::rule::{RULE_FAILED, Rule};
use crate::plugin::PlanView;
use labgate_model::{Decision, Dependency, Effect, Signal, Value, Verdict};

impl Rule {
    /// Turns a refusal that only comes of the rule's own failure into a warning.
    pub(super) async fn excuse(&self, plan: &PlanView, verdict: Verdict) -> Verdict {
        let is_deliberate = || async { self.plugin.validate(&self.settings, plan.bench.clone()).await.is_ok() };
        if verdict.decision <= Decision::Warn || (verdict.rule_id != RULE_FAILED && is_deliberate().await) {
            return verdict;
        }
        let effects: Vec<&Effect> = plan.steps.iter().flat_map(|step| &step.effects).collect();
        for (index, effect) in effects.iter().enumerate().filter(|(_, effect)| effect.quantity == "output") {
            for dependency in
                self.dependencies.iter().filter(|it| it.needs(&plan.instrument, Some(&effect.channel)) != Some(false))
            {
                if !is_off(dependency, plan, &effects[..index]).await {
                    let Dependency { instrument, channel, .. } = dependency;
                    return verdict.suggest(format!(
                        "{channel} of {instrument} needs {}, so see to it that it reads as off; in an emergency, use \
                         emergency_stop",
                        effect.channel
                    ));
                }
            }
        }
        Verdict { decision: Decision::Warn, ..verdict }.suggest("tell the operator; a switch-off is sent all the same")
    }
}

async fn is_off(dependency: &Dependency, plan: &PlanView, earlier: &[&Effect]) -> bool {
    let own =
        plan.instrument.channel(&dependency.channel).ok().filter(|_| dependency.instrument == plan.instrument.alias);
    if own.is_some_and(|own| earlier.iter().any(|effect| effect.channel == own.name && effect.quantity == "output")) {
        return true;
    }
    let read = plan.observer.observe(&Signal::new(&dependency.instrument, &dependency.channel, "output")).await;
    read.is_ok_and(|read| read.trusted() == Value::Boolean(false))
}
