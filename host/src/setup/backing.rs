//! For `labgate doctor`: what would still guard each watched bound if the computer died, and how fast it can be read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use labgate_model::{Demand, Failure, Observation, Signal, Value};
use tokio::time::Instant;

use super::checkup::{Check, Health};
use crate::bench::Bench;
use crate::gate::Rule;
use crate::instruments::{Instrument, Keyring, Priority, Session};
use crate::supervisor::demands_if_live;

const ROUNDS: u32 = 3;
/// A measurement, and the protections that act on it.
const PROTECTIONS: [(&str, &str); 3] =
    [("measured-voltage", "ovp"), ("measured-voltage", "uvp"), ("measured-current", "ocp")];

pub async fn check_watches(bench: &Bench, keyring: &Arc<Keyring>) -> Vec<Check> {
    let mut demands = Vec::new();
    let mut checks = Vec::new();
    for rule in bench.gate.watchers().collect::<Vec<_>>() {
        match demands_if_live(bench, rule, Vec::new()).await {
            Some(own) => demands.extend(own.into_iter().map(|demand| (rule, demand))),
            None => checks.push(Check::of(
                "watch",
                Err(format!(
                    "the rule `{}` fails when it is asked to watch, so whatever goes live would trip",
                    rule.plugin.about.name
                )),
            )),
        }
    }
    let mut by_instrument: BTreeMap<String, Vec<Signal>> = BTreeMap::new();
    for signal in demands.iter().flat_map(|(_, demand)| demand.signals()).filter(|it| !it.channel.is_empty()) {
        let signals = by_instrument.entry(signal.instrument.clone()).or_default();
        signals.extend((!signals.contains(&signal)).then_some(signal));
    }
    for (rule, demand) in &demands {
        checks.push(of_demand(bench, keyring, rule, demand).await);
    }
    for (alias, signals) in &by_instrument {
        if let Some(instrument) = bench.instruments.get(alias) {
            checks.push(of_speed(bench, instrument, time_round(instrument, keyring, signals).await, signals.len()));
        }
    }
    checks
}

async fn of_demand(bench: &Bench, keyring: &Arc<Keyring>, rule: &Rule, demand: &Demand) -> Check {
    let mut backers = Vec::new();
    let mut gaps = Vec::new();
    for signal in &demand.needed {
        let protections = PROTECTIONS.iter().filter(|(measured, _)| signal.quantity.eq_ignore_ascii_case(measured));
        for name in protections.map(|(_, name)| *name).collect::<Vec<_>>() {
            let shown = name.to_uppercase();
            match threshold(bench, keyring, demand, signal, name).await {
                Ok(Some(Some(level))) => {
                    let said = format!("{shown} at {} {}", level.value, level.unit);
                    // The rule says where its bound is: a reading just past the threshold must break it, and one at it not.
                    let mut is_broken = Vec::new();
                    for factor in [1.0, if name == "uvp" { 0.0 } else { 1e6 }] {
                        let value = if let Value::Number(number) = level.value {
                            Value::Number(number * factor)
                        } else {
                            Value::Unknown
                        };
                        let supposed = vec![(signal.clone(), Observation { value, ..level.clone() })];
                        let then = demands_if_live(bench, rule, supposed).await.unwrap_or_default();
                        is_broken.push(then.iter().any(|it| it.key == demand.key && it.breach.is_some()));
                    }
                    match is_broken[..] {
                        [false, true] => backers.push(said),
                        [true, _] => gaps.push(format!("{said} is beyond the bound")),
                        _ => {}
                    }
                }
                Ok(Some(None)) => gaps.push(format!("{shown} is not armed")),
                Ok(None) => {}
                Err(_) => gaps.push(format!("{shown} cannot be read")),
            }
        }
    }
    let guarded = || demand.guards.iter().filter_map(|guard| bench.instruments.get(&guard.instrument));
    let watchdogs: Option<Vec<f64>> = guarded().map(|it| Some(it.model()?.watchdog.as_ref()?.timeout_s)).collect();
    backers.extend(
        watchdogs.and_then(|all| all.into_iter().reduce(f64::max)).map(|time| format!("a watchdog of {time} s")),
    );
    let signals: Vec<String> = demand.needed.iter().map(Signal::to_string).collect();
    let subject = format!("{}, for `{}`", signals.join(" and "), rule.plugin.about.name);
    let gaps =
        if gaps.is_empty() { "it has no OVP, OCP, UVP or watchdog for that".into() } else { gaps.join(", and ") };
    let (status, detail) = match backers.is_empty() {
        true => (Health::Note, format!("{subject}: nothing backs it if the computer dies, as {gaps}")),
        false => (Health::Ok, format!("{subject}: backed by {}", backers.join(" and "))),
    };
    Check { subject: "watch".into(), status, detail }
}

/// None unless a channel that the demand guards has this protection. Then its level, if it is armed.
async fn threshold(
    bench: &Bench,
    keyring: &Arc<Keyring>,
    demand: &Demand,
    signal: &Signal,
    name: &str,
) -> Result<Option<Option<Observation>>, Failure> {
    let Some(instrument) = bench.instruments.get(&signal.instrument) else { return Ok(None) };
    let switch = format!("{name}-armed");
    let profile = instrument.profile();
    let channel = profile.channel(&signal.channel)?;
    if !channel.has(&switch)
        || !demand.guards.iter().all(|it| it.instrument == instrument.alias && it.channel == channel.name)
    {
        return Ok(None);
    }
    let session = connect(instrument, keyring).await?;
    let is_armed = session.observe(&channel.name, &switch).await?.trusted() == Value::Boolean(true);
    Ok(Some(if is_armed { Some(session.observe(&channel.name, name).await?) } else { None }))
}

async fn connect(instrument: &Arc<Instrument>, keyring: &Arc<Keyring>) -> Result<Arc<Session>, Failure> {
    let session = Session::take(instrument, keyring, Priority::Read, &Default::default()).await?;
    session.reconnect().await.map(|()| session.clone())
}

async fn time_round(
    instrument: &Arc<Instrument>,
    keyring: &Arc<Keyring>,
    signals: &[Signal],
) -> Result<Duration, Failure> {
    let session = connect(instrument, keyring).await?;
    instrument.wait_until_settled().await;
    let began = Instant::now();
    for _ in 0..ROUNDS {
        for Signal { channel, quantity, .. } in signals {
            session.observe(channel, quantity).await?;
        }
        session.vouch().await?;
    }
    Ok(began.elapsed() / ROUNDS)
}

fn of_speed(bench: &Bench, instrument: &Instrument, round: Result<Duration, Failure>, signals: usize) -> Check {
    let subject = format!("{} signals", instrument.alias);
    let timing = bench.config.timing;
    let round = match round {
        Ok(round) => round,
        Err(failure) => {
            return Check::of(&subject, Err(format!("they cannot be read, so what they guard would trip: {failure}")));
        }
    };
    let mut detail =
        format!("{signals} can be read in {round:.1?}, and are read every {:.0?}", timing.every.max(round));
    if !instrument.settling().is_zero() {
        detail += &format!("; its measurements lag by up to {:?}", instrument.settling());
    }
    let too_slow =
        || format!("{detail}. That is too slow for a `stale` of {:?}; raise it under [supervision]", timing.stale);
    Check::of(&subject, if round * 2 > timing.stale { Err(too_slow()) } else { Ok(detail.clone()) })
}
