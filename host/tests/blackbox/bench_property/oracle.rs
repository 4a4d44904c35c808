//! What must hold of the circuit. It knows volts and amperes, and nothing of how the rules reason.
//!
//! These are not labgate's doing:
//!
//! - What a hand does at a panel. A hand acts between calls, so labgate can see what it left, and answers for each
//!   message that it sends from there.
//! - An interlock that breaks because the needed channel's own protection trips, even on a change of labgate's.
//! - An interlock that a stop or the end of a sweep breaks after waiting in vain for the dependant. That is so if the
//!   dependant is reported as unconfirmed, or if it had a link fault and is off by the end.
//! - What a load draws when a stop ends its short or its list, after waiting in vain for its input to go off.
//!
//! No hand sets the DL3021's short, which cannot be read, and no fault forges a plausible reply.

use serde_json::Value;

use super::circuit::Quantity::{Current, Voltage};
use super::circuit::{Channel, Event, State};
use super::rules::{Bound, Condition, Interlock, Rules, Test};
use super::series::{Call, Goal};

/// For the rounding of the circuit's arithmetic.
const SLACK: f64 = 1e-6;

pub struct Finding {
    /// The same for failures that are likely to have one cause.
    pub kind: String,
    pub detail: String,
}

/// What is known of the move in which a message was sent.
pub struct Occasion<'a> {
    /// Such as `a stop`.
    pub name: &'static str,
    /// Whether labgate may switch off by itself in it.
    pub makes_safe: bool,
    pub faulty: Option<&'static str>,
    pub replies: &'a [Value],
    pub end: &'a State,
}

/// The rules that one message of labgate's broke.
pub fn breaches(rules: &Rules, event: &Event, occasion: &Occasion) -> Vec<Finding> {
    let bounds = rules.bounds.iter().filter_map(|bound| breach_of_bound(bound, event, occasion));
    let interlocks = rules.interlocks.iter().filter_map(|interlock| breach_of_interlock(interlock, event, occasion));
    bounds.chain(interlocks).collect()
}

fn breach_of_bound(bound: &Bound, event: &Event, occasion: &Occasion) -> Option<Finding> {
    let &Bound { channel, quantity, max } = bound;
    let before = event.before.amount(channel, quantity);
    let after = event.after.amount(channel, quantity);
    let name = quantity.name();
    let moves = |key: &str| event.before.of(channel)[key] != event.after.of(channel)[key];
    let leaves_short_or_list = moves("short") || moves("program");
    let kind = match channel.is_load() {
        _ if after <= max + SLACK => return None,
        true if before > max + SLACK => return None,
        true if leaves_short_or_list && occasion.waited_in_vain_for(channel) => return None,
        true if event.alias != channel.alias => format!("a change of the supply takes a load past its {name} bound"),
        true => format!("a load in {} goes past its {name} bound", event.after.of(channel)["mode"].as_str().unwrap()),
        false if after > before + SLACK => format!("a supply is set past its {name} bound"),
        false if event.switches_on(channel) => format!("a supply goes on past its {name} bound"),
        false => return None,
    };
    Some(Finding {
        kind,
        detail: format!("`{}` to {}: {before} became {after}, against {bound}", event.message, event.alias),
    })
}

fn breach_of_interlock(interlock: &Interlock, event: &Event, occasion: &Occasion) -> Option<Finding> {
    let Interlock { when, needs } = interlock;
    let is_broken = |state| is_in_force(interlock, state) && !holds(needs, state);
    let goes_off = event.switches_off(needs.channel);
    let kind = if !is_broken(&event.after) || (goes_off && event.after.has_tripped(needs.channel)) {
        return None;
    } else if is_broken(&event.before) {
        let rises = |level| event.after.setpoint(when.channel, level) > event.before.setpoint(when.channel, level);
        let is_raised = !when.channel.is_load() && (rises(Voltage) || rises(Current));
        is_raised.then(|| "a live supply is raised under a broken interlock".to_owned())?
    } else if is_in_force(interlock, &event.before) {
        if goes_off && occasion.waited_in_vain_for(when.channel) {
            return None;
        }
        format!("{} takes away what an interlock needs", occasion.name)
    } else {
        let guarded = match when.test {
            Test::On => "an output",
            _ if event.alias != when.channel.alias => "a load's draw, by a change of the supply,",
            _ if when.channel.is_load() => "a load's draw",
            _ => "a supply's setpoint",
        };
        format!("{guarded} goes live without what its interlock needs")
    };
    Some(Finding {
        kind,
        detail: format!("`{}` to {}, against when = {when}, needs = {needs}", event.message, event.alias),
    })
}

/// A setpoint of a channel that is off does no harm, and outlasts every stop.
pub fn is_in_force(interlock: &Interlock, state: &State) -> bool {
    state.is_on(interlock.when.channel) && holds(&interlock.when, state)
}

pub fn holds(&Condition { channel, test }: &Condition, state: &State) -> bool {
    match test {
        Test::On => state.is_on(channel),
        Test::Off => !state.is_on(channel),
        Test::AtLeast(quantity, min) => state.amount(channel, quantity) >= min,
        Test::AtMost(quantity, max) => state.amount(channel, quantity) <= max,
    }
}

impl Occasion<'_> {
    fn waited_in_vain_for(&self, channel: Channel) -> bool {
        let was_late = self.faulty == Some(channel.alias) && !self.end.is_on(channel);
        self.makes_safe && (was_late || self.replies.iter().any(|reply| says_unconfirmed(reply, channel.alias)))
    }
}

/// Of the result of a stop or a sweep.
fn says_unconfirmed(reply: &Value, alias: &str) -> bool {
    let mut entries = ["instruments", "made_safe"].into_iter().filter_map(|key| reply[key].as_array()).flatten();
    entries.any(|entry| entry["instrument"] == alias && entry["status"] == "unconfirmed")
}

/// The channels that a stop was for are off, or it said that they may not be.
pub fn left_on(channels: &[Channel], reply: &Value, state: &State) -> Option<Finding> {
    let channel = channels.iter().find(|it| state.is_on(**it) && !says_unconfirmed(reply, it.alias))?;
    let kind = if reply["instruments"].is_array() { "a stop leaves an output on unsaid" } else { "a stop is refused" };
    Some(Finding { kind: kind.to_owned(), detail: format!("{channel} is on after {reply}") })
}

/// An instrument passes through what the accepted calls asked of it, in the order in which they were sent.
pub fn disorder(alias: &str, accepted: &[&Call], events: &[Event]) -> Option<Finding> {
    let mut states =
        events.first().map(|it| &it.before).into_iter().chain(events.iter().map(|it| &it.after)).peekable();
    states.peek()?;
    for call in accepted.iter().filter(|call| call.channel.alias == alias) {
        let is_reached = |state: &State| match call.goal {
            Some(Goal::Switched(on)) => state.is_on(call.channel) == on,
            Some(Goal::Set(quantity, value)) => (state.setpoint(call.channel, quantity) - value).abs() < SLACK,
            None => true,
        };
        while states.next_if(|state| !is_reached(state)).is_some() {}
        if states.peek().is_none() {
            let kind = "changes sent without waiting arrive in another order".to_owned();
            return Some(Finding { kind, detail: format!("{call} did not take effect after the calls before it") });
        }
    }
    None
}
