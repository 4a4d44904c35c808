//! Putting a question to the client's user. Up to revision 2025-11-25 the server sends a request of its own. Since
//! 2026-07-28 it returns the question as the call's result, and the client calls again with the answer.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitationSchema, InputRequest, InputRequiredResult,
    ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde_json::{Value, json};

use crate::safety::Question;

const KEY: &str = "approval";
const PATIENCE: Duration = Duration::from_secs(30 * 60);
/// A longer question may be cut by the client, and nobody should approve what they have not seen.
const MAX_MESSAGE_BYTES: usize = 16_000;
const MAX_WAITING: usize = 100;

pub enum Asked {
    Answered(bool),
    /// The answer comes with a later call.
    Later(Box<InputRequiredResult>),
    /// The client cannot ask, has failed to, or has closed the question unanswered.
    Not,
}

/// The questions that were returned to the client. Its `requestState` is only a random key into these, so it can be
/// neither forged nor used twice.
#[derive(Default)]
pub struct Elicitations(Mutex<HashMap<String, Question>>);

impl Elicitations {
    pub async fn ask(&self, question: &Question, context: &RequestContext<RoleServer>) -> Asked {
        let message = match question.prompt {
            None => format!("labgate needs your approval before it sends this.\n\n{question}"),
            Some(_) => format!("A procedure is waiting for you. If you decline, it ends.\n\n{question}"),
        };
        let offered = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        if !offered.is_some_and(|it| it.form.is_some() || it.url.is_none()) || message.len() > MAX_MESSAGE_BYTES {
            return Asked::Not;
        }
        // Some clients accept a form with no fields without showing it.
        let requested_schema = ElicitationSchema::builder()
            .required_bool_with("approve", |field| field.title(question.offer()))
            .build_unchecked();
        let form = ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema };
        if context.protocol_version().is_some_and(|it| it.as_str() >= ProtocolVersion::V_2026_07_28.as_str()) {
            return self.ask_later(question, form).map_or(Asked::Not, |result| Asked::Later(Box::new(result)));
        }
        let request = context.peer.create_elicitation_with_timeout(form, Some(PATIENCE));
        match context.ct.run_until_cancelled(request).await {
            Some(Ok(answer)) => choice(&json!(answer)).map_or(Asked::Not, Asked::Answered),
            _ => Asked::Not,
        }
    }

    fn ask_later(&self, question: &Question, form: ElicitRequestParams) -> Option<InputRequiredResult> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).ok()?;
        let mut waiting = crate::lock(&self.0);
        waiting.retain(|_, other| other.is_open() && other.id != question.id);
        (waiting.len() < MAX_WAITING).then(|| waiting.insert(hex::encode(key), question.clone()))?;
        let requests = [(KEY.to_owned(), InputRequest::Elicitation(ElicitRequest::new(form)))];
        Some(InputRequiredResult::new(Some(requests.into()), Some(hex::encode(key))))
    }

    /// The question that a call comes back with, and its [`choice`].
    pub fn answered_by(&self, request: &CallToolRequestParams) -> Option<(Question, Option<bool>)> {
        let answer = request.input_responses.as_ref()?.get(KEY)?;
        let question = crate::lock(&self.0).remove(request.request_state.as_ref()?)?;
        Some((question, choice(answer)))
    }
}

/// Whether the user said yes. None if they made no choice: some clients cancel a question without showing it.
fn choice(answer: &Value) -> Option<bool> {
    (answer["action"] != "cancel").then(|| answer["action"] == "accept" && answer["content"]["approve"] == true)
}
