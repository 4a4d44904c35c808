//! Running a sweep. Each change and each reading is an ordinary tool call, so it passes the same gate and ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::job::Job;
use super::journal::Journal;
use super::order::{Axis, MAX_TIME, Order, Read, Settle};
use super::outputs::{Findings, Outage, Outputs};
use super::reading::{Cell, Reading, Warning};
use super::table::Table;
use crate::instruments::Instrument;
use crate::pipeline::{Call, Caller, Claim, Lab, PredictedState, Progress, Reply, View, call_instrument};
use crate::plugin::manifest::Units;
use labgate_model::text::{excerpt, hint};
use labgate_model::{Decision, Endpoint, Failure, Object, Signal, Verdict, is_within};

/// By alias and channel, a call that set it.
type Varied = BTreeMap<(String, String), (Arc<Call>, Arc<Instrument>)>;

pub struct Run {
    pub call: Arc<Call>,
    pub job: Arc<Job>,
    pub order: Arc<Order>,
    pub table: Table,
    /// The instruments to which a change may have gone.
    pub changed: Vec<Arc<Instrument>>,
    pub unsettled: usize,
    /// The outputs whose going off has ended the sweep.
    pub outages: Vec<Outage>,
    pub claim: Option<Claim>,
    /// The channels that its axes change.
    driven: Vec<(Endpoint, String)>,
    /// Those that its reads name, with `""` for a read that names none.
    measured: BTreeSet<(Endpoint, String)>,
    outputs: Outputs,
    /// The instrument of each axis.
    axis_aliases: Vec<String>,
    axis_units: [String; 2],
    /// What each axis warned of when it last moved.
    axis_warnings: [Vec<Warning>; 2],
    /// The instrument, if any, that has taken a new trace since the last change.
    renewed: Option<String>,
    /// The longest settling time among the instruments that it sets or reads.
    settling: Duration,
    /// Whether its points have begun, and with a dwell of the caller's choice.
    has_dwelt: bool,
}

impl Run {
    pub fn new(call: Arc<Call>, job: Arc<Job>, order: Order) -> Self {
        Self {
            call,
            job,
            order: Arc::new(order),
            table: Table::default(),
            changed: Vec::new(),
            unsettled: 0,
            outages: Vec::new(),
            claim: None,
            driven: Vec::new(),
            measured: BTreeSet::new(),
            outputs: Outputs::default(),
            axis_aliases: Vec::new(),
            axis_units: Default::default(),
            axis_warnings: Default::default(),
            renewed: None,
            settling: Duration::ZERO,
            has_dwelt: false,
        }
    }

    /// Judges every point, each from where the one before would leave the bench. It sends nothing.
    pub async fn rehearse(&mut self) -> Result<(), Failure> {
        let (order, predicted) = (self.order.clone(), Arc::new(PredictedState::default()));
        let mut varied = BTreeMap::new();
        for point in 0..if order.axes.is_empty() { 0 } else { order.points() } {
            for (axis, value, _) in order.at(point).filter(|(.., moves)| *moves) {
                let tried = self.set(axis, value, Some(predicted.clone())).await;
                let (call, reply) = tried.map_err(|failure| failure.about(&order.name(point)))?;
                let facts = call.facts();
                let (Some(instrument), Some(judgement)) = (&facts.instrument, &facts.judgement) else { continue };
                if reply.json["ok"] != true {
                    let refusal = judgement.clone().pass(None).err().unwrap_or_else(|| Failure::new("refused"));
                    self.call.facts().judgement = Some(judgement.clone());
                    self.call.facts().instrument = Some(instrument.clone());
                    return Err(refusal.about(&instrument.alias).about(&order.name(point)));
                }
                self.axis_aliases.extend((point == 0).then(|| instrument.alias.clone()));
                predicted.apply(&instrument.alias, judgement.effects());
                for place in judgement.effects().map(|effect| (instrument.endpoint.clone(), effect.channel.clone())) {
                    if !self.driven.contains(&place) {
                        self.driven.push(place);
                    }
                }
                for effect in judgement.effects().filter(|effect| effect.is_set()) {
                    let place = (instrument.alias.clone(), effect.channel.clone());
                    varied.insert(place, (call.clone(), instrument.clone()));
                }
            }
            self.report("checked", point + 1, (point + 1) as f64 / self.order.points() as f64);
        }
        self.warn_if_off(varied, &predicted).await;
        Ok(())
    }

    async fn warn_if_off(&self, varied: Varied, predicted: &PredictedState) {
        let mut off = Vec::new();
        for ((alias, channel), (call, instrument)) in varied {
            let is_switched = predicted.observe(&Signal::new(&alias, &channel, "output")).is_some();
            if !is_switched && is_off(&call, &instrument, &channel).await {
                off.push(format!("{channel} of {alias}"));
            }
        }
        if !off.is_empty() {
            let reason =
                format!("the sweep sets what is switched off, so the readings may be flat: {}", off.join(", "));
            self.job.warn(&Verdict::new(Decision::Warn, "sweep-output-off", reason).suggest("switch it on first"));
        }
    }

    /// Keeps others from the channels that it changes.
    pub fn claim(&mut self) -> Result<(), Failure> {
        self.claim = Some(self.call.lab().claims.claim(&self.job.handle, self.driven.clone())?);
        Ok(())
    }

    /// A read of a whole instrument counts for its channel only if it has no other.
    fn uses(&self, instrument: &Instrument, channel: &str) -> bool {
        let profile = instrument.profile();
        let is_alone = profile.channels.iter().flatten().all(|it| !it.has("output") || is_within(&it.name, channel));
        let mut places = self.driven.iter().chain(&self.measured).filter(|(at, _)| *at == instrument.endpoint);
        places.any(|(_, used)| match profile.channel(used) {
            Ok(used) => is_within(&used.name, channel) || is_within(channel, &used.name),
            Err(_) => is_alone,
        })
    }

    /// Reads once before anything is sent, so that a mistake in a read costs no change.
    pub async fn try_reads(&mut self) -> Result<(), Failure> {
        // Whether the last axis takes a new trace shows only once it has run.
        self.renewed = self.axis_aliases.last().cloned();
        let reading = self.read().await?;
        self.order.settle.iter().try_for_each(|settle| watched(settle, &reading.cells).map(drop))
    }

    /// Notes the outputs that are live before the first point.
    pub async fn survey(&mut self) -> Result<(), Failure> {
        let surveyed = self.job.cancel.run_until_cancelled(Outputs::survey(&self.call)).await;
        let (outputs, unwatched) = surveyed.ok_or_else(cancelled)?;
        self.outputs = outputs;
        if !unwatched.is_empty() {
            self.job.warn(&Verdict::new(Decision::Warn, "sweep-unwatched", excerpt(&unwatched.join("; "), 1000)));
        }
        Ok(())
    }

    /// Each row is noted in `journal` too, from where it is saved if the service is killed.
    pub async fn measure(&mut self, journal: &Journal) -> Result<(), Failure> {
        let (order, start) = (self.order.clone(), Instant::now());
        self.has_dwelt = order.dwell_s.is_some();
        for point in 0..order.points() {
            let row = self.point(point, start).await.map_err(|failure| failure.about(&order.name(point)))?;
            journal.note(&row);
            self.table.push(row);
            self.job.rows.send_replace(self.table.rows());
            self.report("measured", point + 1, (point + 2) as f64);
        }
        Ok(())
    }

    async fn point(&mut self, point: usize, start: Instant) -> Result<Reading, Failure> {
        if start.elapsed() > MAX_TIME {
            return Err(Failure::new("a sweep may take 24 hours at most"));
        }
        let order = self.order.clone();
        let mut row = self.move_to(point).await?;
        let usual = if order.reads.is_empty() { Duration::ZERO } else { self.settling };
        let dwell = order.dwell_s.map_or(usual, Duration::from_secs_f64);
        // A log keeps to its interval however long the reads take.
        self.wait(if order.axes.is_empty() { start + dwell * point as u32 } else { Instant::now() + dwell }).await?;
        row.join(match &order.settle {
            Some(settle) => self.read_settled(settle).await?,
            None => self.read().await?,
        });
        row.cells.insert(0, Cell::new("time_s".into(), "s", json!(start.elapsed().as_millis() as f64 / 1000.0)));
        let outages = self.check_outputs().await;
        let went_safe = self.job.went_safe(self.call.lab(), |instrument, channel| self.uses(instrument, channel));
        if let Some(alias) = went_safe.filter(|_| !order.axes.is_empty()) {
            return Err(Failure::new(format!("{alias} has gone to its safe state, as it does when a deadline passes")));
        }
        row.warnings.extend(outages?);
        Ok(row)
    }

    /// Sets the axes that move at this point, and gives the cells of all.
    async fn move_to(&mut self, point: usize) -> Result<Reading, Failure> {
        let order = self.order.clone();
        let mut row = Reading::default();
        for (index, (axis, value, moves)) in order.at(point).enumerate() {
            if moves {
                let (call, reply) = self.set(axis, value, None).await?;
                let units = units(&call);
                self.axis_units[index] = units.get(&axis.vary).cloned().unwrap_or_default();
                let facts = call.facts();
                if let (Some(instrument), Some(judgement)) = (&facts.instrument, &facts.judgement) {
                    self.outputs.follow(&call, instrument, judgement.effects());
                }
                let has_acquired = reply.json.get("acquired") == Some(&Value::Bool(true));
                self.renewed = facts.instrument.as_ref().filter(|_| has_acquired).map(|it| it.alias.clone());
                self.axis_warnings[index] = Reading::of(&axis.tool, &reply.json, &units).warnings;
                // Those further in are about what was read back in passing, which no column holds.
                self.axis_warnings[index].retain(|warning| warning.about == axis.tool);
            }
            let is_twin = row.cells.iter().any(|cell| cell.name == axis.vary);
            let number = value.as_str().and_then(|text| text.trim().parse::<f64>().ok()).filter(|it| it.is_finite());
            let name = if is_twin { format!("second.{}", axis.vary) } else { axis.vary.clone() };
            row.cells.push(Cell::new(name, &self.axis_units[index], number.map_or(value.clone(), Value::from)));
        }
        row.warnings = self.axis_warnings.concat();
        Ok(row)
    }

    async fn check_outputs(&mut self) -> Result<Vec<Warning>, Failure> {
        let checked = self.job.cancel.run_until_cancelled(self.outputs.check(&self.call)).await;
        let Findings { fatal, warnings } = checked.ok_or_else(cancelled)?;
        if fatal.is_empty() {
            return Ok(warnings.iter().map(|text| Warning::new("outputs", text)).collect());
        }
        let sentences: Vec<String> = fatal.iter().map(Outage::sentence).collect();
        let message = format!("{}. Find the cause before you switch on again", sentences.join("; "));
        self.outages = fatal;
        Err(Failure::new(message))
    }

    async fn read_settled(&mut self, settle: &Settle) -> Result<Reading, Failure> {
        let hold = Duration::from_secs_f64(settle.hold_s.unwrap_or(1.0));
        let give_up = Instant::now() + Duration::from_secs_f64(settle.timeout_s.unwrap_or(60.0));
        let (mut since, mut low, mut high) = (Instant::now(), f64::NAN, f64::NAN);
        loop {
            let mut reading = self.read().await?;
            let value = watched(settle, &reading.cells)?.number().unwrap_or(f64::NAN);
            if value.is_nan() || low.is_nan() || high.max(value) - low.min(value) > settle.tolerance {
                (since, low, high) = (Instant::now(), value, value);
            }
            (low, high) = (low.min(value), high.max(value));
            let is_settled = since.elapsed() >= hold;
            if is_settled || Instant::now() >= give_up {
                self.unsettled += usize::from(!is_settled);
                reading.cells.insert(0, Cell::new("settled".into(), "", is_settled.into()));
                return Ok(reading);
            }
            self.wait(Instant::now() + (hold / 4).min(Duration::from_secs(5))).await?;
        }
    }

    async fn read(&mut self) -> Result<Reading, Failure> {
        let order = self.order.clone();
        let mut all = Reading::default();
        for Read { tool, arguments, pick } in &order.reads {
            let (call, reply) = self.invoke(tool, arguments.clone(), None).await?;
            let alias = call.facts().instrument.as_ref().map_or(tool.clone(), |it| it.alias.clone());
            let channel = call.text("channel").unwrap_or_default();
            self.measured.extend(call.facts().instrument.as_ref().map(|it| (it.endpoint.clone(), channel.into())));
            let prefix = prefix(&alias, arguments, &reply);
            let mut found = Reading::of(&prefix, &reply.json, &units(&call));
            if let Some(why) = reply.json.get("frozen").and_then(Value::as_str) {
                found.warnings.extend(self.admit_frozen(tool, &alias, why)?.map(|text| Warning::new(&prefix, text)));
            }
            let names: Vec<String> = found.cells.iter().map(|cell| cell.name.clone()).collect();
            if let Some(idle) = pick.iter().find(|part| !names.iter().any(|name| name.contains(*part))) {
                let hint = hint(idle, names);
                return Err(Failure::new(format!("`{tool}` gives nothing like `{}`; {hint}", excerpt(idle, 60))));
            }
            found.pick(pick);
            all.join(found);
        }
        Ok(all)
    }

    /// A stored reading does not follow the axes or the time, unless it was taken at this point. A sweep of that one
    /// instrument, as of a cursor along a trace, may well be about what is stored, and gets a warning.
    fn admit_frozen<'a>(&self, tool: &str, alias: &str, why: &'a str) -> Result<Option<&'a str>, Failure> {
        if self.renewed.as_deref() == Some(alias) {
            Ok(None)
        } else if !self.axis_aliases.is_empty() && self.axis_aliases.iter().all(|driven| driven == alias) {
            Ok(Some(why))
        } else {
            Err(Failure::new(format!(
                "`{tool}` on {alias} would give each row the same reading: {}",
                excerpt(why, 400)
            )))
        }
    }

    async fn set(
        &mut self,
        axis: &Axis,
        value: &Value,
        dry: Option<Arc<PredictedState>>,
    ) -> Result<(Arc<Call>, Reply), Failure> {
        let mut arguments = axis.arguments.clone();
        arguments.insert(axis.vary.clone(), value.clone());
        arguments.extend(dry.is_some().then(|| ("dry_run".into(), true.into())));
        self.invoke(&axis.tool, arguments, dry).await
    }

    async fn invoke(
        &mut self,
        tool: &str,
        mut arguments: Object,
        predicted: Option<Arc<PredictedState>>,
    ) -> Result<(Arc<Call>, Reply), Failure> {
        arguments.insert("job_id".into(), self.job.job_id.clone().into());
        let client = &self.call.client;
        let view = View { bench: self.call.bench().clone(), ..self.call.view.clone() };
        let caller = Caller {
            initiator: self.call.caller.initiator.clone(),
            cancel: self.job.cancel.clone(),
            predicted,
            began_on: Some(view.bench.clone()),
            job: Some(self.job.handle.clone()),
            has_dwelt: self.has_dwelt,
            ..Caller::default()
        };
        let tool = client.tool(&view, tool)?;
        let call = Arc::new(Call::new(client, view, tool, arguments, caller));
        let result = call_instrument(&call).await;
        let facts = call.facts();
        if let Some(instrument) = &facts.instrument {
            self.job.watch(call.lab(), instrument);
            self.settling = self.settling.max(instrument.settling());
            if facts.accepted.is_some() && !self.changed.iter().any(|known| Arc::ptr_eq(known, instrument)) {
                self.changed.push(instrument.clone());
            }
        }
        let verdicts = facts.judgement.iter().flat_map(|judgement| judgement.verdicts());
        verdicts.filter(|verdict| verdict.decision == Decision::Warn).for_each(|verdict| self.job.warn(verdict));
        drop(facts);
        result.map(|reply| (call, reply))
    }

    async fn wait(&self, until: Instant) -> Result<(), Failure> {
        let waited = self.job.cancel.run_until_cancelled(sleep_until(until)).await;
        waited.ok_or_else(cancelled)
    }

    /// Checking is quick, so all of it counts for as much as measuring one point.
    fn report(&self, verb: &str, count: usize, done: f64) {
        let points = self.order.points();
        let message = format!("{verb} {count} of {points} points");
        self.job.progress.send_replace(Progress { done, total: Some((points + 1) as f64), message });
    }
}

/// Those that the driver of the call's instrument declares.
fn units(call: &Call) -> Units {
    call.facts().instrument.as_ref().map(|it| it.manifest.units.clone()).unwrap_or_default()
}

fn cancelled() -> Failure {
    Failure::new("the sweep was cancelled")
}

/// False for a channel that has no output, or whose output cannot be read.
async fn is_off(call: &Call, instrument: &Arc<Instrument>, channel: &str) -> bool {
    let read = call.unless_cancelled(async { call.session(instrument).await?.observe(channel, "output").await });
    read.await.is_ok_and(|output| output.value == labgate_model::Value::Boolean(false))
}

/// The alias and the arguments that say what was read, less any that the result's own keys repeat.
fn prefix(alias: &str, arguments: &Object, reply: &Reply) -> String {
    let is_a_key = |word: &str| {
        let keys = reply.json.values().filter_map(Value::as_object).flat_map(|inner| inner.keys());
        keys.into_iter().any(|key| key.eq_ignore_ascii_case(word))
    };
    let words = arguments.values().filter_map(Value::as_str).filter(|word| *word != alias && !is_a_key(word));
    [alias].into_iter().chain(words).map(|word| excerpt(word, 40)).collect::<Vec<_>>().join(".")
}

fn watched<'a>(settle: &Settle, cells: &'a [Cell]) -> Result<&'a Cell, Failure> {
    let matching: Vec<&Cell> = cells.iter().filter(|cell| cell.name.ends_with(&settle.column)).collect();
    let among = match matching[..] {
        [only] => return Ok(only),
        [] => hint(&settle.column, cells.iter().map(|cell| &cell.name)),
        _ => hint("", matching.iter().map(|cell| &cell.name)),
    };
    Err(Failure::new(format!("`settle.column` must name one column; {among}")))
}

/// Cancels the job when a stop comes for one of its instruments.
pub async fn heed_stops(lab: Arc<Lab>, job: Arc<Job>) {
    let mut stops = lab.latch.stops();
    while !job.is_stopped(&lab) && stops.changed().await.is_ok() {}
    job.cancel.cancel();
}
