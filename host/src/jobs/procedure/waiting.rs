//! Whatever a procedure waits for, it takes in its signals meanwhile, and ends if they say so.

use labgate_model::Failure;
use tokio::time::Instant;

use super::run::Run;
use super::sampler::Input;
use super::sentinel;
use crate::instruments::Instrument;
use crate::jobs::conductor::Conductor;
use crate::pipeline::Progress;

impl Run<'_> {
    /// A protection that has tripped can meet a condition as well as the experiment can.
    pub(super) async fn look_at_outputs(&mut self) -> Result<(), Failure> {
        let call = self.conductor.call.clone();
        let outputs = self.conductor.outputs.clone();
        let to_self = self.to_self.clone();
        self.wait_for(sentinel::look(&call, &outputs, &to_self)).await?;
        while let Ok(input) = self.inputs.try_recv() {
            self.take(input);
        }
        self.heed();
        self.go_on()
    }

    /// When the signals will show the last change.
    pub(super) fn settled(&self) -> Instant {
        Instant::now() + self.sampled.iter().filter_map(|it| it.unsettled_for()).max().unwrap_or_default()
    }

    pub(super) async fn read_after(&mut self, time: Instant) -> Result<Instant, Failure> {
        if self.sampled.is_empty() {
            self.logbook.take_time();
            return Ok(Instant::now());
        }
        self.wishes.send_replace(time);
        loop {
            match self.next_values().await? {
                at if at >= time => return Ok(at),
                _ => {}
            }
        }
    }

    /// Gives when they were asked for.
    pub(super) async fn next_values(&mut self) -> Result<Instant, Failure> {
        self.read_at = None;
        loop {
            let cancel = self.conductor.cancel.clone();
            if let Some(input) = cancel.run_until_cancelled(self.inputs.recv()).await.flatten() {
                self.take(input);
            }
            self.go_on()?;
            self.logbook.lost.clone().map_or(Ok(()), Err)?;
            if let Some(at) = self.read_at {
                return Ok(at);
            }
        }
    }

    /// For work that may be dropped.
    pub(super) async fn wait_for<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let cancel = self.conductor.cancel.clone();
        self.during(cancel.run_until_cancelled(work)).await.ok_or_else(|| self.conductor.cancelled())
    }

    pub(super) async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                Some(input) = self.inputs.recv() => self.take(input),
            }
        }
    }

    fn take(&mut self, input: Input) {
        let fault = match input {
            Input::Sample(sample) => {
                let asked = sample.asked;
                let is_read = sample.read.is_ok();
                self.read_at = Some(asked).filter(|_| is_read).or(self.read_at);
                self.logbook.take(sample).err().or_else(|| self.logbook.abort().map(Failure::new))
            }
            Input::Tick => {
                self.heed();
                self.report();
                self.logbook.lost.clone().or_else(|| self.logbook.abort().map(Failure::new))
            }
            Input::Outages(outages) => Some(self.conductor.end_by(outages)),
            Input::Fault(failure) => {
                self.logbook.lost.get_or_insert_with(|| failure.clone());
                Some(failure)
            }
        };
        if let Some(fault) = fault.filter(|_| !self.is_lenient()) {
            self.fault.get_or_insert(fault);
            self.conductor.cancel.cancel();
        }
    }

    pub(super) fn is_lenient(&self) -> bool {
        self.lenient_until.is_some_and(|until| Instant::now() < until)
    }

    /// Halts it if one of its instruments has been stopped or made safe, which no later step may undo.
    pub(super) fn heed(&self) {
        let Conductor { job, call, driven, .. } = &*self.conductor;
        let is_driven = |instrument: &Instrument, _: &str| driven.iter().any(|(at, _)| *at == instrument.endpoint);
        let gone = || job.went_safe(call.lab(), is_driven);
        let why = |alias| format!("{alias} has gone to its safe state, as it does when a deadline passes");
        job.stop(call.lab()).or_else(|| gone().map(why)).into_iter().for_each(|why| job.halt.call(why));
    }

    pub(super) fn go_on(&self) -> Result<(), Failure> {
        if self.conductor.cancel.is_cancelled() { Err(self.conductor.cancelled()) } else { Ok(()) }
    }

    pub(super) fn report(&self) {
        let (doing, began) = &self.doing;
        let seconds = began.elapsed().as_secs_f64();
        let values = self.logbook.values_in_words();
        self.conductor.job.progress.send_replace(Progress {
            // Nobody knows how long a step will take, but progress must grow.
            done: self.steps_done as f64 + (seconds + 0.001) / (seconds + 600.0),
            total: Some(self.plan.steps_run() as f64),
            message: if values.is_empty() { doing.clone() } else { format!("{doing} ({values})") },
        });
    }
}
