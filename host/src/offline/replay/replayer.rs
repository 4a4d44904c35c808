//! Putting one recorded plan before the rules.

use std::collections::HashMap;
use std::sync::Arc;

use super::candidate::Candidate;
use super::compare::Comparison;
use labgate_model::event::Channels;

use super::answers::{Answers, IfMissing};
use super::recorded::Recorded;
use crate::bench::Bench;
use crate::gate::{Gate, RULE_FAILED};
use crate::offline::Models;
use crate::plugin::{BenchView, PlanView};
use labgate_ledger::{Phase, Record};
use labgate_model::scpi::Table;
use labgate_model::text::excerpt;
use labgate_model::{Profile, StateSource};

/// The host's own verdicts that follow from the record.
const REMADE: [&str; 2] = ["opaque-step", "trip-cleared"];

pub struct Replay<'a> {
    bench: &'a Bench,
    gate: Gate,
    models: Models<'a>,
    /// Of SCPI instruments, by alias and model.
    known: HashMap<(String, String), Arc<(Profile, Table)>>,
}

impl<'a> Replay<'a> {
    /// An error is a mistake in the settings.
    pub async fn new(bench: &'a Bench, candidate: Option<Candidate>) -> anyhow::Result<Self> {
        let mut rules = bench.catalog.rules.clone();
        let mut settings = bench.config.rules_in_use();
        if let Some(Candidate { rule, settings: own }) = candidate {
            settings.insert(rule.about.name.clone(), own);
            rules.insert(rule.about.name.clone(), rule);
        }
        let view: BenchView = bench.instruments.values().map(|instrument| instrument.configured.clone()).collect();
        let gate = Gate::new(&rules, &settings, &view).await.map_err(|problem| bench.config.source.explain(problem))?;
        Ok(Self { bench, gate, models: Models::new(bench), known: HashMap::new() })
    }

    /// Whether the rules judged what the record tells of. A call that was refused before that has no steps.
    pub fn is_plan(record: &Record) -> bool {
        Recorded::is_plan(record) || record.phase() == Some(Phase::Tripped)
    }

    /// An error says why the plan cannot be put before the rules.
    pub async fn judge(&mut self, record: &Record) -> Result<Comparison, String> {
        if record.phase() == Some(Phase::Tripped) {
            return super::trip::judge(self.bench, &self.gate, record.event()).await;
        }
        let plan = Arc::new(Recorded::read(record)?);
        let shape = if plan.is_opcua() { opcua_shape(&plan)? } else { self.scpi_shape(&plan).await? };
        let alias = plan.node_alias.clone();
        let identity = plan.instrument.clone();
        let instrument = Arc::new(Profile { alias, identity, treated_as: plan.treated_as.clone(), ..shape.0.clone() });
        let others = self.bench.instruments.values().filter(|other| other.alias != instrument.alias);
        let bench: BenchView = others.map(|other| other.configured.clone()).chain([instrument.clone()]).collect();
        let view = PlanView {
            instrument,
            steps: plan.steps(&shape.1)?.into(),
            time: plan.plan_time,
            source: StateSource::Instrument,
            observer: Answers::new(plan.clone(), bench.clone(), IfMissing::Fail),
            bench,
        };
        let judgement = self.gate.check(view.clone()).await;
        // The host's other verdicts rest on the ledger as it was then.
        let carried = plan.verdicts.iter().filter(|it| it.rule.is_none() && !REMADE.contains(&&it.rule_id[..]));
        let mut comparison = Comparison::of(&plan, &judgement.and(carried.cloned()));
        if !comparison.not_recorded.is_empty() {
            let observer = Answers::new(plan, view.bench.clone(), IfMissing::Unknown);
            let blind = self.gate.check(PlanView { observer, ..view }).await;
            for need in &mut comparison.not_recorded {
                let said = blind.verdicts().iter().find(|it| it.rule.as_ref() == Some(&need.rule));
                need.if_unknown = said.filter(|it| it.rule_id != RULE_FAILED).cloned();
            }
        }
        Ok(comparison)
    }

    /// From the driver of the alias if that still knows the model, or else from any that does.
    async fn scpi_shape(&mut self, plan: &Recorded) -> Result<Arc<(Profile, Table)>, String> {
        let key = (plan.node_alias.clone(), plan.treated_as.as_ref().unwrap_or(&plan.instrument.model).clone());
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        let configured = self.bench.instruments.get(&key.0);
        let shape = match configured.and_then(|it| Some((it, it.manifest.model_named(&key.1)?))) {
            Some((instrument, model)) => {
                let energy = model.energy;
                let channels = Some(model.channels.clone());
                (
                    Profile { energy, channels, ..Profile::clone(&instrument.configured) },
                    instrument.manifest.table(model),
                )
            }
            None => {
                let found = self.models.find(&key.1).await.map_err(|failure| failure.message)?;
                let found = found.ok_or_else(|| format!("no driver knows the model `{}`", excerpt(&key.1, 60)))?;
                (Profile::clone(found.profile()), found.into_table())
            }
        };
        Ok(self.known.entry(key).or_insert(Arc::new(shape)).clone())
    }
}

fn opcua_shape(plan: &Recorded) -> Result<Arc<(Profile, Table)>, String> {
    let channels =
        plan.channels.as_ref().and_then(Channels::unpack).ok_or("the server's channels were not recorded")?;
    let (alias, identity) = Default::default();
    let driver = plan.driver.clone().unwrap_or_default();
    Ok(Arc::new((
        Profile { alias, driver, identity, treated_as: None, energy: true, channels: Some(channels) },
        Table::default(),
    )))
}
