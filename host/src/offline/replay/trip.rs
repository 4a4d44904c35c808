//! Putting the moment of a recorded trip before the rules that watch.

use std::sync::Arc;

use labgate_model::event::{Channels, Event};
use labgate_model::{Decision, Demand, Profile};

use super::compare::{Comparison, Need, VerdictChange};
use crate::bench::Bench;
use crate::gate::Gate;
use crate::offline::GivenSignals;
use crate::plugin::{BenchView, Moment};

/// A record holds the signals of the demand that tripped. Another rule counts only if those are enough for it.
pub async fn judge(bench: &Bench, gate: &Gate, trip: Event) -> Result<Comparison, String> {
    let was = trip.verdicts.iter().flatten().next().cloned().ok_or("its record has no verdict")?;
    let (author, time) = was.rule.clone().zip(trip.plan_time).ok_or("no rule caused it")?;
    let lasted_s = was.detail.get("lasted_s").and_then(|it| it.as_f64()).unwrap_or_default();
    let for_s = was.detail.get("for_s").and_then(|it| it.as_f64()).unwrap_or_default();
    let model = trip.treated_as.as_ref().or(trip.identity.as_ref().map(|it| &it.model));
    let profiles = bench.instruments.values().map(|it| {
        let of_model = || Some(it.manifest.model_named(model?)?.channels.clone());
        let then = trip.channels.as_ref().and_then(Channels::unpack).or_else(of_model);
        let channels = then.filter(|_| Some(&it.alias) == trip.alias.as_ref()).or(it.configured.channels.clone());
        Arc::new(Profile { channels, ..Profile::clone(&it.configured) })
    });
    let view: BenchView = profiles.collect();
    let readings = trip.observations.unwrap_or_default();
    let signals =
        Arc::new(GivenSignals { bench: view.clone(), readings, history: trip.history, missed: Default::default() });
    let moment = Arc::new(Moment { bench: view, time, live: trip.live, signals: signals.clone() });
    let mut comparison = Comparison {
        was: was.decision,
        now: Decision::Allow,
        verdicts: Vec::new(),
        deadlines: Vec::new(),
        not_recorded: Vec::new(),
    };
    let mut by_author = None;
    for rule in gate.watchers() {
        let name = &rule.plugin.about.name;
        let answer = rule.watch(moment.clone()).await;
        let missed = std::mem::take(&mut *crate::lock(&signals.missed));
        let is_recorded = |demand: &&Demand| !demand.signals().any(|signal| missed.contains(&signal));
        let broken: Vec<&Demand> =
            answer.iter().flat_map(|it| &it.demands).filter(is_recorded).filter(|it| it.breach.is_some()).collect();
        let tripping = broken.iter().find(|demand| demand.for_s <= lasted_s.max(for_s));
        let now = tripping.map(|it| rule.verdict_on(it, it.breach.as_deref().unwrap_or_default()));
        let now = now.or_else(|| answer.as_ref().err().map(|failure| (**failure).clone()));
        comparison.now = comparison.now.max(now.as_ref().map_or(Decision::Allow, |it| it.decision));
        if *name != author {
            comparison.verdicts.extend(now.map(|now| VerdictChange { rule: name.clone(), was: None, now: Some(now) }));
        } else if now.is_none() && !broken.is_empty() {
            let reason = format!("the record shows only {lasted_s:.1} s of the breach");
            comparison.not_recorded.push(Need { rule: name.clone(), reason, if_unknown: None });
            comparison.now = comparison.now.max(was.decision);
        } else {
            by_author = now;
        }
    }
    let is_same = by_author.as_ref().is_some_and(|now| (now.decision, &now.rule_id) == (was.decision, &was.rule_id));
    if !is_same && comparison.not_recorded.is_empty() {
        comparison.verdicts.push(VerdictChange { rule: author, was: Some(was), now: by_author });
    }
    Ok(comparison)
}
