//! Calling a rule. Each call gets a fresh instance, so that a verdict depends on nothing but what the rule is shown.

use std::sync::Arc;

use anyhow::anyhow;
use wasmtime::component::{InstancePre, Resource};

use super::Origin;
use super::bindings::rule::RulePre;
use super::convert::MAX_TEXT_CHARS;
use super::manifest::About;
use super::sandbox::{self, Meter, Sandbox};
use crate::plan::{Failure, Observation, PastValue, Profile, Step, Verdict};
use crate::schema::Problem;
use crate::text::excerpt;

const MAX_NOTES: usize = 100;

/// Answers a rule's questions about the bench.
#[async_trait::async_trait]
pub trait Observer: Send + Sync {
    async fn observe(&self, alias: &str, channel: &str, quantity: &str) -> Result<Observation, Failure>;
    /// The values since `from`, in seconds since 1970, behind those that tell the state at that time.
    async fn history(&self, alias: &str, channel: &str, quantity: &str, from: f64) -> Result<Vec<PastValue>, Failure>;
}

pub type BenchView = Arc<[Arc<Profile>]>;

/// All that a rule is shown.
#[derive(Clone)]
pub struct PlanView {
    pub instrument: Arc<Profile>,
    pub bench: BenchView,
    pub steps: Arc<[Step]>,
    pub time: jiff::Timestamp,
    pub offline: bool,
    pub observer: Arc<dyn Observer>,
}

pub struct RulePlugin {
    pub about: About,
    pub origin: Origin,
    component: RulePre<Sandbox>,
}

impl RulePlugin {
    pub(super) async fn load(component: InstancePre<Sandbox>, origin: Origin) -> anyhow::Result<Self> {
        let component =
            RulePre::new(component).map_err(|error| anyhow!("it is not a rule for this labgate: {error}"))?;
        let mut store = Sandbox::store(component.engine(), &sandbox::RULE);
        let described = Meter::start(&mut store).run(async {
            let rule = component.instantiate_async(&mut store).await?;
            rule.labgate_plugin_rule_guest().call_describe(&mut store).await
        });
        let json = described.await.map_err(|cause| anyhow!("asked to describe itself, {cause}"))?;
        Ok(Self { about: About::parse(&json)?, origin, component })
    }

    /// What the settings enforce, in the rule's own sentences, or the first mistake in them.
    pub async fn validate(&self, settings: &str, bench: BenchView) -> Result<Vec<String>, Problem> {
        let mut store = Sandbox::store(self.component.engine(), &sandbox::RULE);
        let validated = Meter::start(&mut store).run(async {
            let rule = self.component.instantiate_async(&mut store).await?;
            let bench = store.data_mut().table.push(bench)?;
            let bench = Resource::new_borrow(bench.rep());
            rule.labgate_plugin_rule_guest().call_validate(&mut store, &settings.into(), bench).await
        });
        let failed =
            |cause| Problem::new("", format!("the rule `{}` could not check its settings: {cause}", self.about.name));
        match validated.await.map_err(failed)? {
            Ok(notes) => Ok(notes.iter().take(MAX_NOTES).map(|note| excerpt(note, 300)).collect()),
            Err(problems) => Err(match problems.first() {
                Some(problem) => Problem::new(&problem.path, excerpt(&problem.message, MAX_TEXT_CHARS)),
                None => failed("it gave no reason".into()),
            }),
        }
    }

    /// The rule's verdict, or how it failed.
    pub async fn check(&self, plan: Arc<PlanView>, settings: &str) -> Result<Verdict, String> {
        let mut store = Sandbox::store(self.component.engine(), &sandbox::RULE);
        let checked = Meter::start(&mut store).run(async {
            let rule = self.component.instantiate_async(&mut store).await?;
            let plan = Resource::new_borrow(store.data_mut().table.push(plan)?.rep());
            let verdict = rule.labgate_plugin_rule_guest().call_check(&mut store, plan, &settings.into()).await?;
            Ok(store.data_mut().table.delete(verdict)?)
        });
        checked.await
    }
}
