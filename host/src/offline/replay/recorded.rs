//! A plan as its record holds it.

use labgate_ledger::{Phase, Record};
use labgate_model::event::{Channels, KEY, RecordedStep};
use labgate_model::scpi::Table;
use labgate_model::text::excerpt;
use labgate_model::{Action, Deadline, Identity, Reading, Recollection, RecordedTimeOn, Step, Unread, Verdict};

/// An event that has all that a replay needs.
pub struct Recorded {
    pub node_alias: String,
    pub instrument: Identity,
    pub treated_as: Option<String>,
    pub driver: Option<String>,
    pub channels: Option<Channels>,
    steps: Vec<RecordedStep>,
    pub plan_time: jiff::Timestamp,
    pub verdicts: Vec<Verdict>,
    pub deadlines: Vec<Deadline>,
    pub observations: Vec<Reading>,
    pub history: Vec<Recollection>,
    pub time_on: Vec<RecordedTimeOn>,
    pub unread: Vec<Unread>,
}

impl Recorded {
    pub fn is_plan(record: &Record) -> bool {
        matches!(record.phase(), Some(Phase::Accepted | Phase::Refused)) && record.get(KEY.steps).is_some()
    }

    pub fn read(record: &Record) -> Result<Self, String> {
        let event = record.event();
        let lacks = |key: &str| format!("its record is not complete: missing field `{key}`");
        Ok(Self {
            node_alias: event.alias.ok_or_else(|| lacks(KEY.alias))?,
            instrument: event.identity.ok_or_else(|| lacks(KEY.identity))?,
            treated_as: event.treated_as,
            driver: event.driver,
            channels: event.channels,
            steps: match event.steps.ok_or_else(|| lacks(KEY.steps))? {
                steps if steps.iter().all(|step| step.effects.is_some()) => steps,
                _ => return Err(lacks("effects")),
            },
            plan_time: event.plan_time.ok_or_else(|| lacks(KEY.plan_time))?,
            verdicts: event.verdicts.ok_or_else(|| lacks(KEY.verdicts))?,
            deadlines: event.deadlines,
            observations: event.observations.ok_or_else(|| lacks(KEY.observations))?,
            history: event.history,
            time_on: event.time_on,
            unread: event.unread,
        })
    }

    pub fn is_opcua(&self) -> bool {
        self.steps.iter().any(|step| step.opcua.is_some())
    }

    /// With the effects that the driver gave then.
    pub fn steps(&self, table: &Table) -> Result<Vec<Step>, String> {
        let step = |RecordedStep { text, effects, opcua, .. }: &RecordedStep| {
            let action = match opcua {
                Some(operation) => Action::Opcua(operation.clone()),
                None => {
                    let parsed = table.parse(text).ok().and_then(|commands| commands.into_iter().next());
                    Action::Scpi(
                        parsed.ok_or_else(|| format!("today's driver does not take `{}`", excerpt(text, 100)))?,
                    )
                }
            };
            Ok(Step { action, effects: effects.clone().unwrap_or_default() })
        };
        self.steps.iter().map(step).collect()
    }
}
