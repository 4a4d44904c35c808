//! Asking a person. An *ask* sends nothing; once it is approved, the same call passes when it is made again.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::call::Call;
use super::held::Held;
use crate::gate::{Checked, Judgement};
use crate::records::{News, Topic};
use crate::safety::Question;
use labgate_model::{Decision, Failure, Reading, Via, is_within};

const MAX_SETPOINTS: usize = 200;

/// Lets a plan through if no rule objects, or if a person has approved just this plan.
pub async fn pass(call: &Call, held: &Held, mut judgement: Judgement) -> Result<Checked, Failure> {
    if judgement.decision() != Decision::Ask {
        return judgement.pass(None);
    }
    let setpoints = state_of_channels(held, &judgement).await?;
    let mut question = question(call, held, &judgement, &setpoints);
    judgement.rely_on(setpoints);
    let approvals = &call.lab().approvals;
    let policy = &call.bench().config.ask;
    let refusal = match judgement.pass(approvals.find(&question, policy)) {
        Ok(checked) => return Ok(checked),
        Err(refusal) => refusal,
    };
    let id = question.id.clone();
    let posted = policy.via.contains(&Via::Terminal).then(|| approvals.post(&question));
    question.is_posted = matches!(posted, Some(Ok(())));
    if question.is_posted {
        let alias = &question.alias;
        let text =
            format!("`{}` on {alias} is waiting for approval. Run `labgate approve {id}` to see it.", call.tool.name);
        call.lab().records.announce(News::new(Topic::Approval, Some(alias), text));
    }
    let how = match posted {
        Some(Ok(())) => format!("Ask the operator to run `labgate approve {id}`, then make the same call again."),
        Some(Err(error)) => format!("It cannot be left for `labgate approve`: {error}."),
        None if policy.via.is_empty() => "The operator accepts no approvals on this bench.".into(),
        None => "The operator accepts approvals only through an MCP client that supports elicitation.".into(),
    };
    let refusal = Failure { message: format!("{}\n{how}", refusal.message), ..refusal }.with("approval_id", id);
    call.facts().question = Some(question).filter(|_| policy.via.contains(&Via::Elicitation));
    Err(refusal)
}

/// Whoever approves "output on" approves it at the voltage that is set then, and whoever approves a voltage approves it
/// for an output that is as it is then, whether or not a rule has read that.
async fn state_of_channels(held: &Held, judgement: &Judgement) -> Result<Vec<Reading>, Failure> {
    let (instrument, profile) = (&held.own.instrument, held.own.instrument.profile());
    let changed: Vec<&str> = judgement.effects().filter(|it| !it.switches_off()).map(|it| &it.channel[..]).collect();
    let is_changed = |channel: &str| changed.iter().any(|outer| is_within(channel, outer));
    let channels = profile.channels.iter().flatten().filter(|channel| is_changed(&channel.name));
    let settings = channels.flat_map(|it| it.quantities.iter().filter(|q| q.settable).map(|q| (&it.name, &q.name)));
    let mut readings = Vec::new();
    for (channel, quantity) in settings.take(MAX_SETPOINTS).collect::<Vec<_>>() {
        let observation = held.own.observe(channel, quantity).await?;
        readings.push(Reading { instrument: instrument.alias.clone(), observation });
    }
    Ok(readings)
}

fn question(call: &Call, held: &Held, judgement: &Judgement, setpoints: &[Reading]) -> Question {
    let instrument = &held.own.instrument;
    let identity = instrument.profile().identity.clone();
    let setpoints: Vec<String> = setpoints
        .iter()
        .map(|Reading { observation: it, .. }| format!("{} {} = {} {}", it.channel, it.quantity, it.value, it.unit))
        .collect();
    let asks = || judgement.verdicts().iter().filter(|verdict| verdict.decision == Decision::Ask);
    // A reason may quote a live measurement, which would never come again.
    let hazards: Vec<_> = asks().map(|verdict| (&verdict.rule, &verdict.rule_id)).collect();
    let subject = json!([instrument.alias, instrument.endpoint, identity, judgement.steps(), setpoints, hazards]);
    let digest = hex::encode(Sha256::digest(subject.to_string()));
    Question {
        id: digest[..10].into(),
        digest,
        is_posted: false,
        asked: jiff::Timestamp::now(),
        initiator: call.caller.initiator.clone(),
        alias: instrument.alias.clone(),
        address: instrument.address.to_string(),
        identity,
        description: instrument.config.description.clone(),
        operation: call.tool.name.clone(),
        params: call.recordable_arguments(),
        steps: judgement.steps().iter().map(|step| step.action.to_string()).collect(),
        setpoints,
        reasons: asks().map(|verdict| format!("{}: {}", verdict.rule_id, verdict.reason)).collect(),
    }
}
