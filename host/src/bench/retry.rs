//! Never twice: a repeated `request_id`, a step whose outcome is unknown, and a change whose process died.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::lease::Leases;
use super::underway::Underway;
use super::{Bench, Call, Reply, Session};
use crate::compat;
use crate::recall::{Claim, Memory};
use labgate_ledger::{Mark, Phase, Record};
use labgate_model::text::excerpt;
use labgate_model::{Action, Decision, Effect, Failure, Object, Observation, Step, Value as Held, Verdict, is_within};

const MAX_PRESENT_VALUES: usize = 60;

/// The keys that an outcome takes over from its `accepted` record.
const CARRIED: [&str; 15] = [
    "operator",
    "node_alias",
    "server_url",
    "endpoint",
    "instrument",
    "simulated",
    "operation",
    "params",
    "job_id",
    "request_id",
    "labels",
    "device_browse_name",
    "unit_browse_name",
    "template_name",
    "sample_context",
];

impl Bench {
    /// Asks the ledger about the past.
    pub(super) fn remember<T>(&self, ask: impl FnOnce(&Memory) -> T) -> Result<T, Failure> {
        tokio::task::block_in_place(|| self.recall.with(ask)).map_err(unreadable)
    }

    /// Gives an outcome to each change that a dead process has left without one. A change that is under way in a live
    /// process is told apart by its lease.
    pub(super) async fn recover(&self) -> Result<(), Failure> {
        let endpoints: Vec<String> = self.remember(|past| past.unfinished().map(|(at, _)| at.into()).collect())?;
        for endpoint in endpoints {
            let leases = Leases::new(&self.home, &endpoint);
            if let Some(lease) = leases.take(Duration::from_millis(500), &Default::default()).await? {
                self.close_orphans(&endpoint)?;
                drop(lease);
                leases.release(true).await;
            }
        }
        Ok(())
    }

    /// Only for one who holds the endpoint's lease.
    pub(super) fn close_orphans(&self, endpoint: &str) -> Result<(), Failure> {
        let orphans: Vec<Mark> =
            self.remember(|past| past.unfinished().filter(|(at, _)| *at == endpoint).map(|it| it.1).collect())?;
        for orphan in orphans {
            // A damaged record is left for `witness verify` to report.
            let Some(accepted) = self.ledger.record_at(orphan).map_err(unreadable)? else { continue };
            if Underway::is_alive(&self.ledger, accepted.sha256()) {
                continue;
            }
            let carried = CARRIED.into_iter().filter_map(|key| Some((key.to_owned(), accepted.get(key)?.clone())));
            let steps = accepted.get("steps").and_then(Value::as_array).into_iter().flatten();
            let steps = steps.map(|step| json!({"text": step["text"], "status": "unknown", "message": DIED}));
            let mut outcome: Object = carried.collect();
            outcome.insert("initiator".into(), "labgate".into());
            outcome.insert("accepted_sha256".into(), accepted.sha256().into());
            outcome.insert("steps".into(), steps.collect());
            tokio::task::block_in_place(|| self.ledger.append(Phase::Unknown, &outcome)).map_err(unreadable)?;
        }
        Ok(())
    }
}

const DIED: &str = "labgate ended before it had recorded the outcome";

fn unreadable(error: labgate_ledger::Error) -> Failure {
    Failure::new(format!(
        "nothing was sent, as the ledger cannot be written or read: {error}. emergency_stop works without it"
    ))
}

/// What the first call with this `request_id` gave, if there was one, and apart from that what the instrument holds now.
pub async fn first_result(call: &Call, session: &Arc<Session>) -> Result<Option<Reply>, Failure> {
    if call.text("request_id").is_some() {
        call.bench.close_orphans(&session.instrument.endpoint)?;
    }
    let Some(mut first) = First::find(call)? else { return Ok(None) };
    let mut result = std::mem::take(&mut first.result);
    result.extend(first.accepted.get("deadlines").map(|deadlines| ("deadlines".into(), deadlines.clone())));
    let lasting = compat::LASTING_KEYS.into_iter().filter_map(|key| Some((key.into(), result.get(key)?.clone())));
    let mut json: Object = lasting.collect();
    json.insert("first_result".into(), result.into());
    let mut present = Vec::new();
    if let Err(failure) = read_present(session, &first.effects(), &mut present).await {
        let why = format!("the present state could not be read: {}", excerpt(&failure.message, 500));
        json.insert("present_state_error".into(), why.into());
    }
    json.insert("present_state".into(), json!(present));
    first.reply(json).map(Some)
}

/// The same for a sweep, whose result is a record of the past in any case. No instrument is read.
pub fn recorded_result(call: &Call) -> Result<Option<Reply>, Failure> {
    let Some(mut first) = First::find(call)? else { return Ok(None) };
    let mut json = std::mem::take(&mut first.result);
    let why = "the present state was not read: this is the first call's result, and the bench may have changed since";
    json.insert("present_state_error".into(), why.into());
    first.reply(json).map(Some)
}

/// Reads the channels that the effects reach, the quantities that they set first, up to the first failure.
async fn read_present(session: &Arc<Session>, effects: &[Effect], into: &mut Vec<Observation>) -> Result<(), Failure> {
    session.reconnect().await?;
    let profile = session.instrument.profile();
    let is_reached = |channel: &str| effects.iter().any(|effect| is_within(channel, &effect.channel));
    let channels = profile.channels.iter().flatten().filter(|channel| is_reached(&channel.name));
    let mut wanted: Vec<_> = channels.flat_map(|it| it.quantities.iter().map(move |q| (&it.name, &q.name))).collect();
    if wanted.is_empty() {
        return Err(Failure::new("the driver declares no quantity for what the call changed; use a reading tool"));
    }
    wanted.sort_by_key(|(channel, name)| !effects.iter().any(|it| it.channel == **channel && it.quantity == **name));
    for (channel, quantity) in wanted.into_iter().take(MAX_PRESENT_VALUES) {
        into.push(session.observe(channel, quantity).await?);
    }
    session.vouch().await.inspect_err(|_| into.clear())
}

/// The first call with a `request_id`, as far as the ledger tells it at this moment.
struct First {
    accepted: Record,
    result: Object,
    /// Of its outcome, unless the result tells all.
    steps: Option<Value>,
    error: Option<String>,
}

impl First {
    fn find(call: &Call) -> Result<Option<Self>, Failure> {
        let Some(id) = call.text("request_id").filter(|_| !call.flag("dry_run")) else { return Ok(None) };
        let Some(Claim { accepted, outcome, result }) = call.bench.remember(|past| past.claim(id))? else {
            return Ok(None);
        };
        let read =
            |mark: Option<Mark>| mark.map_or(Ok(None), |mark| call.bench.ledger.record_at(mark)).map_err(unreadable);
        let accepted = read(Some(accepted))?.filter(|it| is_same_call(call, it)).ok_or_else(|| taken(id))?;
        crate::lock(&call.facts).needs_no_refusal = true;
        let outcome = read(outcome)?;
        let result = read(result)?;
        let error = match outcome.as_ref().and_then(Record::phase) {
            Some(Phase::Completed | Phase::Ended) => result.as_ref().and_then(|result| result.text("error")),
            Some(Phase::Failed) => outcome.as_ref().and_then(|outcome| outcome.text("error")).or(Some("it failed")),
            _ => Some("it is unknown whether it took effect; read the state before going on"),
        };
        let steps = json!(outcome.as_ref().and_then(|outcome| outcome.get("steps")));
        Ok(Some(Self {
            accepted,
            result: result.as_ref().and_then(|it| it.get("result")?.as_object().cloned()).unwrap_or_default(),
            steps: (error.is_some() || result.is_none()).then_some(steps),
            error: error.map(Into::into),
        }))
    }

    fn effects(&self) -> Vec<Effect> {
        let steps = self.accepted.get("steps").and_then(Value::as_array).into_iter().flatten();
        steps.filter_map(|step| Vec::<Effect>::deserialize(&step["effects"]).ok()).flatten().collect()
    }

    fn reply(self, mut json: Object) -> Result<Reply, Failure> {
        json.remove("error");
        json.insert("repeated".into(), true.into());
        json.insert("first_call_time".into(), json!(self.accepted.get("timestamp_utc")));
        json.insert("witness_hash".into(), self.accepted.sha256().into());
        json.extend(self.steps.map(|steps| ("steps".into(), steps)));
        json.extend(self.accepted.get("verdicts").map(|verdicts| ("verdicts".into(), verdicts.clone())));
        match self.error {
            None => Ok(Reply::new(json)),
            Some(error) => Err(Failure {
                message: format!("nothing was sent now, as this request_id has been used. The first time, {error}"),
                detail: json,
            }),
        }
    }
}

pub fn taken(id: &str) -> Failure {
    Failure::new(format!(
        "the request_id `{}` belongs to a call with another tool or other arguments; give each change its own",
        excerpt(id, 60)
    ))
}

fn is_same_call(call: &Call, accepted: &Record) -> bool {
    let canonical = |mut arguments: Object| {
        arguments.remove("dry_run");
        serde_json_canonicalizer::to_vec(&arguments).ok()
    };
    accepted.text("operation") == Some(&call.tool.name)
        && accepted.get("params").and_then(Value::as_object).cloned().and_then(canonical)
            == call.recordable_arguments().as_object().cloned().and_then(canonical)
}

/// The host's own verdict on sending a step again that may have taken effect already.
pub fn doubt(call: &Call, session: &Arc<Session>, steps: &[Step]) -> Result<Option<Verdict>, Failure> {
    let endpoint = &session.instrument.endpoint;
    call.bench.close_orphans(endpoint)?;
    let risky: Vec<String> = steps.iter().filter(|step| !is_absolute(step)).map(|it| it.action.to_string()).collect();
    if risky.is_empty() {
        return Ok(None);
    }
    let doubted = call.bench.remember(|past| risky.iter().find(|step| past.doubts(endpoint, step)))?;
    Ok(doubted.map(|step| {
        let reason = format!("`{}` was sent before, and it is unknown whether it took effect", excerpt(step, 200));
        Verdict::new(Decision::Ask, "repeat-after-unknown", reason)
            .suggest("read the instrument's state, and repeat the step only if it did not happen")
    }))
}

/// Whether sending it twice does no more than sending it once.
fn is_absolute(step: &Step) -> bool {
    let is_plain = |effect: &Effect| matches!(&effect.kind[..], "set" | "switch") && effect.value != Held::Unknown;
    let is_repeatable = match &step.action {
        // A method's argument may be a difference, whatever the value that it leads to.
        Action::Opcua(call) if call.method.is_some() => call.values.is_empty() && !step.effects.is_empty(),
        _ => true,
    };
    is_repeatable && step.effects.iter().all(is_plain)
}
