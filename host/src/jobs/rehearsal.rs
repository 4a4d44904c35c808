//! Judging a job's changes before any is sent, each from where those before it would leave the bench.

use std::collections::BTreeMap;
use std::sync::Arc;

use labgate_model::{Decision, Failure, Object, Signal, Value};
use serde_json::json;

use super::conductor::Conductor;
use crate::gate::Judgement;
use crate::instruments::Instrument;
use crate::pipeline::{Call, Hazard, PredictedState};

/// Nobody can read more, and their approval must fit in a record.
const MAX_HAZARDS: usize = 1000;

#[derive(Default)]
pub struct Rehearsal {
    pub predicted: PredictedState,
    /// What needs approval, each with the first step that has it.
    pub hazards: Vec<(String, Hazard)>,
    /// Whether a change or a wait has come, after which the measurements are not those of now.
    pub has_moved: bool,
    /// The least, the most and the unit of each number that is set.
    extremes: BTreeMap<Signal, (f64, f64, String)>,
}

pub struct Judged {
    pub call: Arc<Call>,
    pub instrument: Arc<Instrument>,
    pub judgement: Judgement,
}

impl Rehearsal {
    /// None for a call that turns out to change nothing. `place` names the step.
    pub async fn change(
        &mut self,
        conductor: &mut Conductor,
        place: &str,
        tool: &str,
        arguments: Object,
    ) -> Result<Option<Judged>, Failure> {
        let tried = dry_run(conductor, tool, arguments.clone(), self.predicted.clone()).await;
        let Some(mut judged) = tried.map_err(|failure| failure.about(place))? else { return Ok(None) };
        if self.has_moved && judged.judgement.decision() > Decision::Warn && judged.has_read_measurement() {
            let blind = dry_run(conductor, tool, arguments, self.predicted.blind()).await;
            let blind = blind.map_err(|failure| failure.about(place))?;
            if let Some(blind) = blind.filter(|it| it.judgement.decision() < judged.judgement.decision()) {
                let reason = format!("{place} depends on a measurement, so the rules decide on it when it is due");
                conductor.warn("undecided", reason, None);
                judged = blind;
            }
        }
        let Judged { call, instrument, judgement } = &judged;
        if judgement.decision() == Decision::Deny {
            let refusal = judgement.clone().pass(None).err().unwrap_or_else(|| Failure::new("refused"));
            conductor.call.facts().judgement = Some(judgement.clone());
            conductor.call.facts().instrument = Some(instrument.clone());
            return Err(refusal.about(&instrument.alias).about(place));
        }
        let hazard = call.facts().hazard.take();
        hazard.map_or(Ok(()), |hazard| self.note_hazard(place, hazard))?;
        self.predicted.apply(&instrument.alias, &judgement.effects().collect::<Vec<_>>());
        self.has_moved = true;
        for effect in judgement.effects() {
            let channel = (instrument.endpoint.clone(), effect.channel.clone());
            if !conductor.driven.contains(&channel) {
                conductor.driven.push(channel);
            }
            if let Value::Number(number) = effect.value {
                let signal = Signal::new(&instrument.alias, &effect.channel, &effect.quantity);
                let (min, max, _) = self.extremes.entry(signal).or_insert((number, number, effect.unit.clone()));
                (*min, *max) = (min.min(number), max.max(number));
            }
        }
        Ok(Some(judged))
    }

    fn note_hazard(&mut self, place: &str, hazard: Hazard) -> Result<(), Failure> {
        let is_same =
            |known: &Hazard| known.key == hazard.key && known.setpoints_in_words() == hazard.setpoints_in_words();
        if self.hazards.iter().any(|(_, known)| is_same(known)) {
            return Ok(());
        } else if self.hazards.len() >= MAX_HAZARDS {
            return Err(Failure::new(format!("more steps need approval than the limit of {MAX_HAZARDS}; split it up")));
        }
        self.hazards.push((place.into(), hazard));
        Ok(())
    }

    /// For the result of a dry run.
    pub fn findings(&self) -> Object {
        let extremes = self.extremes.iter().map(|(Signal { instrument, channel, quantity }, (min, max, unit))| {
            json!({"instrument": instrument, "channel": channel, "quantity": quantity, "min": min, "max": max, "unit": unit})
        });
        let mut findings = Object::from_iter([
            ("dry_run".into(), true.into()),
            ("ok".into(), self.hazards.is_empty().into()),
            ("extremes".into(), extremes.take(40).collect()),
        ]);
        let asked = self.hazards.iter().take(10).map(|(place, it)| json!({"step": place, "reasons": it.reasons}));
        findings.extend((!self.hazards.is_empty()).then(|| ("needs_approval".into(), asked.collect())));
        findings
    }
}

async fn dry_run(
    conductor: &mut Conductor,
    tool: &str,
    arguments: Object,
    predicted: PredictedState,
) -> Result<Option<Judged>, Failure> {
    let (call, _) = conductor.invoke(tool, arguments, Some(predicted)).await?;
    let facts = call.facts();
    let found = facts.instrument.clone().zip(facts.judgement.clone());
    Ok(found.map(|(instrument, judgement)| Judged { call: call.clone(), instrument, judgement }))
}

impl Judged {
    fn has_read_measurement(&self) -> bool {
        self.judgement.readings().iter().any(|reading| {
            let instrument = self.call.bench().instruments.get(&reading.instrument).unwrap_or(&self.instrument);
            let read = &reading.observation;
            instrument.profile().quantity(&read.channel, &read.quantity).is_ok_and(|(_, it)| !it.settable)
        })
    }
}
