//! The rules with the operator's settings, and running them over a plan.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use labgate_model::event::Enforce;
use serde_json::Value;

use super::live::Live;
use super::readings::Recorder;
use super::{Judgement, RULE_FAILED, STATE_UNREAD};
use crate::plugin::{BenchView, PlanView, RulePlugin, Validated};
use crate::schema::Problem;
use labgate_model::text::{excerpt, hint};
use labgate_model::{Deadline, Decision, Dependency, Object, Verdict, only_switches_off};

pub struct Rule {
    pub plugin: Arc<RulePlugin>,
    pub enforce: Enforce,
    /// JSON, without `enforce`.
    pub settings: String,
    /// What the settings enforce, in the rule's own words.
    pub notes: Vec<String>,
    pub(super) dependencies: Vec<Dependency>,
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

    /// What must go safe before what.
    pub fn dependencies(&self) -> Vec<Dependency> {
        self.rules.iter().flat_map(|rule| rule.dependencies.clone()).collect()
    }

    /// Whether the settings of any rule name the instrument.
    pub fn names(&self, alias: &str) -> bool {
        let quoted = Value::from(alias).to_string();
        self.rules.iter().any(|rule| rule.settings.contains(&quoted))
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
        // Offline, a value that the host looked for in vain would be reported as one that the rules lacked.
        let live = Live::of(&plan, if plan.offline { &*plan.observer } else { &*recorder }).await;
        let steps = plan.steps.clone();
        let Live { steps: shown, kept_on, warnings: mut verdicts } = live.unwrap_or_else(|failure| {
            let reason = format!("what the instrument holds cannot be read: {failure}");
            let warnings = vec![Verdict::new(Decision::Deny, STATE_UNREAD, reason).suggest("try again")];
            Live { steps: steps.to_vec(), warnings, ..Live::default() }
        });
        let plan = Arc::new(PlanView { observer: recorder.clone(), steps: shown.into(), ..plan });
        let mut deadlines = Vec::new();
        let mut delay = Duration::ZERO;
        for rule in &self.rules {
            let mut verdict = rule.check(&plan).await;
            if only_switches_off(&steps) {
                verdict = rule.excuse(&plan, verdict).await;
            }
            delay = delay.max(verdict.delay);
            deadlines.extend(verdict.time_limits.iter().map(|(channel, seconds)| Deadline {
                channel: channel.clone(),
                due: plan.time + jiff::SignedDuration::from_secs_f64(*seconds),
                rule: rule.plugin.about.name.clone(),
            }));
            verdicts.extend(Some(verdict).filter(|verdict| verdict.decision != Decision::Allow));
        }
        self.renew();
        Judgement {
            steps,
            shown: plan.steps.clone(),
            kept_on,
            delay,
            verdicts,
            readings: recorder.readings(),
            history: recorder.recollections(),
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
            return Ok(Self {
                plugin: plugin.clone(),
                enforce,
                settings: "{}".into(),
                notes,
                dependencies: Vec::new(),
            });
        }
        let settings = Value::Object(plugin.about.read_settings(settings)?).to_string();
        let Validated { notes, mut dependencies } = plugin.validate(&settings, bench.clone()).await?;
        dependencies.retain(|_| enforce != Enforce::Monitor);
        Ok(Self { plugin: plugin.clone(), enforce, settings, notes, dependencies })
    }

    async fn check(&self, plan: &Arc<PlanView>) -> Verdict {
        let name = &self.plugin.about.name;
        let verdict =
            match self.plugin.check(plan.clone(), &self.settings).await.and_then(|it| on_real_channels(it, plan)) {
                Ok(mut verdict) => {
                    if self.enforce == Enforce::Monitor {
                        verdict.time_limits.clear();
                        verdict.delay = Duration::ZERO;
                    }
                    let ceiling = match self.enforce {
                        Enforce::Deny => Decision::Deny,
                        Enforce::Ask => Decision::Ask,
                        Enforce::Monitor => Decision::Warn,
                    };
                    Verdict { decision: verdict.decision.min(ceiling), ..verdict }
                }
                // `enforce` softens what a rule says. It cannot stand in for a rule that said nothing.
                Err(cause) => Verdict::new(Decision::Deny, RULE_FAILED, format!("the rule `{name}` failed: {cause}"))
                    .suggest("tell the operator; switching off and emergency_stop still work"),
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
