//! Some things are safe only while something else is so: a heater needs its door closed, and a load needs its supply on.
//! The harm is the same whether the heater starts behind an open door or the door opens on a running heater.

use labgate_sdk::rule::{
    Bench, Condition, Course, Findings, Judged, Move, Place, Plan, Problem, Rule, State, Verdict, validate_each,
};
use labgate_sdk::{Effect, Value, export_rule, is_within};
use schemars::JsonSchema;
use serde::Deserialize;

const RULE_ID: &str = "interlock";

/// The rule's settings.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// What needs what.
    interlocks: Vec<Entry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Entry {
    /// The effect that is guarded.
    when: Condition,
    /// What must be so for as long as that lasts.
    needs: Condition,
}

/// The rule.
pub struct Interlock;
export_rule!(Interlock);

impl Rule for Interlock {
    const NAME: &str = "interlock";
    const DESCRIPTION: &str = "Allows an effect only while a condition holds, on the same instrument or another.";
    type Settings = Settings;

    fn validate(settings: &Settings, bench: &Bench) -> Result<Vec<String>, Vec<Problem>> {
        validate_each("interlocks", &settings.interlocks, |Entry { when, needs }| {
            let guarded = validate(when, bench, true).map_err(|problem| problem.under("/when"))?;
            let needed = validate(needs, bench, false).map_err(|problem| problem.under("/needs"))?;
            Ok(format!("The {} may be {guarded} only while {} is {needed}.", when.subject(), needs.subject()))
        })
    }

    fn check(plan: &Plan, settings: &Settings) -> Verdict {
        let alias = plan.instrument().alias();
        let is_involved = |entry: &&Entry| entry.when.instrument == alias || entry.needs.instrument == alias;
        let entries: Vec<&Entry> = settings.interlocks.iter().filter(is_involved).collect();
        if entries.is_empty() {
            return Verdict::allow();
        }
        let course = Course::of(plan);
        Findings::of(plan, RULE_ID, |findings| {
            for change in course.moves() {
                for entry in &entries {
                    entry.check_beginning(&change, findings)?;
                    entry.check_breaking(&change, findings)?;
                }
            }
            if course.has_unasked_opaque_step() {
                findings.ask(format!("{alias} is part of an interlock, and a step cannot be shown to keep it"));
            }
            Ok(())
        })
    }
}

/// Gives the values that count, in words.
fn validate(condition: &Condition, bench: &Bench, is_guarded: bool) -> Result<String, Problem> {
    match condition.validate(bench)? {
        (_, values) if values.is_everything() => Err(Problem::new("", "give `is`, `is_not`, `min` or `max`")),
        (Some(place), _) if place.is_product => {
            Err(Problem::new("/quantity", "a supply holds no `power` setting; name its voltage or current"))
        }
        (Some(place), _) if is_guarded && !place.quantity.settable => {
            Err(Problem::new("/quantity", format!("{place} is measured, so no call could be refused for setting it")))
        }
        (_, values) => Ok(values.to_string()),
    }
}

impl Entry {
    /// The guarded effect may begin only if the condition surely holds.
    fn check_beginning(&self, change: &Move, findings: &mut Findings) -> Judged {
        let Some((place, guarded)) = self.when.on(change.after.course)? else { return Ok(()) };
        let begins = match change.sets(&place) {
            true => guarded.contains(&change.after.at(&place)) != Some(false),
            false => is_left_to_a_program(change.effect, &place),
        };
        if !begins || change.effect.switches_off() {
            return Ok(());
        }
        let (met, now, needed) = look_at(&self.needs, change.before)?;
        let subject = self.needs.subject();
        let reason =
            format!("{} may be {guarded} only while {subject} is {needed}, and that is {now}", self.when.subject());
        match met {
            Some(true) => Ok(()),
            Some(false) => findings.deny(&reason, &format!("first see to it that {subject} is {needed}")),
            None => findings.cannot_know(reason),
        }
    }

    /// The condition may be broken only if the guarded effect is surely over.
    fn check_breaking(&self, change: &Move, findings: &mut Findings) -> Judged {
        let Some((place, needed)) = self.needs.on(change.after.course)? else { return Ok(()) };
        let is_program = is_left_to_a_program(change.effect, &place);
        let value = match leads_to(change.effect, &place, change.after) {
            Some(value) if needed.contains(&value) != Some(true) => value,
            None if is_program => Value::Unknown,
            _ => return Ok(()),
        };
        let before = change.before.at(&place);
        if needed.contains(&before) == Some(false)
            && (change.effect.switches_off() || needed.is_no_worse(&before, &value))
        {
            return Ok(());
        }
        let (active, now, guarded) = look_at(&self.when, change.after)?;
        let subject = self.when.subject();
        let reason =
            format!("{} must stay {needed} while {subject} is {guarded}, and that is {now}", self.needs.subject());
        match active {
            Some(false) => {}
            Some(true) if is_program => findings.ask(format!("the program may break an interlock: {reason}")),
            Some(true) if value != Value::Unknown || change.effect.switches_off() => {
                let fix = match &guarded[..] {
                    "on" => format!("first switch off {subject}"),
                    _ => format!("first see to it that {subject} is no longer {guarded}"),
                };
                findings.deny(&reason, &format!("{fix}; in an emergency, use emergency_stop"))?;
            }
            _ => findings.cannot_know(format!("{reason}; the outcome cannot be known"))?,
        }
        Ok(())
    }
}

/// Whether the condition holds, then its value and the values that count, in words.
fn look_at(condition: &Condition, state: State) -> Result<(Option<bool>, String, String), Problem> {
    let (value, unit, values) = match condition.on(state.course)? {
        Some((place, values)) => {
            // A measurement was taken before the plan, and earlier steps may be moving it.
            let heading = state.past.iter().rev().find_map(|effect| leads_to(effect, &place, state));
            let astray = heading.filter(|value| !place.quantity.settable && values.contains(value) != Some(true));
            (astray.unwrap_or_else(|| state.at(&place)), place.quantity.unit, values)
        }
        None => {
            let seen = state.course.plan.observe(&condition.instrument, &condition.channel, &condition.quantity);
            let unit = seen.unit.clone();
            let value = seen.trusted();
            let values = condition.written().in_unit((value != Value::Unknown).then_some(unit.as_str()))?;
            (value, unit, values)
        }
    };
    Ok((values.contains(&value), value.shown(&unit), values.to_string()))
}

/// What an effect makes of a quantity. A measurement follows its setpoint while the output is on, and else goes its own way.
fn leads_to(effect: &Effect, place: &Place, state: State) -> Option<Value> {
    let name = place.quantity.name.as_str();
    if place.quantity.settable {
        return effect.gives(&place.channel, name);
    }
    let setpoint = name.strip_prefix("measured-").or((name == "value").then_some("target"))?;
    let has_setpoint = state.course.channels.iter().any(|it| it.name == place.channel && it.has(setpoint));
    if effect.channel == place.channel && effect.switches_on("output") && has_setpoint {
        return Some(state.value(&place.channel, setpoint));
    }
    let is_let_go = effect.channel == place.channel && effect.switches_off();
    effect.gives(&place.channel, setpoint).or(is_let_go.then_some(Value::Unknown))
}

/// A program can drive any function of its unit.
fn is_left_to_a_program(effect: &Effect, place: &Place) -> bool {
    effect.kind == "start"
        && place.quantity.settable
        && place.channel != effect.channel
        && is_within(&place.channel, &effect.channel)
}
