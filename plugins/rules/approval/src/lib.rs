//! Some changes are within every limit and still must not happen unattended: a high voltage, a door that opens, a program
//! that uses up a sample. Only the operator knows which, and a person has to be there to say yes.

use labgate_sdk::rule::{
    Bench, Condition, Course, Findings, Judged, Move, Plan, Problem, Rule, Template, Verdict, validate_each,
};
use labgate_sdk::{Value, export_rule};
use schemars::JsonSchema;
use serde::Deserialize;

const RULE_ID: &str = "approval";

/// The rule's settings.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The changes to ask about. With no values given, every change of that quantity.
    effects: Vec<Condition>,
    /// The programs to ask about.
    templates: Vec<Template>,
}

/// The rule.
pub struct Approval;
export_rule!(Approval);

impl Rule for Approval {
    const NAME: &str = "approval";
    const DESCRIPTION: &str = "Asks a person about the changes and programs that the operator lists.";
    type Settings = Settings;

    fn validate(settings: &Settings, bench: &Bench) -> Result<Vec<String>, Vec<Problem>> {
        let mut notes = validate_each("effects", &settings.effects, |watched| match watched.validate(bench)? {
            (Some(place), _) if !place.quantity.settable => {
                Err(Problem::new("/quantity", format!("{place} is measured, so no call sets it")))
            }
            (_, values) if values.is_everything() => {
                Ok(format!("A person must approve a change of {}.", watched.subject()))
            }
            (_, values) => Ok(format!("A person must approve before {} is {values}.", watched.subject())),
        })?;
        notes.extend(validate_each("templates", &settings.templates, |template| {
            template.validate(bench)?;
            Ok(format!("A person must approve running \"{}\" on {}.", template.name, template.instrument))
        })?);
        Ok(notes)
    }

    fn check(plan: &Plan, Settings { effects, templates }: &Settings) -> Verdict {
        if effects.is_empty() && templates.is_empty() {
            return Verdict::allow();
        }
        let course = Course::of(plan);
        Findings::of(plan, RULE_ID, |findings| {
            for change in course.moves().filter(|change| !change.effect.switches_off()) {
                effects.iter().try_for_each(|watched| check_effect(&change, watched, findings))?;
                check_program(&change, templates, findings);
            }
            if effects.iter().any(|watched| watched.instrument == course.alias) && course.has_unasked_opaque_step() {
                findings.ask("a step may make a change that the operator wants to be asked about".into());
            }
            Ok(())
        })
    }
}

/// A value that was set by hand counts once it is put to work.
fn check_effect(change: &Move, watched: &Condition, findings: &mut Findings) -> Judged {
    let Some((place, values)) = watched.on(change.after.course)? else { return Ok(()) };
    if change.sets(&place) || (!values.is_everything() && change.puts_to_work(&place)) {
        let value = change.after.at(&place);
        let reason = format!(
            "{place} would be {}, which the operator wants to be asked about",
            value.shown(&place.quantity.unit)
        );
        match values.contains(&value) {
            Some(false) => {}
            None if change.after.course.plan.is_offline() => findings.warn(format!("{place} cannot be known")),
            _ => findings.ask(reason),
        }
    }
    Ok(())
}

fn check_program(change: &Move, templates: &[Template], findings: &mut Findings) {
    let (effect, alias) = (change.effect, &change.after.course.alias);
    let listed: Vec<&str> = templates.iter().filter(|it| it.instrument == *alias).map(|it| &it.name[..]).collect();
    if effect.kind != "start" || listed.is_empty() {
        return;
    }
    let program = effect.value.shown("");
    if effect.value == Value::Unknown || templates.iter().any(|template| template.is_started_by(alias, effect)) {
        findings
            .ask(format!("the operator wants to be asked before the program {program} starts on {}", effect.channel));
    } else {
        // No rule can check a template's name, so this is where a misspelt one shows.
        findings.warn(format!("the program {program} needs no approval, unlike \"{}\"", listed.join("\", \"")));
    }
}
