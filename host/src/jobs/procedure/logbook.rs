//! A procedure's values as they stand, and the rows that are made of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labgate_model::text::{figure, hint};
use labgate_model::{Failure, Observation, Quality};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::names::head;
use super::plan::{EVENT, MAX_ROWS, PASS, Plan, Stretch, operand};
use super::sampler::Sample;
use super::step::Part;
use crate::jobs::conductor::Conductor;
use crate::jobs::formula::{Formula, Sheet, check_units};
use crate::jobs::job::Job;
use crate::jobs::rows::{Cell, Chart, Check, Reading, TIME, Table, UTC, WARNINGS, Warning};

pub type Units = BTreeMap<String, String>;

pub struct Logbook {
    plan: Arc<Plan>,
    job: Arc<Job>,
    pub sheet: Sheet,
    units: Units,
    stale: Duration,
    pub start: Instant,
    pass_began: Instant,
    /// When the values were read.
    time: (Instant, Timestamp),
    /// The pass and the keys of its row.
    inputs: Vec<Cell>,
    signals: Vec<Cell>,
    /// Those of this pass.
    results: Reading,
    /// What has yet to go into a row.
    pending: Reading,
    /// The signals that `abort_if` needs, by their place, each with since when it has had no good value.
    guards: BTreeMap<usize, Option<Instant>>,
    unread_since: Option<Instant>,
    /// Why the signals can no longer be had.
    pub lost: Option<Failure>,
    /// When the readings will show the change with which this pass has begun.
    pub opens: Option<Instant>,
}

impl Logbook {
    /// Makes the checks that need to know the units, and a first reading.
    pub fn new(
        plan: Arc<Plan>,
        conductor: &Conductor,
        first: &[Observation],
        mut units: Units,
        results: &Reading,
    ) -> Result<Self, Failure> {
        units.extend(
            plan.parameters
                .iter()
                .filter(|it| !it.1.1.is_empty())
                .map(|(name, (_, unit))| (name.clone(), unit.clone())),
        );
        units.extend(plan.signals.iter().zip(first).map(|(signal, read)| (signal.name.clone(), read.unit.clone())));
        let used =
            plan.steps.iter().filter_map(|step| step.written.name.as_deref()).flat_map(|name| plan.uses_of(name));
        units.extend(used.filter_map(|name| Some((name.to_owned(), results.find(name).ok()?.unit.clone()))));
        let derived: Vec<_> = plan.derived.iter().map(|(derived, formula)| (derived, formula)).collect();
        check_units(&derived, plan.conditions(), &mut units)?;
        let mut texts =
            plan.signals.iter().zip(first).filter(|(_, read)| matches!(read.value, labgate_model::Value::Text(_)));
        if let Some((signal, _)) = texts.find(|(signal, _)| !plan.uses_of(&signal.name).is_empty()) {
            return Err(Failure::new(format!(
                "the signal `{}` is text, which can be logged but not worked with",
                signal.name
            )));
        }
        let stale = conductor.call.bench().config.timing.stale;
        let derived: Vec<_> =
            plan.derived.iter().map(|(derived, formula)| (derived.name.clone(), formula.clone())).collect();
        let guarded: BTreeSet<&str> = plan.abort_if.iter().flat_map(|it| plan.sources(it)).collect();
        let guards = plan.signals.iter().enumerate().filter(|(_, signal)| guarded.contains(&signal.name[..]));
        let mut logbook = Self {
            sheet: Sheet::new(&derived, plan.conditions().map(|it| it.1), stale.as_secs_f64()),
            guards: guards.map(|(index, _)| (index, None)).collect(),
            job: conductor.job.clone(),
            units,
            stale,
            start: Instant::now(),
            pass_began: Instant::now(),
            time: (Instant::now(), Timestamp::now()),
            inputs: Vec::new(),
            signals: Vec::new(),
            results: Reading::default(),
            pending: Reading::default(),
            unread_since: None,
            lost: None,
            opens: None,
            plan: plan.clone(),
        };
        plan.parameters.iter().for_each(|(name, (value, _))| logbook.sheet.set(name, operand(value)));
        logbook.take_values(first, Instant::now());
        logbook.advance();
        logbook.abort().map_or(Ok(()), |why| Err(Failure::new(format!("{why}, before any step"))))?;
        let mut log = crate::lock(&conductor.job.log);
        log.table = logbook.table(results)?;
        for (name, (value, unit)) in &plan.parameters {
            log.findings.iter_mut().for_each(|it| it.note_unit(&Cell::new(name.clone(), unit, value.clone())));
        }
        Ok(logbook)
    }

    /// By default the plot is against the time, or against the key of `for_each` that a series of readings steps.
    fn table(&self, results: &Reading) -> Result<Table, Failure> {
        let Plan { plot, rows, steps, .. } = &*self.plan;
        let keys: Vec<&String> = rows[0].keys().collect();
        let named: Vec<String> = self.named().cloned().collect();
        let inputs: Vec<String> =
            (self.plan.passes() > 1).then(|| PASS.into()).into_iter().chain(rows[0].keys().cloned()).collect();
        let column = |name: &String| match results.find(name) {
            _ if name == TIME || named.contains(name) || inputs.contains(name) => Ok(name.clone()),
            Ok(cell) => Ok(cell.name.clone()),
            Err(_) if steps.iter().any(|step| step.written.name.as_deref() == Some(head(name))) => Ok(name.clone()),
            Err(_) => {
                Err(Failure::new(format!("`plot` has no column `{name}`; {}", hint(name, named.iter().chain(&inputs)))))
            }
        };
        let is_stepped = |key: &&&String| {
            rows.iter().all(|row| !operand(&row[**key]).is_nan()) && rows.iter().any(|row| row[**key] != rows[0][**key])
        };
        let is_series = self.plan.repeat == 1 && self.plan.part(Part::Pass).all(|step| step.until.is_none());
        let usual = keys.iter().find(is_stepped).filter(|_| is_series).map_or(TIME, |key| key);
        let x = plot.x.as_ref().map_or(Ok(usual.into()), column)?;
        let mut table = Table::new(Chart {
            y: plot.y.iter().map(column).collect::<Result<_, _>>()?,
            is_log_x: plot.log_x == Some(true),
            is_of_points: inputs.contains(&x),
            lines: None,
            x,
            inputs: inputs.clone(),
            named: named.clone(),
        });
        table.declare(TIME, "s");
        let all = [UTC].into_iter().chain(inputs.iter().chain(&named).map(String::as_str)).chain([EVENT, WARNINGS]);
        all.for_each(|name| table.declare(name, self.unit(name)));
        Ok(table)
    }

    /// The signals and the derived values.
    fn named(&self) -> impl Iterator<Item = &String> {
        self.plan.signals.iter().map(|signal| &signal.name).chain(self.plan.derived.iter().map(|it| &it.0.name))
    }

    fn unit(&self, name: &str) -> &str {
        self.units.get(name).map_or("", String::as_str)
    }

    pub fn begin(&mut self, Stretch { part, pass, row }: Stretch) {
        self.inputs.clear();
        self.opens = None;
        if part == Part::Teardown {
            self.sheet.is_frozen = true;
            return;
        }
        self.sheet.begin_pass();
        self.pass_began = Instant::now();
        self.results = Reading::default();
        // The results of the last pass are not this one's.
        let of_passes = self.plan.part(Part::Pass).filter_map(|step| step.written.name.as_deref());
        let is_set_up =
            |name: &&str| pass <= 1 && self.plan.part(Part::Setup).any(|it| it.written.name.as_deref() == Some(*name));
        for name in of_passes.filter(|name| !is_set_up(name)).flat_map(|name| self.plan.uses_of(name)) {
            self.sheet.set(name, f64::NAN);
        }
        self.inputs
            .extend((part == Part::Pass && self.plan.passes() > 1).then(|| Cell::new(PASS.into(), "", pass.into())));
        for (key, value) in row.into_iter().flatten() {
            self.sheet.set(key, operand(value));
            self.inputs.push(Cell::new(key.clone(), self.unit(key), value.clone()));
        }
    }

    /// Takes in a sample, and gives it a row if it is on the beat.
    pub fn take(&mut self, Sample { asked, utc, missed, read }: Sample) -> Result<(), Failure> {
        let read = match read {
            Ok(read) => read,
            Err(failure) => {
                let is_lost = self.unread_since.get_or_insert(asked).elapsed() > self.stale;
                self.lost = is_lost.then(|| failure.about("a signal is lost"));
                return self.lost.clone().map_or(Ok(()), Err);
            }
        };
        self.unread_since = None;
        self.lost = None;
        self.time = (asked, utc);
        self.take_values(&read, asked);
        if self.opens.take_if(|opens| asked >= *opens).is_some() {
            self.sheet.forget_all_but_integrals();
        }
        self.advance();
        if let Some(missed) = missed.filter(|_| !self.signals.is_empty()) {
            let mut log = crate::lock(&self.job.log);
            let before = log.more.get("beats_missed").and_then(Value::as_u64).unwrap_or_default();
            log.more.extend((missed > 0).then(|| ("beats_missed".into(), (before + missed).into())));
            drop(log);
            self.write(Reading::default(), false)?;
        }
        let is_blind = |since: &Option<Instant>| since.is_some_and(|since| asked - since > self.stale);
        match self.guards.iter().find(|(_, since)| is_blind(since)) {
            Some((index, _)) => Err(Failure::new(format!(
                "a signal is lost: `abort_if` needs `{}`, which has no good value",
                self.plan.signals[*index].name
            ))),
            None => Ok(()),
        }
    }

    fn take_values(&mut self, read: &[Observation], asked: Instant) {
        self.signals.clear();
        for (index, (signal, read)) in self.plan.signals.iter().zip(read).enumerate() {
            let value = if read.quality == Quality::Good { json!(read.value) } else { Value::Null };
            let cell = Cell::new(signal.name.clone(), &read.unit, value);
            self.sheet.set(&signal.name, cell.operand());
            self.guards
                .entry(index)
                .and_modify(|since| *since = cell.operand().is_nan().then(|| since.unwrap_or(asked)));
            self.signals.push(cell);
        }
    }

    /// For a procedure with no signal to tell the time by.
    pub fn take_time(&mut self) {
        self.time = (Instant::now(), Timestamp::now());
        self.advance();
    }

    pub fn advance(&mut self) {
        // What was asked before a pass began belongs to none.
        let is_early = self.time.0 < self.pass_began;
        let is_frozen = self.sheet.is_frozen;
        self.sheet.is_frozen |= is_early;
        self.sheet.advance((self.time.0 - self.pass_began).as_secs_f64());
        self.sheet.is_frozen = is_frozen;
    }

    pub fn take_result(&mut self, name: &str, mut reading: Reading) {
        for used in self.plan.uses_of(name) {
            let found = reading.find(used).map(|cell| (cell.operand(), cell.unit.clone()));
            self.sheet.set(used, found.as_ref().map_or(f64::NAN, |it| it.0));
            match found {
                Ok((_, unit)) => _ = self.units.insert(used.into(), unit),
                Err(failure) => reading.warnings.push(Warning::new(name, &failure.message)),
            }
        }
        self.results.cells.retain(|cell| head(&cell.name) != name);
        self.results.cells.extend(reading.cells.clone());
        self.pending = reading;
    }

    /// Adds to the next row of a step.
    pub fn warn(&mut self, warnings: Vec<Warning>) {
        self.pending.warnings.extend(warnings);
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.cells.is_empty() || !self.pending.warnings.is_empty()
    }

    /// Why it must end, if it must.
    pub fn abort(&self) -> Option<String> {
        let met = self.plan.abort_if.iter().find(|condition| self.sheet.holds(condition))?;
        Some(format!("abort_if `{}` holds ({})", met.text, self.values_in(met)))
    }

    /// Such as `v = 3.1 V, i = 0.5 A`.
    pub fn values_in(&self, formula: &Formula) -> String {
        in_words(self.sheet.operands(formula, &self.units))
    }

    pub fn values_in_words(&self) -> String {
        in_words(
            self.named().take(4).map(|name| (name.clone(), self.sheet.get(name), self.unit(name).into())).collect(),
        )
    }

    pub fn check(&self, step: String, condition: &Formula) -> Check {
        let (value, unit) = self.sheet.subject(condition, &self.units);
        let mut operands = self.sheet.operands(condition, &self.units);
        if matches!(operands[..], [(_, only, _)] if only == value) {
            operands.clear();
        }
        let values = operands.into_iter().take(8).map(|(words, value, _)| (words, value.into())).collect();
        Check {
            step,
            check: condition.text.clone(),
            passed: self.sheet.holds(condition),
            value: value.into(),
            unit,
            values,
        }
    }

    /// A row for something that has happened. That of the end of a pass has all its results.
    pub fn note(&mut self, event: String, ends_pass: bool) -> Result<(), Failure> {
        let mut more = std::mem::take(&mut self.pending);
        if ends_pass {
            more.cells = self.results.cells.clone();
        }
        more.cells.push(Cell::new(EVENT.into(), "", event.into()));
        self.write(more, ends_pass)
    }

    fn write(&self, more: Reading, ends_pass: bool) -> Result<(), Failure> {
        let seconds = (self.time.0 - self.start).as_micros() as f64 / 1e6;
        let mut cells = vec![
            Cell::new(TIME.into(), "s", seconds.into()),
            Cell::new(UTC.into(), "", format!("{:.3}", self.time.1).into()),
        ];
        cells.extend(self.inputs.iter().cloned());
        let measured = cells.len();
        cells.extend(self.signals.iter().cloned());
        cells.extend(
            self.plan
                .derived
                .iter()
                .map(|(it, _)| Cell::new(it.name.clone(), self.unit(&it.name), self.sheet.get(&it.name).into())),
        );
        let named = measured..cells.len();
        cells.extend(more.cells);
        let mut log = crate::lock(&self.job.log);
        if log.table.rows() >= MAX_ROWS {
            return Err(Failure::new(format!("it has reached the limit of {MAX_ROWS} rows")));
        } else if let Some(findings) = log.findings.as_mut().filter(|_| !self.sheet.is_frozen) {
            cells[named].iter().for_each(|cell| findings.set_value(cell));
            let is_told =
                |cell: &&Cell| cell.is_good && !cell.value.is_null() && ![TIME, UTC, EVENT].contains(&&cell.name[..]);
            if ends_pass && (!self.inputs.is_empty() || !self.results.cells.is_empty()) {
                findings.add_pass(cells.iter().filter(is_told));
            }
        }
        log.push(Reading { cells, warnings: more.warnings }, ends_pass)
    }
}

fn in_words(values: Vec<(String, f64, String)>) -> String {
    let told = |(name, value, unit): (String, f64, String)| match value.is_nan() {
        true => format!("{name} is not known"),
        false => format!("{name} = {} {unit}", figure(value)).trim_end().into(),
    };
    values.into_iter().map(told).collect::<Vec<_>>().join(", ")
}
