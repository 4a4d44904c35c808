//! Holding what is on already against a rule that is new or has new settings. Each such channel is put before the rules
//! as if it were being switched on now, so a time budget gives it a deadline, and a limit that it is past gets a warning.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use labgate_model::event::{Event, Phase};
use labgate_model::opcua::Operation;
use labgate_model::{
    Action, Deadline, Decision, Effect, Failure, Observation, PastValue, Profile, Signal, StateSource, Step, TimeOn,
    Value, Verdict,
};
use tokio::time::timeout;

use super::context::Context;
use crate::bench::Bench;
use crate::gate::RULE_FAILED;
use crate::instruments::{Instrument, Priority, Session};
use crate::plugin::{Observer, PlanView};

/// For another instrument, which a plan may hold while it waits for this one.
const PATIENCE: Duration = Duration::from_secs(2);

pub async fn review(context: Context) {
    let bench = context.bench();
    let known = &bench.pool.known;
    let configured =
        bench.gate.rules().iter().filter(|rule| rule.settings != "{}" || rule.plugin.origin.file.is_some());
    let rules: BTreeMap<String, String> =
        configured.map(|rule| (rule.plugin.about.name.clone(), rule.fingerprint())).collect();
    let old = known.reviewed();
    if bench.fault.is_some() || rules == old {
        return;
    }
    let changed: Vec<&str> =
        rules.iter().filter(|(name, hash)| old.get(*name) != Some(hash)).map(|(name, _)| &name[..]).collect();
    let may_be_on = |it: &&Arc<Instrument>| {
        let said = context.lab.records.remember(|past| past.history(&it.endpoint).is_some_and(|it| it.may_be_on()));
        !changed.is_empty() && said.unwrap_or_default()
    };
    let each: Vec<_> =
        bench.instruments.values().filter(may_be_on).map(|it| of_instrument(&context, &bench, it, &changed)).collect();
    if futures::future::join_all(each).await.iter().all(Result::is_ok) {
        known.keep_reviewed(&rules);
    }
}

async fn of_instrument(
    context: &Context,
    bench: &Arc<Bench>,
    instrument: &Arc<Instrument>,
    rules: &[&str],
) -> Result<(), Failure> {
    let own = Session::take(instrument, &context.keyring, Priority::Plan, &Default::default()).await?;
    own.reconnect().await?;
    let observer = Arc::new(Reader { context: context.clone(), bench: bench.clone(), own: own.clone() });
    let profile = instrument.profile();
    for channel in
        profile.channels.iter().flatten().filter(|it| it.has("output")).map(|it| &it.name).collect::<Vec<_>>()
    {
        if own.observe(channel, "output").await?.value != Value::Boolean(true) {
            continue;
        }
        let action = match own.connection().await?.link.table().parse("*WAI").ok().and_then(|mut all| all.pop()) {
            Some(command) if instrument.manifest.protocol.capabilities().takes_text => Action::Scpi(command),
            _ => Action::Opcua(Operation { node: String::new(), path: Vec::new(), method: None, values: Vec::new() }),
        };
        let steps = [Step { action, effects: vec![Effect::switch(channel, "output", Value::Boolean(true))] }].into();
        let time = jiff::Timestamp::now();
        let view = bench.view(instrument);
        let plan = PlanView {
            instrument: profile.clone(),
            bench: view,
            steps,
            time,
            source: StateSource::Instrument,
            observer: observer.clone(),
        };
        let judgement = bench.gate.check(plan).await;
        own.vouch().await?;
        let objects = |it: &&Verdict| {
            it.decision == Decision::Deny
                && it.rule_id != RULE_FAILED
                && it.rule.as_deref().is_some_and(|rule| rules.contains(&rule))
        };
        let verdicts: Vec<Verdict> = judgement.verdicts().iter().filter(objects).cloned().collect();
        // The time that comes with a refusal is for a person to grant.
        let deadline = |it: &Deadline| {
            let is_spent = verdicts.iter().any(|verdict| verdict.rule.as_ref() == Some(&it.rule));
            Deadline { due: if is_spent { time } else { it.due }, ..it.clone() }
        };
        let deadlines: Vec<Deadline> =
            judgement.deadlines().iter().filter(|it| rules.contains(&&it.rule[..])).map(deadline).collect();
        for Verdict { reason, .. } in &verdicts {
            tracing::warn!(
                "{channel} of {} is on, and the rules would no longer let it go on: {reason}",
                instrument.alias
            );
        }
        if !(verdicts.is_empty() && deadlines.is_empty()) {
            let writer = context.writer();
            let event = Event {
                channel: Some(channel.clone()),
                verdicts: Some(verdicts),
                deadlines,
                ..instrument.named_in(writer.event("review"))
            };
            writer.record(Phase::Observed, event).await.map_err(Failure::new)?;
            context.lab.deadline_set.notify_one();
        }
    }
    Ok(())
}

struct Reader {
    context: Context,
    bench: Arc<Bench>,
    own: Arc<Session>,
}

impl Reader {
    fn instrument(&self, alias: &str) -> Result<&Arc<Instrument>, Failure> {
        self.bench.instruments.get(alias).ok_or_else(|| Failure::new("no such instrument is configured"))
    }
}

#[async_trait::async_trait]
impl Observer for Reader {
    async fn observe(&self, Signal { instrument, channel, quantity }: &Signal) -> Result<Observation, Failure> {
        if *instrument == self.own.instrument.alias {
            return self.own.observe(channel, quantity).await;
        }
        let taking =
            Session::take(self.instrument(instrument)?, &self.context.keyring, Priority::Plan, &self.own.interrupt);
        let session = timeout(PATIENCE, taking).await.map_err(|_| Failure::new("another call is using it"))??;
        session.reconnect().await?;
        session.observe(channel, quantity).await
    }

    async fn history(&self, signal: &Signal, from: f64) -> Result<Vec<PastValue>, Failure> {
        self.context.lab.records.history(self.instrument(&signal.instrument)?.place(signal)?, from)
    }

    async fn time_on(&self, output: &Signal, from: f64, now: f64) -> Result<TimeOn, Failure> {
        self.context.lab.records.time_on(self.instrument(&output.instrument)?.place(output)?, from, now)
    }

    async fn reach(&self, _: &str, _: &str) -> Result<Option<Arc<Profile>>, Failure> {
        Ok(None)
    }
}
