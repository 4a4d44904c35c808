//! When each output was on, as far as records show. What they leave open counts as on.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use labgate_ledger::Phase;
use labgate_model::event::{Event, SafeStatus};
use labgate_model::{Effect, EffectKind, Endpoint, Object, Observation, Quality, StepStatus, Value, is_within};

use crate::evidence::ids;
use crate::evidence::line::{holds, texts_after};
use crate::evidence::measured::{by_channel, unit_channel};

/// An alias and a channel, which is `""` for the whole instrument.
pub type Place = (String, String);

pub struct Stretch {
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    /// Why it may not have been on.
    pub doubt: Option<&'static str>,
    /// It ends once each is off. They are several if the alias was given to another instrument meanwhile.
    devices: Vec<Device>,
}

/// What an alias stood for. An edit can give an instrument another alias or address, or its alias to another instrument.
#[derive(Clone, Default, PartialEq)]
struct Device {
    endpoint: Option<Endpoint>,
    serial: Option<String>,
}

impl Device {
    fn of(event: &Event) -> Self {
        let identity = event.identity.as_ref().filter(|it| !it.serial.is_empty());
        // A simulator's holds its port, which is another at each start of the demo.
        let serial = identity.map(|it| if it.is_simulated() { "SIM".into() } else { it.serial.clone() });
        Self { endpoint: event.endpoint.clone(), serial }
    }

    /// Some makes give all their units one serial number, so that alone tells nothing.
    fn is(&self, other: &Self, has_its_alias: bool) -> bool {
        match self.endpoint.as_ref().zip(other.endpoint.as_ref()) {
            Some((ours, theirs)) => {
                ours == theirs || (has_its_alias && self.serial.is_some() && self.serial == other.serial)
            }
            None => has_its_alias,
        }
    }
}

#[derive(Default)]
pub struct Outputs {
    pub stretches: BTreeMap<Place, Vec<Stretch>>,
    /// The `accepted` records that switch something and have no outcome yet, by hash.
    planned: HashMap<String, Event>,
    /// The hash of the last start of a program, by alias.
    starts: HashMap<String, String>,
    /// The latest, by alias.
    devices: HashMap<String, Device>,
    /// Until then, a stretch that ends is of no interest.
    pub is_counting: bool,
}

impl Outputs {
    /// It may say yes in error. An output that was only seen on by other work is passed over.
    pub fn may_change_by(&self, line: &[u8]) -> bool {
        let shows_off = [
            "put_on\":false",
            "\"quantity\":\"output\"",
            "\"Stopped\"",
            "\"Aborted\"",
            "\"went_off\"",
            "\"made_safe\"",
        ];
        texts_after(line, "\"kind\":\"").any(|kind| kind != "set")
            || (!self.planned.is_empty()
                && texts_after(line, "\"accepted_sha256\":\"").any(|it| self.planned.contains_key(it)))
            || (self.has_on(|_| true) && shows_off.iter().any(|text| holds(line, text)))
    }

    pub fn has_on(&self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.stretches.iter().any(|((alias, _), all)| is_meant(alias) && all.last().is_some_and(|it| it.end.is_none()))
    }

    /// False only if it is known to have been off.
    pub fn may_have_been_on(&self, place: &Place, time: Timestamp) -> bool {
        self.stretches.get(place).is_none_or(|all| {
            all[..all.partition_point(|it| it.start <= time)]
                .last()
                .is_some_and(|it| it.end.is_none_or(|end| time <= end))
        })
    }

    pub fn follow(&mut self, event: &Event) {
        let (Some(phase), Some(time)) = (event.phase, event.time) else { return };
        let alias = event.alias.as_deref().unwrap_or_default();
        self.note_device(event);
        // A trip is recorded after its safe state, and a job is checked against how things would be.
        if phase != Phase::Tripped && !matches!(&event.operation[..], "sweep" | "procedure") {
            event.observations.iter().flatten().for_each(|it| self.read(&it.instrument, &it.observation, time));
        }
        match (phase, &event.result) {
            (Phase::Accepted, _) if effects(event).any(|it| !it.is_set() || it.quantity == "output") => {
                self.planned.insert(event.sha256.clone(), event.clone());
            }
            (Phase::Completed | Phase::Failed | Phase::Unknown, _) => {
                let plan = event.accepted_sha256.as_ref().and_then(|hash| self.planned.remove(hash));
                plan.iter().for_each(|plan| self.send(plan, Some(event)));
            }
            (Phase::MadeSafe, _) if event.status == Some(SafeStatus::Confirmed) => {
                let outer = event.channel.as_deref().unwrap_or_default();
                self.end(alias, |channel| is_within(channel, outer), time);
            }
            (Phase::Observed, Some(result)) => self.read_result(event, result, time),
            (Phase::Ended, Some(result)) => {
                let list = |key: &str| result.get(key).and_then(|it| it.as_array()).into_iter().flatten();
                for (alias, channel) in
                    list("went_off").filter_map(|it| it["instrument"].as_str().zip(it["channel"].as_str()))
                {
                    self.off(alias, channel, time);
                }
            }
            _ => {}
        }
        event.unreadable.iter().for_each(|channel| self.off(alias, channel, time));
        event.read_back.iter().flatten().for_each(|it| self.read(alias, it, time));
    }

    /// Takes in the changes whose outcome has not come.
    pub fn finish(&mut self) {
        std::mem::take(&mut self.planned).values().for_each(|plan| self.send(plan, None));
    }

    fn note_device(&mut self, event: &Event) {
        if let Some(alias) = event.alias.as_ref().filter(|_| event.endpoint.is_some()) {
            self.devices.insert(alias.clone(), Device::of(event));
        }
    }

    fn send(&mut self, plan: &Event, outcome: Option<&Event>) {
        self.note_device(plan);
        let alias = plan.alias.as_deref().unwrap_or_default();
        self.starts.extend(plan.template_name.as_ref().map(|_| (alias.to_owned(), plan.sha256.clone())));
        let began = plan.time.unwrap_or_default();
        let is_asked = plan.verdicts.iter().flatten().any(|it| it.rule_id == "opaque-step");
        for (index, step) in plan.steps().iter().enumerate() {
            let sent = outcome.and_then(|it| it.steps().get(index));
            let doubt = match sent.and_then(|it| it.status) {
                Some(StepStatus::Done) => None,
                Some(StepStatus::NotSent) => continue,
                Some(StepStatus::Rejected) if step.opcua.is_some() => continue,
                _ => Some("it is not known whether a switch-on took effect"),
            };
            for Effect { kind, channel, quantity, value, .. } in step.effects.iter().flatten() {
                match (kind, value) {
                    (EffectKind::Start, _) => {
                        self.on(alias, channel, began, Some("no record shows the end of its program"))
                    }
                    (EffectKind::Opaque | EffectKind::Other(_), _) if is_asked => {
                        self.on(alias, channel, began, Some("it was sent a step whose effect is not known"));
                    }
                    _ if quantity != "output" => {}
                    (_, Value::Boolean(false)) if outcome.is_none_or(|it| it.phase != Some(Phase::Completed)) => {
                        let open = self.open(alias, channel);
                        open.into_iter().for_each(|it| it.doubt = Some("a switch-off was not confirmed"));
                    }
                    (_, Value::Boolean(false)) => {
                        self.off(alias, channel, sent.and_then(|it| it.time).unwrap_or(began))
                    }
                    _ => self.on(alias, channel, began, doubt),
                }
            }
        }
    }

    fn read(&mut self, alias: &str, read: &Observation, time: Timestamp) {
        if let (Value::Boolean(is_on), Quality::Good, "output") = (&read.value, read.quality, &read.quantity[..]) {
            self.seen(alias, &read.channel, *is_on, time);
        }
    }

    fn read_result(&mut self, event: &Event, result: &Object, time: Timestamp) {
        let alias = event.alias.as_deref().unwrap_or_default();
        for (channel, state) in by_channel(result) {
            let is_on = state.get("output_on").or(state.get("input_on")).and_then(|it| it.as_bool());
            is_on.into_iter().for_each(|is_on| self.seen(alias, channel, is_on, time));
        }
        let is_of_function = ["function", "function_index"].iter().any(|key| !event.params[key].is_null());
        let state = result.get("unit_state").or(result.get("state")).filter(|_| !is_of_function);
        if let Some(unit) = unit_channel(event).filter(|_| state.is_some_and(|it| it == "Stopped" || it == "Aborted")) {
            // It may have ended long before anyone looked. The server's clock tells only how long it ran.
            let [started, stopped] =
                ["started", "stopped"].map(|key| result.get(key)?.as_str()?.parse::<Timestamp>().ok());
            let ran = started
                .zip(stopped)
                .filter(|_| self.is_of_last_start(event))
                .map(|(started, stopped)| stopped.duration_since(started));
            let ended = self.open(alias, &unit).zip(ran).and_then(|(it, ran)| it.start.checked_add(ran).ok());
            self.off(alias, &unit, ended.map_or(time, |ended| ended.min(time)));
        }
    }

    fn open(&mut self, alias: &str, channel: &str) -> Option<&mut Stretch> {
        self.stretches.get_mut(&(alias.into(), channel.into()))?.last_mut().filter(|it| it.end.is_none())
    }

    fn seen(&mut self, alias: &str, channel: &str, is_on: bool, time: Timestamp) {
        if is_on { self.on(alias, channel, time, None) } else { self.off(alias, channel, time) }
    }

    fn is_of_last_start(&self, event: &Event) -> bool {
        let last = event.alias.as_ref().and_then(|alias| self.starts.get(alias));
        last.is_some_and(|last| ids::causes(event).any(|cause| cause == last))
    }

    fn on(&mut self, alias: &str, channel: &str, start: Timestamp, doubt: Option<&'static str>) {
        let all = self.stretches.entry((alias.into(), channel.into())).or_default();
        let device = self.devices.get(alias).cloned().unwrap_or_default();
        match all.last_mut().filter(|last| last.end.is_none()) {
            Some(open) => {
                open.doubt = open.doubt.and(doubt);
                open.devices.retain(|known| *known != device);
                open.devices.push(device);
            }
            None => all.push(Stretch { start, end: None, doubt, devices: vec![device] }),
        }
    }

    fn off(&mut self, alias: &str, channel: &str, time: Timestamp) {
        self.stretches.entry((alias.into(), channel.into())).or_default();
        self.end(alias, |other| other == channel, time);
    }

    /// Under whichever alias the instrument was switched on.
    fn end(&mut self, alias: &str, is_meant: impl Fn(&str) -> bool, time: Timestamp) {
        let device = self.devices.get(alias).cloned().unwrap_or_default();
        for ((then, _), all) in self.stretches.iter_mut().filter(|((_, channel), _)| is_meant(channel)) {
            let Some(open) = all.last_mut().filter(|last| last.end.is_none()) else { continue };
            open.devices.retain(|it| !it.is(&device, then == alias));
            match (open.devices.is_empty(), self.is_counting) {
                (true, true) => open.end = Some(time),
                (true, false) => all.clear(),
                (false, _) if then == alias => {
                    open.doubt = Some("its alias has since been given to another instrument")
                }
                (false, _) => {}
            }
        }
    }
}

pub fn effects(event: &Event) -> impl Iterator<Item = &Effect> {
    event.steps().iter().flat_map(|step| step.effects.iter().flatten())
}
