//! Each channel's time on, and its recorded extremes against the limits of their time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use labgate_ledger::Phase;
use labgate_model::event::Event;
use labgate_model::text::{amount, excerpt, figure, span};
use labgate_model::{Quality, Signal, Value, is_named};
use serde::Serialize;

use super::editions::Editions;
use super::outputs::{Outputs, Place, Stretch, effects};
use crate::evidence::ids;
use crate::evidence::measured::{by_channel, last_part};
use crate::evidence::results::Row;

const MAX_SAMPLES: usize = 2;
const MAX_SIGNALS: usize = 5000;
/// Of one channel, besides those that have a limit.
const MAX_WITHOUT_LIMIT: usize = 4;

#[derive(Default)]
pub struct Extremes {
    ranges: BTreeMap<Signal, Range>,
    /// The first few that a channel's changes name.
    samples: BTreeMap<Place, BTreeSet<String>>,
}

#[derive(Default)]
struct Range {
    min: f64,
    max: f64,
    unit: String,
    is_set: bool,
    /// In their order, without repeats in a row.
    limits: Vec<String>,
    /// The edition that `ends` are of.
    edition: Option<usize>,
    ends: Vec<[Option<f64>; 2]>,
    /// The lowest maximum and the highest minimum that it has had.
    strictest: [Option<f64>; 2],
    was_beyond: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Setting,
    Reading,
    Trip,
}

#[derive(Serialize)]
pub struct Channel {
    name: String,
    samples: String,
    time_on: String,
    /// When it was on at the end: how it stands.
    left_on: Option<String>,
    is_on_still: bool,
    figures: Vec<Figure>,
}

#[derive(Serialize)]
struct Figure {
    quantity: String,
    range: String,
    limits: String,
    /// `beyond`, or `loosened` for what only a looser limit has allowed.
    standing: &'static str,
}

impl Extremes {
    pub fn add_event(&mut self, event: &Event, editions: &Editions) {
        for effect in effects(event).filter(|_| event.phase == Some(Phase::Accepted)) {
            let known =
                self.samples.entry((event.alias.clone().unwrap_or_default(), effect.channel.clone())).or_default();
            let room = MAX_SAMPLES.saturating_sub(known.len());
            known.extend(ids::samples(event).into_iter().take(room).map(|sample| excerpt(sample, 24)));
        }
        let mut add = |signal, value: &Value, unit: &str, source| {
            if let Value::Number(number) = value {
                self.add(signal, *number, unit, source, editions);
            }
        };
        let readings = event.observations.iter().flatten().filter(|it| it.observation.quality == Quality::Good);
        if event.phase == Some(Phase::Tripped) {
            for reading in readings {
                let past = event
                    .history
                    .iter()
                    .filter(|it| reading.signal().names(&it.signal, None))
                    .flat_map(|it| &it.values);
                add(reading.signal(), &reading.observation.value, &reading.observation.unit, Source::Trip);
                past.for_each(|it| add(reading.signal(), &it.value, &reading.observation.unit, Source::Reading));
            }
        } else if event.phase == Some(Phase::Observed) {
            // A live supply may hold a setting from before its limit.
            let live = event
                .result
                .iter()
                .flat_map(by_channel)
                .filter(|(_, state)| state.get("output_on").is_some_and(|it| it == true));
            for (channel, setpoints) in live.filter_map(|(channel, state)| Some((channel, state.get("setpoints")?))) {
                for (key, quantity) in [("voltage_v", "voltage"), ("current_a", "current")] {
                    let signal = Signal::new(event.alias.as_deref().unwrap_or_default(), channel, quantity);
                    add(
                        signal,
                        &setpoints[key].as_f64().map_or(Value::Unknown, Value::Number),
                        unit_of(quantity),
                        Source::Setting,
                    );
                }
            }
        } else if event.phase == Some(Phase::Accepted) {
            let alias = event.alias.as_deref().unwrap_or_default();
            effects(event).for_each(|it| {
                add(Signal::new(alias, &it.channel, &it.quantity), &it.value, &it.unit, Source::Setting)
            });
            // What a channel holds as it is switched on counts as set.
            let goes_on = |channel: &str| {
                effects(event).any(|it| it.quantity == "output" && it.energises() && it.channel == channel)
            };
            let is_setting = |quantity: &str| !quantity.starts_with("measured-") && quantity != "value";
            for held in readings.filter(|it| {
                it.instrument == alias && goes_on(&it.observation.channel) && is_setting(&it.observation.quantity)
            }) {
                add(held.signal(), &held.observation.value, &held.observation.unit, Source::Setting);
            }
        }
    }

    /// What a channel reads while it is off says nothing of its work.
    pub fn add_row(&mut self, Row { instrument, measured, time, .. }: &Row, outputs: &Outputs, editions: &Editions) {
        if let Some(number) =
            measured.value.as_f64().filter(|_| measured.quality == "good" && !measured.channel.is_empty())
            && outputs.may_have_been_on(&(instrument.clone(), measured.channel.clone()), *time)
        {
            self.add(
                Signal::new(instrument, &measured.channel, &measured.quantity),
                number,
                &measured.unit,
                Source::Reading,
                editions,
            );
        }
    }

    fn add(&mut self, signal: Signal, value: f64, unit: &str, source: Source, editions: &Editions) {
        if self.ranges.len() >= MAX_SIGNALS && !self.ranges.contains_key(&signal) {
            return;
        }
        let range = self.ranges.entry(signal.clone()).or_insert_with(|| Range {
            min: value,
            max: value,
            unit: unit.into(),
            ..Range::default()
        });
        range.min = range.min.min(value);
        range.max = range.max.max(value);
        range.is_set |= source == Source::Setting;
        if range.edition.replace(editions.count) != Some(editions.count) {
            range.take_limits(&signal, editions);
        }
        // A measurement is not held to a minimum while it comes up from zero.
        let is_below = |min: f64| value < min && (source != Source::Reading || min < 0.0);
        range.was_beyond |=
            range.ends.iter().any(|[min, max]| min.is_some_and(is_below) || max.is_some_and(|max| value > max));
    }

    /// From `start` to `end`, for the channels that were on, were set or have a limit.
    pub fn channels(
        &self,
        outputs: &Outputs,
        editions: &Editions,
        is_wanted: impl Fn(&Place) -> bool,
        start: Timestamp,
        end: Timestamp,
    ) -> Vec<Channel> {
        let is_within = |it: &&Stretch| it.start <= end && it.end.is_none_or(|off| off > start);
        let switched =
            outputs.stretches.iter().filter(|(place, all)| is_wanted(place) && all.iter().any(|it| is_within(&it)));
        let known = self
            .ranges
            .iter()
            .filter(|(_, range)| range.is_set || range.has_limit())
            .map(|(it, _)| (it.instrument.clone(), it.channel.clone()));
        let places: BTreeSet<Place> = switched.map(|(place, _)| place.clone()).chain(known).collect();
        let channel = |place: &Place| {
            let stretches: Vec<&Stretch> =
                outputs.stretches.get(place).into_iter().flatten().filter(is_within).collect();
            let lasted = |it: &&Stretch| {
                it.end.unwrap_or(end).min(end).duration_since(it.start.max(start)).as_secs_f64().max(0.0)
            };
            let seconds: f64 = stretches.iter().map(lasted).sum();
            let last = stretches.last().filter(|it| it.end.is_none_or(|off| off > end));
            Channel {
                name: excerpt(format!("{} {}", place.0, last_part(&place.1)).trim(), 100),
                samples: Vec::from_iter(self.samples.get(place).into_iter().flatten().cloned()).join(", "),
                time_on: match seconds {
                    _ if stretches.is_empty() => "–".into(),
                    ..10.0 => format!("{seconds:.1} s"),
                    _ => span(std::time::Duration::from_secs_f64(seconds)),
                },
                left_on: last.map(|it| standing(it)),
                is_on_still: last.is_some_and(|it| it.end.is_none()),
                figures: self.figures(place, editions),
            }
        };
        let mut channels: Vec<Channel> = places.iter().map(channel).collect();
        channels.sort_by_key(|it| it.left_on.is_none());
        channels
    }

    fn figures(&self, (alias, channel): &Place, editions: &Editions) -> Vec<Figure> {
        let mut own: Vec<_> =
            self.ranges.iter().filter(|(it, _)| it.instrument == *alias && it.channel == *channel).collect();
        own.retain(|(it, range)| range.has_limit() || !["ovp", "ocp", "uvp"].contains(&&it.quantity[..]));
        own.sort_by_key(|(it, range)| (!range.has_limit(), !range.is_set, it.quantity.ends_with("power")));
        let limited = own.iter().filter(|(_, range)| range.has_limit()).count();
        let mut figures: Vec<Figure> =
            own.iter().take(limited + MAX_WITHOUT_LIMIT).map(|(it, range)| range.figure(it)).collect();
        let bounds = editions
            .bounds
            .iter()
            .flatten()
            .filter(|it| it.signal.instrument == *alias && is_named(channel, &it.signal.channel));
        figures.extend(bounds.filter(|bound| !own.iter().any(|(signal, _)| bound.is_on(signal))).map(|bound| Figure {
            quantity: bound.signal.quantity.clone(),
            range: "no value recorded".into(),
            limits: bound.in_words(unit_of(&bound.signal.quantity)),
            standing: "",
        }));
        figures
    }
}

fn standing(Stretch { start, end, doubt, .. }: &Stretch) -> String {
    let shown = |time: &Timestamp| time.strftime("%F %T").to_string();
    let on = doubt.map_or(format!("has been on since {}", shown(start)), |doubt| {
        format!("may be on since {}: {doubt}", shown(start))
    });
    end.as_ref().map_or(on, |off| format!("was left on, and was off by {}", shown(off)))
}

/// Of the quantities that all classes share.
fn unit_of(quantity: &str) -> &'static str {
    match quantity.trim_start_matches("measured-") {
        "voltage" | "ovp" | "uvp" => "V",
        "current" | "ocp" => "A",
        "power" => "W",
        _ => "",
    }
}

const NO_LIMIT: &str = "none";
const NOT_KNOWN: &str = "not recorded";

impl Range {
    fn has_limit(&self) -> bool {
        self.limits.iter().any(|it| it != NO_LIMIT && it != NOT_KNOWN)
    }

    fn take_limits(&mut self, signal: &Signal, editions: &Editions) {
        let bounds: Vec<_> = editions.bounds.iter().flatten().filter(|it| it.is_on(signal)).collect();
        self.ends = bounds.iter().map(|it| it.numbers(&self.unit)).collect();
        for [min, max] in &self.ends {
            let [lowest, highest] = self.strictest;
            self.strictest =
                [lowest.into_iter().chain(*min).reduce(f64::max), highest.into_iter().chain(*max).reduce(f64::min)];
        }
        self.limits.push(match (&editions.bounds, &bounds[..]) {
            (None, _) => NOT_KNOWN.into(),
            (_, []) => NO_LIMIT.into(),
            _ => bounds.iter().map(|it| it.in_words(&self.unit)).collect::<Vec<_>>().join(" and "),
        });
        self.limits.dedup();
    }

    fn figure(&self, signal: &Signal) -> Figure {
        let [min, max] = self.strictest;
        let needs_looser =
            min.is_some_and(|min| self.is_set && self.min < min) || max.is_some_and(|max| self.max > max);
        let highest = amount(self.max, &self.unit);
        Figure {
            quantity: excerpt(
                &if self.is_set { format!("{} set", signal.quantity) } else { signal.quantity.clone() },
                100,
            ),
            range: if self.min == self.max { highest } else { format!("{} to {highest}", figure(self.min)) },
            limits: excerpt(&self.limits.join(", then "), 200),
            standing: match () {
                () if self.was_beyond => "beyond",
                () if needs_looser => "loosened",
                () => "",
            },
        }
    }
}
