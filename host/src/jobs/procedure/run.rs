//! Running a procedure, step by step.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use labgate_model::text::{excerpt, figure};
use labgate_model::{Failure, Object};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::logbook::Logbook;
use super::plan::{Plan, Stretch};
use super::sampler::{Input, Sampler};
use super::step::{Part, Step, Times};
use super::{names, prompt, sentinel};
use crate::gate::Judgement;
use crate::instruments::Instrument;
use crate::jobs::conductor::{Conductor, units};
use crate::jobs::formula::Formula;
use crate::jobs::job::Stage;
use crate::jobs::journal::{Journal, Note};
use crate::jobs::rows::{Cell, Check, Reading, Warning};
use crate::pipeline::{Call, Reply};

pub struct Run<'a> {
    pub(super) plan: &'a Plan,
    pub(super) conductor: &'a mut Conductor,
    journal: &'a Journal,
    pub(super) logbook: Logbook,
    /// Those that have its signals.
    pub(super) sampled: Vec<Arc<Instrument>>,
    pub(super) inputs: mpsc::Receiver<Input>,
    pub(super) to_self: mpsc::Sender<Input>,
    pub(super) wishes: watch::Sender<Instant>,
    /// When the latest values were asked for.
    pub(super) read_at: Option<Instant>,
    /// What `$name` stands for.
    names: Object,
    /// The instruments that it has changed for this pass, whose stored readings may therefore be new.
    touched: BTreeSet<String>,
    /// What has come in to end it.
    pub(super) fault: Option<Failure>,
    /// In the teardown after a fault, which gets until then to be rid of that fault.
    pub(super) lenient_until: Option<Instant>,
    /// The last change of what is live, if no reading has been waited for since: when that would show it, and whether
    /// its step has chosen its own time.
    unseen: Option<(Instant, bool)>,
    pub(super) steps_done: usize,
    /// The step under way, in words, and when it began.
    pub(super) doing: (String, Instant),
}

impl<'a> Run<'a> {
    pub fn new(
        plan: &'a Plan,
        conductor: &'a mut Conductor,
        journal: &'a Journal,
        sampler: Sampler,
        mut logbook: Logbook,
    ) -> Self {
        let (to_self, inputs) = mpsc::channel(1024);
        let start = Instant::now();
        let (wishes, wished) = watch::channel(start);
        logbook.start = start;
        let sampled = sampler.instruments();
        tokio::spawn(sampler.run(start, plan.every, wished, to_self.clone()));
        tokio::spawn(sentinel::tick(to_self.clone()));
        tokio::spawn(sentinel::run(conductor.call.clone(), conductor.outputs.clone(), to_self.clone()));
        Self {
            plan,
            conductor,
            journal,
            logbook,
            sampled,
            inputs,
            to_self,
            wishes,
            read_at: None,
            names: Object::new(),
            touched: BTreeSet::new(),
            fault: None,
            lenient_until: None,
            unseen: None,
            steps_done: 0,
            doing: (String::new(), start),
        }
    }

    pub async fn perform(mut self) -> Result<(), Failure> {
        let plan = self.plan;
        let job = self.conductor.job.clone();
        self.conductor.cancel = job.cancel.child_token();
        let mut ended = Ok(());
        let mut course = plan.course(plan.repeat);
        while let (Ok(()), Some(stretch)) = (&ended, course.next()) {
            ended = self.stretch(stretch).await;
        }
        if let Err(fault) = &ended {
            let why = job.halt.why().unwrap_or(&fault.message);
            let _ = self.logbook.note(format!("ended early: {}", excerpt(why, 300)), false);
        }
        self.heed();
        if job.halt.token.is_cancelled() {
            return ended.and(Err(self.conductor.cancelled()));
        }
        self.conductor.cancel = job.halt.token.child_token();
        job.stage.send_replace(Stage::TearingDown);
        if let Err(fault) = &ended {
            self.conductor.winds_down = true;
            self.lenient_until = Some(Instant::now() + self.conductor.call.bench().config.timing.stale);
            crate::lock(&job.log).more.insert("reason".into(), fault.message.clone().into());
        }
        match (ended, self.stretch(Stretch::outside(Part::Teardown)).await) {
            (Err(fault), Err(later)) => Err(Failure {
                message: format!("{}. Then {}", fault.message.trim_end_matches('.'), later.message),
                ..fault
            }),
            (ended, torn_down) => ended.and(torn_down),
        }
    }

    async fn stretch(&mut self, stretch: Stretch<'a>) -> Result<(), Failure> {
        let plan = self.plan;
        self.logbook.begin(stretch);
        self.names.extend(plan.names(stretch));
        if stretch.pass > 1 {
            self.touched.clear();
        }
        let steps: Vec<&Step> = plan.part(stretch.part).collect();
        for (index, step) in steps.iter().enumerate() {
            let place = plan.place(step, stretch);
            self.doing = (format!("{place}: {}", step.in_words()), Instant::now());
            self.report();
            let done =
                self.step(step, &place, index == 0, stretch.part == Part::Pass && index + 1 == steps.len()).await;
            self.fault.take().map_or(done, Err).map_err(|failure| failure.about(&place))?;
            self.steps_done += 1;
        }
        Ok(())
    }

    async fn step(&mut self, step: &Step, place: &str, is_first: bool, ends_pass: bool) -> Result<(), Failure> {
        let Times { wait, hold, timeout } = step.times(&self.names)?;
        let is_summed = self.logbook.sheet.has_sums() && step.part != Part::Teardown;
        if step.part != Part::Teardown && (is_first || step.is_change()) {
            self.read_before(is_summed).await?;
        }
        self.heed();
        self.call(step).await?;
        if is_summed && step.is_change() {
            let settled = self.settled();
            self.wishes.send_replace(settled);
            self.logbook.opens = Some(settled).filter(|_| is_first).or(self.logbook.opens);
        }
        self.unseen.iter_mut().for_each(|(_, is_timed)| *is_timed |= wait.is_some());
        if let Some(text) = &step.written.ask {
            let asking = prompt::ask(
                self.conductor.call.clone(),
                self.conductor.job.clone(),
                names::fill_text(text, &self.names)?,
                timeout,
            );
            self.wait_for(asking).await??;
        }
        if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
            self.wait_for(sleep_until(Instant::now() + wait)).await?;
        }
        let mut events = Vec::new();
        if let Some(until) = &step.until {
            self.until(step, until, hold, timeout).await?;
            events.push(format!("reached {}", until.text));
        } else if step.check.is_some() || ends_pass || self.logbook.has_pending() {
            self.read_after(self.settled()).await?;
        }
        let check = step.check.as_ref().map(|condition| self.logbook.check(place.into(), condition));
        events.extend(check.as_ref().zip(step.check.as_ref()).map(|(Check { passed, .. }, condition)| {
            format!(
                "{} {} ({})",
                if *passed { "passed" } else { "FAILED" },
                condition.text,
                self.logbook.values_in(condition)
            )
        }));
        if !events.is_empty() || ends_pass || self.logbook.has_pending() {
            events.insert(0, step.label.clone());
            self.logbook
                .note(events.join(": "), ends_pass)
                .or_else(|full| if self.conductor.winds_down { Ok(()) } else { Err(full) })?;
        }
        if let Some(check) = check {
            self.journal.note(&Note::Check(check.clone()));
            crate::lock(&self.conductor.job.log).findings.iter_mut().for_each(|it| it.add_check(check.clone()));
        }
        if step.formulas().next().is_some() || (ends_pass && !self.sampled.is_empty()) {
            self.look_at_outputs().await?;
        }
        Ok(())
    }

    /// Before a change or a pass. A sum needs a reading on each side of a jump, and neither a sum nor `abort_if` may miss
    /// a state that ends before the readings show it.
    async fn read_before(&mut self, is_summed: bool) -> Result<(), Failure> {
        let unseen = self.unseen.take().filter(|(shown, _)| *shown > Instant::now());
        match unseen {
            Some((shown, false)) if is_summed || !self.plan.abort_if.is_empty() => {
                return self.read_after(shown).await.map(drop);
            }
            Some((_, true)) if is_summed || !self.plan.abort_if.is_empty() => {
                self.logbook.opens = None;
                self.logbook.sheet.spoil_sums();
                let reason = "a `wait_s` has ended a state before the readings could show it, so `abort_if` has not seen \
                    it and the sums of that pass are not known";
                self.conductor.warn("unseen", reason.into(), Some("wait longer, or leave `wait_s` out"));
            }
            _ => {}
        }
        if is_summed { self.read_after(Instant::now()).await.map(drop) } else { Ok(()) }
    }

    /// In a teardown that has been cut short, the safe state does not wait for a call that an instrument holds up.
    async fn make(&mut self, call: &Arc<Call>) -> Result<Reply, Failure> {
        let making = self.conductor.make(call);
        if !self.conductor.winds_down {
            return self.during(making).await;
        }
        self.wait_for(tokio::spawn(making))
            .await?
            .map_err(|panic| Failure::new(format!("labgate has a bug: {panic}")))?
    }

    async fn call(&mut self, step: &Step) -> Result<(), Failure> {
        let Some(tool) = &step.tool else { return self.go_on() };
        self.go_on()?;
        let call = self.conductor.draft(&tool.name, names::fill_all(&step.written.arguments, &self.names)?, None)?;
        let result = self.make(&call).await;
        self.conductor.take_in(&call);
        let result = match result {
            Err(_) if self.during(is_off_anyway(&call)).await => Object::new(),
            result => result?.json,
        };
        let alias = call.facts().instrument.as_ref().map(|it| it.alias.clone()).unwrap_or_default();
        let name = step.written.name.as_ref().unwrap_or(&tool.name);
        let mut reading = Reading::of(name, &result, &units(&call));
        if step.is_change() {
            let following = self.conductor.follow(&call);
            self.wait_for(following).await?;
            let is_felt =
                |plan: &Judgement| !plan.kept_on().is_empty() || plan.effects().any(|effect| !effect.is_set());
            if call.facts().judgement.as_ref().is_some_and(is_felt) {
                self.unseen = Some((self.settled(), false));
            }
            self.touched.insert(alias);
            // Those further in are about what was read back in passing.
            reading.warnings.retain(|warning| step.written.name.is_some() || warning.about == *name);
        } else if result.get("reached") == Some(&Value::Bool(false)) {
            let advice = result.get("advice").and_then(Value::as_str).and_then(|it| it.split(". ").next());
            return Err(Failure::new(format!(
                "timeout: `{}` has waited in vain. {}",
                tool.name,
                excerpt(advice.unwrap_or_default(), 300)
            )));
        } else if let Some(why) =
            result.get("frozen").and_then(Value::as_str).filter(|_| !self.touched.contains(&alias))
        {
            if !self.conductor.changed.is_empty() {
                return Err(Failure::new(format!(
                    "`{}` on {alias} does not follow the changes: {}",
                    tool.name,
                    excerpt(why, 400)
                )));
            }
            reading.warnings.push(Warning::new(name, why));
        }
        if step.written.name.is_none() {
            self.logbook.warn(reading.warnings);
            return Ok(());
        }
        reading.pick(&tool.name, &step.written.pick)?;
        if step.is_change() && step.written.pick.is_empty() {
            let used = self.plan.uses_of(name);
            reading.cells = used.iter().filter_map(|it| reading.find(it).ok().cloned()).collect();
        }
        self.names.insert(name.clone(), result.into());
        // What later steps take from it, such as the id of a run, belongs in the log.
        for passed_on in
            self.plan.passed_on_from(name).into_iter().filter(|it| reading.find(it).is_err()).collect::<Vec<_>>()
        {
            let value = names::look_up(passed_on, &self.names).ok().filter(Value::is_string);
            reading.cells.extend(value.map(|value| Cell::new(passed_on.into(), "", value)));
        }
        self.logbook.take_result(name, reading);
        self.logbook.advance();
        self.logbook.abort().filter(|_| !self.is_lenient()).map_or(Ok(()), |why| Err(Failure::new(why)))
    }

    async fn until(
        &mut self,
        step: &Step,
        condition: &Formula,
        hold: Duration,
        timeout: Duration,
    ) -> Result<(), Failure> {
        let give_up = Instant::now() + timeout;
        let reads_again = self.plan.sources(condition).iter().any(|name| step.reads_again(name));
        let mut at = self.read_after(self.settled()).await?;
        let mut since = None;
        loop {
            since = self.logbook.sheet.holds(condition).then(|| since.unwrap_or(at));
            if since.is_some_and(|since| at - since >= hold) {
                return Ok(());
            } else if at >= give_up {
                let how = if since.is_some() { "had not lasted long enough" } else { "did not hold" };
                let values = self.logbook.values_in(condition);
                let seconds = figure(timeout.as_secs_f64());
                return Err(Failure::new(format!("timeout: `{}` {how} after {seconds} s ({values})", condition.text)));
            }
            self.wishes.send_replace(since.map_or(give_up, |since| give_up.min(since + hold)));
            at = self.next_values().await?;
            if reads_again {
                self.call(step).await?;
                at = self.read_after(Instant::now()).await?;
            }
        }
    }
}

/// Whether a call was a switch-off of what now reads as off. A LADS device rejects the Stop of what is at rest.
async fn is_off_anyway(call: &Call) -> bool {
    let (instrument, judgement) = {
        let facts = call.facts();
        (facts.instrument.clone(), facts.judgement.clone().filter(|it| it.is_switch_off() && facts.accepted.is_some()))
    };
    let Some((instrument, judgement)) = instrument.zip(judgement) else { return false };
    let read = async {
        let session = call.session(&instrument).await?;
        let mut is_off = true;
        for effect in judgement.effects().collect::<Vec<_>>() {
            is_off &= session.observe(&effect.channel, &effect.quantity).await?.trusted() == effect.value;
        }
        session.vouch().await.map(|()| is_off)
    };
    call.unless_cancelled(read).await.unwrap_or(false)
}
