//! A plan as plain data: a bench, and the steps for one of its instruments.

use super::instrument::NOW;
use super::{Bench, Instrument};
use crate::rule::{PastValue, TimeOn};
use crate::{Effect, Observation, OpcuaOperation, ScpiCommand, Value};

/// The changes that one tool call wants to make. Nothing has been sent yet.
#[derive(Clone)]
pub struct Plan {
    bench: Bench,
    alias: String,
    steps: Vec<Step>,
    is_offline: bool,
}

/// One SCPI command, OPC UA write or OPC UA method call.
#[derive(Clone)]
pub struct Step {
    header: String,
    effects: Vec<Effect>,
}

/// For tests only.
impl Plan {
    /// With no steps yet, for an instrument that is alone on the bench.
    pub fn on(instrument: Instrument) -> Self {
        Self { alias: instrument.alias(), bench: Bench::of([instrument]), steps: Vec::new(), is_offline: false }
    }

    /// With one more instrument on the bench.
    pub fn beside(mut self, instrument: Instrument) -> Self {
        self.bench.add(instrument);
        self
    }

    /// As for a script that is only being checked.
    pub fn offline(self) -> Self {
        Self { is_offline: true, ..self }
    }

    /// Adds a step that sets a quantity. Where that raises a live channel, the host also shows a switch-on, so follow
    /// it with [`Self::switch_on`].
    pub fn set(self, channel: &str, quantity: &str, value: impl Into<Value>) -> Self {
        let place = self.instrument().place(channel, quantity);
        self.then(Effect::set(&place.channel, &place.quantity.name, value, &place.quantity.unit))
    }

    /// Adds a step that switches a channel's output on.
    pub fn switch_on(self, channel: &str) -> Self {
        self.switch(channel, true)
    }

    /// Adds a step that switches it off.
    pub fn switch_off(self, channel: &str) -> Self {
        self.switch(channel, false)
    }

    fn switch(self, channel: &str, on: bool) -> Self {
        let place = self.instrument().place(channel, "output");
        self.then(Effect::switch(&place.channel, "output", on))
    }

    /// Adds a step with any one effect.
    pub fn then(self, effect: Effect) -> Self {
        self.command("", [effect])
    }

    /// Adds a step that matches just the pattern `header`, spelt as the rule spells it.
    pub fn command(mut self, header: &str, effects: impl Into<Vec<Effect>>) -> Self {
        self.steps.push(Step { header: header.into(), effects: effects.into() });
        self
    }
}

/// As in `wit/rule.wit`.
impl Plan {
    /// The one that the steps are for.
    pub fn instrument(&self) -> Instrument {
        self.bench.named(&self.alias).clone()
    }

    /// Every instrument that the operator has configured.
    pub fn bench(&self) -> Bench {
        self.bench.clone()
    }

    /// In order.
    pub fn steps(&self) -> Vec<Step> {
        self.steps.clone()
    }

    /// The effects of all steps, in order.
    pub fn effects(&self) -> Vec<Effect> {
        self.steps.iter().flat_map(Step::effects).collect()
    }

    /// When the plan was made, in seconds since 1970.
    pub fn time(&self) -> f64 {
        NOW
    }

    /// True when there is no instrument to ask.
    pub fn is_offline(&self) -> bool {
        self.is_offline
    }

    /// What a quantity holds before the plan, on the plan's instrument or any other.
    pub fn observe(&self, alias: &str, channel: &str, quantity: &str) -> Observation {
        self.bench.named(alias).observe(channel, quantity)
    }

    /// Another instrument, if it is there and has a channel of this role.
    pub fn reach(&self, alias: &str, role: &str) -> Option<Instrument> {
        self.bench.reach(alias, role)
    }

    /// What was done to a quantity in the last `seconds`, oldest first, behind what it was at their start.
    pub fn history(&self, alias: &str, channel: &str, quantity: &str, seconds: f64) -> Vec<PastValue> {
        self.bench.named(alias).history(channel, quantity, seconds)
    }

    /// The sum of the history of an output. In a test, its parts do not count.
    pub fn time_on(&self, alias: &str, channel: &str, seconds: f64) -> TimeOn {
        let past = self.history(alias, channel, "output", f64::INFINITY);
        let ends = past.iter().skip(1).map(|next| next.time).chain([NOW]);
        let mut sum = TimeOn { seconds: 0.0, first: None, since: None };
        for (PastValue { time, value, .. }, end) in past.iter().zip(ends) {
            sum.since = (*value != false.into()).then(|| sum.since.unwrap_or(*time));
            if sum.since.is_some() && end > NOW - seconds {
                sum.seconds += end - time.max(NOW - seconds);
                sum.first = sum.first.or(sum.since);
            }
        }
        sum
    }
}

/// As in `wit/types.wit`. Only the host parses commands, so a rule that reads them needs cases in `cases.toml`.
impl Step {
    /// For SCPI, exactly what is sent. In a test, the header.
    pub fn text(&self) -> String {
        self.header.clone()
    }

    /// What it does.
    pub fn effects(&self) -> Vec<Effect> {
        self.effects.clone()
    }

    /// Whether this is a SCPI command with a header such as `[SOURce:]CONDuctance[:LEVel]`.
    pub fn header_matches(&self, pattern: &str) -> bool {
        self.header == pattern
    }

    /// None for OPC UA, for a command that the table does not declare, and in a test.
    pub fn scpi(&self) -> Option<ScpiCommand> {
        None
    }

    /// None for SCPI, and in a test.
    pub fn opcua(&self) -> Option<OpcuaOperation> {
        None
    }
}
