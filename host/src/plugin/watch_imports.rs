//! The `watches` interface: what a rule may ask of a moment, and the demands that it makes.

use labgate_model::text::excerpt;
use labgate_model::{Demand, DemandKey, LiveChannel, Observation, PastValue, Quality, Signal, Value};
use wasmtime::component::Resource;
use wasmtime::{Result, ensure, format_err};

use super::bindings::{rules, types, watches};
use super::convert::MAX_TEXT_CHARS;
use super::handles::{BenchView, DemandHandle, MomentHandle};
use super::sandbox::Sandbox;

const MAX_DEMANDS: usize = 1024;
/// Of one demand. It keeps the record of a trip within the ledger's limit.
const MAX_SIGNALS: usize = 16;
const MAX_FOR_S: f64 = 86_400.0;

#[derive(PartialEq)]
enum Reliance {
    Needed,
    Tried,
}

impl watches::Host for Sandbox {}

impl watches::HostMoment for Sandbox {
    fn bench(&mut self, moment: Resource<MomentHandle>) -> Result<Resource<BenchView>> {
        let bench = self.table.get(&moment)?.bench.clone();
        Ok(self.table.push(bench)?)
    }

    fn time(&mut self, moment: Resource<MomentHandle>) -> Result<f64> {
        self.declared.watched.depends_on_time = true;
        Ok(self.table.get(&moment)?.time.as_duration().as_secs_f64())
    }

    fn live(&mut self, moment: Resource<MomentHandle>) -> Result<Vec<watches::LiveChannel>> {
        let live = self.table.get(&moment)?.live.iter().cloned();
        Ok(live.map(|LiveChannel { instrument, channel, .. }| watches::LiveChannel { instrument, channel }).collect())
    }

    fn quantity(
        &mut self,
        moment: Resource<MomentHandle>,
        alias: String,
        channel: String,
        quantity: String,
    ) -> Result<Option<types::Quantity>> {
        let profile = self.table.get(&moment)?.bench.iter().find(|profile| profile.alias == alias);
        Ok(profile.and_then(|it| it.quantity(&channel, &quantity).ok()).map(|(_, found)| found.clone().into()))
    }

    fn demand(
        &mut self,
        moment: Resource<MomentHandle>,
        alias: String,
        channel: String,
        rule_id: String,
        seconds: f64,
    ) -> Result<Option<Resource<DemandHandle>>> {
        ensure!(
            (0.0..=MAX_FOR_S).contains(&seconds),
            "it let a breach last {seconds} seconds, which is not 0 to a day"
        );
        let moment = self.table.get(&moment)?.clone();
        let profile = moment.bench.iter().find(|profile| profile.alias == alias);
        let profile = profile
            .ok_or_else(|| format_err!("it made a demand on `{}`, which is no instrument", excerpt(&alias, 64)))?;
        let guards = LiveChannel::among(&moment.live, profile, &channel);
        if guards.is_empty() {
            self.declared.watched.unknown.extend(profile.channels.is_none().then_some(alias));
            return Ok(None);
        }
        self.keep(channel.len() + rule_id.len())?;
        let demands = &mut self.declared.watched.demands;
        ensure!(demands.len() < MAX_DEMANDS, "it made more than {MAX_DEMANDS} demands");
        let rule_id = excerpt(&rule_id, 100);
        let is_alike =
            |it: &&Demand| (&it.key.instrument, &it.key.channel, &it.key.rule_id) == (&alias, &channel, &rule_id);
        let position = demands.iter().filter(is_alike).count();
        let key = DemandKey { instrument: alias, channel, rule_id, position };
        let index = demands.len();
        demands.push(Demand {
            key,
            for_s: seconds,
            guards,
            needed: Vec::new(),
            tried: Vec::new(),
            window_s: 0.0,
            breach: None,
        });
        Ok(Some(self.table.push(DemandHandle { moment, index })?))
    }

    fn drop(&mut self, moment: Resource<MomentHandle>) -> Result<()> {
        self.release(moment)
    }
}

impl Sandbox {
    fn demand_of(&mut self, demand: &Resource<DemandHandle>) -> Result<(MomentHandle, &mut Demand)> {
        let DemandHandle { moment, index } = self.table.get(demand)?;
        Ok((moment.clone(), &mut self.declared.watched.demands[*index]))
    }

    fn read(&mut self, demand: &Resource<DemandHandle>, signal: &Signal, reliance: Reliance) -> Result<Observation> {
        let (moment, demand) = self.demand_of(demand)?;
        let is_known = moment.bench.iter().any(|profile| profile.alias == signal.instrument);
        ensure!(is_known, "it observed `{}`, which is no instrument", excerpt(&signal.instrument, 64));
        ensure!(signal.channel.len() + signal.quantity.len() <= 1000, "it observed a signal whose name is too long");
        let list = if reliance == Reliance::Needed { &mut demand.needed } else { &mut demand.tried };
        if !list.contains(signal) {
            list.push(signal.clone());
        }
        ensure!(demand.needed.len() + demand.tried.len() <= MAX_SIGNALS, "a demand has over {MAX_SIGNALS} signals");
        let unknown = || Observation::assumed(&signal.channel, &signal.quantity, Value::Unknown, "");
        let latest = moment.signals.latest(signal).unwrap_or_else(unknown);
        if reliance == Reliance::Needed && (latest.quality != Quality::Good || latest.value == Value::Unknown) {
            demand.breach.get_or_insert_with(|| format!("{signal} has no reading of good quality"));
        }
        Ok(latest)
    }
}

impl watches::HostDemand for Sandbox {
    fn age(&mut self, demand: Resource<DemandHandle>) -> Result<f64> {
        self.declared.watched.depends_on_time = true;
        let ages = self.demand_of(&demand)?.1.guards.iter().map(|it| it.age_s - it.lag_s);
        Ok(ages.fold(f64::INFINITY, f64::min).max(0.0))
    }

    fn observe(
        &mut self,
        demand: Resource<DemandHandle>,
        alias: String,
        channel: String,
        quantity: String,
    ) -> Result<types::Observation> {
        self.read(&demand, &Signal { instrument: alias, channel, quantity }, Reliance::Needed).map(Into::into)
    }

    fn try_observe(
        &mut self,
        demand: Resource<DemandHandle>,
        alias: String,
        channel: String,
        quantity: String,
    ) -> Result<types::Observation> {
        self.read(&demand, &Signal { instrument: alias, channel, quantity }, Reliance::Tried).map(Into::into)
    }

    fn recent(
        &mut self,
        demand: Resource<DemandHandle>,
        alias: String,
        channel: String,
        quantity: String,
        seconds: f64,
    ) -> Result<Vec<rules::PastValue>> {
        ensure!(seconds >= 0.0, "it asked for the readings of {seconds} seconds");
        let signal = Signal { instrument: alias, channel, quantity };
        self.read(&demand, &signal, Reliance::Needed)?;
        self.declared.watched.depends_on_time = true;
        let (moment, demand) = self.demand_of(&demand)?;
        let seconds = seconds.min(demand.guards.iter().map(|it| it.age_s).fold(0.0, f64::max));
        demand.window_s = demand.window_s.max(seconds);
        let past = moment.signals.recent(&signal, moment.time.as_duration().as_secs_f64() - seconds);
        let convert = |PastValue { time, value, certain }| rules::PastValue { time, value: value.into(), certain };
        Ok(past.into_iter().map(convert).collect())
    }

    fn breach(&mut self, demand: Resource<DemandHandle>, reason: String) -> Result<()> {
        self.keep(reason.len())?;
        self.demand_of(&demand)?.1.breach = Some(excerpt(&reason, MAX_TEXT_CHARS));
        Ok(())
    }

    fn drop(&mut self, demand: Resource<DemandHandle>) -> Result<()> {
        self.release(demand)
    }
}
