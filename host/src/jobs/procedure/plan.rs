//! A procedure whose names, formulas and limits have been checked, as far as that needs no instrument.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use labgate_model::text::{excerpt, figure, hint};
use labgate_model::{Failure, Object};
use serde_json::Value;

use super::document::{Document, NamedSignal};
use super::names::{self, head};
use super::step::{Part, Step};
use crate::jobs::conductor::HostSteps;
use crate::jobs::formula::{Derived, ELAPSED, Formula, check_name};
use crate::jobs::rows::{Plot, TIME, UTC, WARNINGS};
use crate::pipeline::Call;

pub const PASS: &str = "pass";
pub const EVENT: &str = "event";

const MAX_DAYS: f64 = 31.0;
pub const MAX_ROWS: usize = 10_000_000;
const MAX_STEPS_RUN: usize = 1_000_000;
const MAX_STEPS_REHEARSED: usize = 20_000;
/// Each repeat after the second starts from the same settings as that one.
const REPEATS_REHEARSED: usize = 2;

/// A parameter's value, and its unit if it has one.
pub type Parameters = BTreeMap<String, (Value, String)>;

pub struct Plan {
    pub name: Option<String>,
    pub parameters: Parameters,
    pub signals: Vec<NamedSignal>,
    pub derived: Vec<(Derived, Formula)>,
    pub abort_if: Vec<Formula>,
    pub every: Duration,
    /// Those of the setup, of a pass and of the teardown, in that order.
    pub steps: Vec<Step>,
    /// One with no key, if there is no `for_each`.
    pub rows: Vec<Object>,
    pub repeat: usize,
    pub plot: Plot,
    /// All waits and timeouts together.
    pub longest_s: f64,
}

/// One run through a part.
#[derive(Clone, Copy)]
pub struct Stretch<'a> {
    pub part: Part,
    /// From 1, for a pass.
    pub pass: usize,
    pub row: Option<&'a Object>,
}

impl Plan {
    pub fn new(
        call: &Call,
        host: &HostSteps,
        document: Document,
        parameters: Parameters,
    ) -> Result<Arc<Self>, Failure> {
        let Document {
            name, signals, derived, every_s, abort_if, setup, steps, teardown, for_each, repeat, plot, ..
        } = document;
        if steps.is_empty() {
            return Err(Failure::new("give `steps`, or the name of a `saved` procedure"));
        }
        let parts = [(Part::Setup, setup), (Part::Pass, steps), (Part::Teardown, teardown)];
        let written = parts.into_iter().flat_map(|(part, steps)| (1..).zip(steps).map(move |it| (part, it)));
        let parse = |derived: Derived| {
            let formula = Formula::parse(&derived.formula).map_err(|it| it.about(&place_of(&derived)))?;
            Ok::<_, Failure>((derived, formula))
        };
        let mut plan = Self {
            name: name.map(|name| excerpt(&name, 100)),
            signals,
            derived: derived.into_iter().map(parse).collect::<Result<_, _>>()?,
            abort_if: abort_if
                .iter()
                .map(|it| Formula::condition(it))
                .collect::<Result<_, _>>()
                .map_err(|it| it.about("`abort_if`"))?,
            every: Duration::from_secs_f64(every_s.unwrap_or(1.0)),
            steps: written
                .map(|(part, (number, step))| Step::new(call, host, part, number, step))
                .collect::<Result<_, _>>()?,
            rows: if for_each.is_empty() { vec![Object::new()] } else { for_each },
            repeat: repeat.unwrap_or(1),
            plot: plot.unwrap_or_default(),
            parameters,
            longest_s: 0.0,
        };
        plan.check_rows()?;
        plan.check_declarations()?;
        plan.check_uses()?;
        plan.longest_s = plan.check_size()?;
        Ok(plan.into())
    }

    pub fn passes(&self) -> usize {
        self.rows.len() * self.repeat
    }

    pub fn part(&self, part: Part) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.part == part)
    }

    pub fn steps_run(&self) -> usize {
        self.steps.len() + self.part(Part::Pass).count() * (self.passes() - 1)
    }

    /// The setup and the passes of so many repeats.
    pub fn course(&self, repeats: usize) -> impl Iterator<Item = Stretch<'_>> {
        let rows = self.rows.iter().cycle().take(self.rows.len() * repeats);
        let passes = (1..).zip(rows).map(|(pass, row)| Stretch { part: Part::Pass, pass, row: Some(row) });
        [Stretch::outside(Part::Setup)].into_iter().chain(passes)
    }

    /// All that can differ, with the teardown.
    pub fn rehearsed(&self) -> impl Iterator<Item = Stretch<'_>> {
        self.course(self.repeat.min(REPEATS_REHEARSED)).chain([Stretch::outside(Part::Teardown)])
    }

    /// What `$name` stands for, but for results.
    pub fn names(&self, stretch: Stretch) -> Object {
        let parameters = self.parameters.iter().map(|(name, (value, _))| (name.clone(), value.clone()));
        parameters.chain(stretch.row.cloned().unwrap_or_default()).collect()
    }

    /// Such as `step 2 of pass 3 (amps = 0.5)`.
    pub fn place(&self, step: &Step, Stretch { pass, row, .. }: Stretch) -> String {
        let Some(row) = row.filter(|row| self.passes() > 1 || !row.is_empty()) else { return step.label.clone() };
        let values: Vec<String> = row.iter().map(|(key, value)| format!("{key} = {}", names::shown(value))).collect();
        format!("{} of pass {pass} ({})", step.label, excerpt(&values.join(", "), 80)).replace(" ()", "")
    }

    pub fn conditions(&self) -> impl Iterator<Item = (String, &Formula)> {
        let of_steps = self.steps.iter().flat_map(|step| step.formulas().map(|it| (step.label.clone(), it)));
        self.abort_if.iter().map(|it| ("`abort_if`".into(), it)).chain(of_steps)
    }

    /// The names in formulas and in the plot that lead into this result.
    pub fn uses_of(&self, result: &str) -> BTreeSet<&str> {
        let formulas = self.derived.iter().map(|it| &it.1).chain(self.conditions().map(|it| it.1));
        let plotted = self.plot.x.iter().chain(&self.plot.y).map(String::as_str);
        formulas.flat_map(Formula::names).chain(plotted).filter(|name| head(name) == result).collect()
    }

    /// The same for the arguments of steps.
    pub fn passed_on_from(&self, result: &str) -> BTreeSet<&str> {
        let arguments = self.steps.iter().flat_map(|step| step.written.arguments.values());
        arguments.flat_map(names::used_in).filter(|name| head(name) == result).collect()
    }

    /// The names that a formula depends on, also through derived values, each up to its first dot.
    pub fn sources<'a>(&'a self, formula: &'a Formula) -> BTreeSet<&'a str> {
        let mut sources: BTreeSet<&str> = BTreeSet::new();
        let derived = self.derived.iter().rev().map(|(derived, formula)| (Some(&derived.name), formula));
        for (name, formula) in [(None, formula)].into_iter().chain(derived) {
            if name.is_none_or(|name| sources.contains(&name[..])) {
                sources.extend(formula.names().into_iter().map(head).chain(formula.has_tally().then_some(ELAPSED)));
            }
        }
        sources
    }

    fn check_rows(&mut self) -> Result<(), Failure> {
        let parameters = self.names(Stretch::outside(Part::Setup));
        let keys: Vec<String> = self.rows[0].keys().cloned().collect();
        for (number, row) in (1..).zip(&mut self.rows) {
            let place = format!("entry {number} of `for_each`");
            *row = names::fill_all(row, &parameters).map_err(|failure| failure.about(&place))?;
            let is_empty = |key: &&String| row.get(*key).is_none_or(|value| value.is_null() || value == "");
            if let Some(stray) = row.keys().find(|key| !keys.contains(key)) {
                let hint = hint(stray, &keys);
                return Err(Failure::new(format!(
                    "{place} has `{}`, and the first has not; {hint}",
                    excerpt(stray, 60)
                )));
            } else if let Some(key) = keys.iter().find(is_empty) {
                return Err(Failure::new(format!("{place} has no value for `{}`", excerpt(key, 60))));
            }
        }
        Ok(())
    }

    /// Several steps may give their results one name, which is then the latest.
    fn check_declarations(&self) -> Result<(), Failure> {
        let results: BTreeSet<&String> = self.steps.iter().filter_map(|step| step.written.name.as_ref()).collect();
        let mut taken = BTreeSet::from([TIME, UTC, PASS, EVENT, WARNINGS]);
        let signals = self.signals.iter().map(|signal| &signal.name);
        let derived = self.derived.iter().map(|(derived, _)| &derived.name);
        for name in self.parameters.keys().chain(self.rows[0].keys()).chain(signals).chain(derived).chain(results) {
            check_name(name)?;
            if !taken.insert(name) {
                return Err(Failure::new(format!("the name `{name}` is taken already; choose another")));
            }
        }
        Ok(())
    }

    fn check_uses(&self) -> Result<(), Failure> {
        let given: Vec<&str> = self.parameters.keys().chain(self.rows[0].keys()).map(String::as_str).collect();
        let results: Vec<&str> = self.steps.iter().filter_map(|step| step.written.name.as_deref()).collect();
        let mut known: Vec<&str> = self.signals.iter().map(|signal| &signal.name[..]).chain([ELAPSED]).collect();
        known.extend(&given);
        for (derived, formula) in &self.derived {
            self.check_formula(formula, &known, &results).map_err(|failure| failure.about(&place_of(derived)))?;
            known.push(&derived.name);
        }
        self.abort_if
            .iter()
            .try_for_each(|it| self.check_formula(it, &known, &results))
            .map_err(|it| it.about("`abort_if`"))?;
        let mut earlier: Vec<&str> = Vec::new();
        for step in &self.steps {
            let in_scope = if step.part == Part::Pass { &given[..] } else { &given[..self.parameters.len()] };
            step.check_names(in_scope, &earlier).map_err(|failure| failure.about(&step.label))?;
            earlier.extend(step.written.name.as_deref());
            for formula in step.formulas() {
                self.check_formula(formula, &known, &results).map_err(|failure| failure.about(&step.label))?;
                let sources = self.sources(formula);
                let is_missing = |name: &&&str| {
                    (results.contains(name) && !earlier.contains(name))
                        || (given.contains(name) && !in_scope.contains(name))
                };
                if let Some(name) = sources.iter().find(is_missing) {
                    return Err(Failure::new(format!("{}: `{name}` has no value there", step.label)));
                }
            }
            let is_live = |name: &&str| {
                *name == ELAPSED || self.signals.iter().any(|it| it.name == *name) || step.reads_again(name)
            };
            if let Some(until) = step.until.as_ref().filter(|until| !self.sources(until).iter().any(is_live)) {
                let why = format!(
                    "nothing in `{}` changes while it waits; use a signal, or name this step's reading",
                    until.text
                );
                return Err(Failure::new(why).about(&step.label));
            }
        }
        Ok(())
    }

    fn check_formula(&self, formula: &Formula, known: &[&str], results: &[&str]) -> Result<(), Failure> {
        for name in formula.names() {
            let mut values =
                self.rows.iter().filter_map(|row| row.get(name)).chain(self.parameters.get(name).map(|it| &it.0));
            if values.any(|value| operand(value).is_nan()) {
                return Err(Failure::new(format!("`{name}` is in a formula, so each of its values must be a number")));
            } else if !known.contains(&name) && !results.contains(&head(name)) {
                let hint = hint(name, known.iter().chain(results));
                return Err(Failure::new(format!("there is no `{}`, or not yet; {hint}", excerpt(name, 60))));
            }
        }
        Ok(())
    }

    /// Gives the longest duration.
    fn check_size(&self) -> Result<f64, Failure> {
        let past = |what: String, limit: String, fix: &str| {
            Err(Failure::new(format!("it {what}, and the limit is {limit}; {fix}")))
        };
        let rehearsed = self.part(Part::Pass).filter(|it| it.is_change()).count() * self.rows.len();
        if self.steps_run() > MAX_STEPS_RUN {
            return past(format!("runs {} steps", self.steps_run()), MAX_STEPS_RUN.to_string(), "split it up");
        } else if rehearsed > MAX_STEPS_REHEARSED {
            return past(
                format!("has {rehearsed} changes in one repeat"),
                MAX_STEPS_REHEARSED.to_string(),
                "split it up",
            );
        }
        let mut longest = 0.0;
        for stretch in self.course(1).chain([Stretch::outside(Part::Teardown)]) {
            let names = self.names(stretch);
            let times = if stretch.part == Part::Pass { self.repeat as f64 } else { 1.0 };
            for step in self.part(stretch.part) {
                longest += times * step.longest_s(&names).map_err(|it| it.about(&self.place(step, stretch)))?;
            }
        }
        let rows = if self.signals.is_empty() { 0.0 } else { longest / self.every.as_secs_f64() };
        if longest > MAX_DAYS * 86400.0 {
            past(
                format!("may take {} days", figure(longest / 86400.0)),
                format!("{MAX_DAYS} days"),
                "shorten its waits and timeouts",
            )
        } else if rows > MAX_ROWS as f64 {
            past(
                format!("may log {rows:.0} rows"),
                MAX_ROWS.to_string(),
                "raise `every_s`, or shorten its waits and timeouts",
            )
        } else {
            Ok(longest)
        }
    }
}

impl Stretch<'_> {
    pub fn outside(part: Part) -> Self {
        Self { part, pass: 0, row: None }
    }
}

fn place_of(derived: &Derived) -> String {
    format!("the derived value `{}`", excerpt(&derived.name, 60))
}

/// A value from `for_each` or a parameter, for a formula. Clients put numbers in quotes.
pub fn operand(value: &Value) -> f64 {
    let quoted = value.as_str().and_then(|text| text.trim().parse().ok()).filter(|it: &f64| it.is_finite());
    value.as_f64().or(value.as_bool().map(f64::from)).or(quoted).unwrap_or(f64::NAN)
}
