//! An instrument's own protection is what still guards the board when all else has failed, so an agent may not undo it.

use labgate_sdk::Value;
use labgate_sdk::rule::{Findings, Move, Place};

use crate::Limit;

/// A protection is a threshold such as `ovp` with a switch `ovp-armed`. One that a plan has armed itself is its own.
pub fn check(change: &Move, bounds: &[Limit], findings: &mut Findings) {
    let (effect, course) = (change.effect, change.after.course);
    let name = effect.quantity.trim_end_matches("-armed");
    let switch = format!("{name}-armed");
    let has_switch = course.channels.iter().any(|channel| channel.name == effect.channel && channel.has(&switch));
    if effect.kind != "set" || !has_switch || (effect.quantity == switch && effect.value == Value::Boolean(true)) {
        return;
    }
    let armed = course.start().value(&effect.channel, &switch);
    if armed == Value::Boolean(false) || (armed == Value::Unknown && course.plan.is_offline()) {
        return;
    }
    let subject = format!("the {} on {}", name.to_uppercase(), effect.channel);
    let threshold = Place::find(&course.channels, &effect.channel, name).ok().filter(|_| effect.quantity == name);
    let Some(threshold) = threshold else {
        return findings.ask(format!("{subject} is armed, and this would disarm it"));
    };
    let (from, to) = (course.start().at(&threshold), &effect.value);
    let unit = &threshold.quantity.unit;
    let reason = format!("{subject} is armed at {}, and this would widen it to {}", from.shown(unit), to.shown(unit));
    let (Some(from), Some(to)) = (from.number(), to.number()) else { return findings.doubt(reason) };
    let widens = if name == "uvp" { to < from } else { to.abs() > from.abs() };
    // A bound on the other side, or on the step alone, says nothing of how wide it may be.
    let is_bounded = |bound: &Limit| {
        let far_beyond = if to > from { f64::MAX } else { f64::MIN };
        (&bound.place.channel, &bound.place.quantity.name) == (&threshold.channel, &threshold.quantity.name)
            && bound.allowed.contains(&far_beyond.into()) == Some(false)
    };
    // To a load, a cut-off at 0 V is none.
    if widens && (to == 0.0 || !bounds.iter().any(is_bounded)) {
        findings.ask(reason);
    }
}
