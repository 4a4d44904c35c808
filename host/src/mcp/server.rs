//! The bench as an MCP server. rmcp gives each client the form of its own protocol revision.

use std::convert::Infallible;
use std::sync::Arc;

use futures::future::OptionFuture;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CustomRequest, CustomResult, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

use super::arrival::{InOrder, Place};
use super::elicit::{Asked, Elicitations};
use super::framing;
use crate::client::{Asker, Connection, StopRequest, stop_all, stop_named};
use crate::pipeline::Progress;
use crate::records::News;
use crate::safety::Stopped;
use crate::service::protocol::{Answer, Errand, ListedTool, ToolCall};
use crate::tools::STOP;
use labgate_model::text::excerpt;
use labgate_model::{Failure, FailureKind, Object};

/// Serves one client until it goes.
pub async fn serve<R, W>(service: Arc<Connection>, input: R, output: W) -> anyhow::Result<()>
where
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    let input = framing::bounded(service.welcome.borrow().large_tools.clone(), input);
    let transport = InOrder { inner: AsyncRwTransport::new_server(input, output), service: service.clone() };
    match (Server { service: service.clone(), elicitations: Elicitations::default() }).serve(transport).await {
        Ok(running) => {
            let client = running.peer().clone();
            let telling = async {
                let mut trips = service.notices.trips.subscribe();
                loop {
                    tokio::select! {
                        () = service.notices.tools_changed.notified() => drop(client.notify_tool_list_changed().await),
                        Ok(trip) = trips.recv() => tell_of_trip(&client, &trip).await,
                    }
                }
            };
            tokio::select! {
                ended = running.waiting() => drop(ended?),
                () = telling => {}
            }
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

#[expect(deprecated, reason = "no other notification can tell of a trip")]
async fn tell_of_trip(client: &rmcp::Peer<RoleServer>, trip: &News) {
    let message = rmcp::model::LoggingMessageNotificationParam::new(rmcp::model::LoggingLevel::Emergency, json!(trip));
    let _ = client.notify_logging_message(message.with_logger("labgate")).await;
}

struct Server {
    service: Arc<Connection>,
    elicitations: Elicitations,
}

impl ServerHandler for Server {
    #[expect(deprecated, reason = "no other notification can tell of a trip")]
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_logging().enable_tools().enable_tool_list_changed().build(),
        )
        .with_server_info(Implementation::new("labgate", env!("CARGO_PKG_VERSION")))
        .with_instructions(self.service.welcome.borrow().instructions.clone())
    }

    /// A trip is all that it logs, and no level keeps that back.
    #[expect(deprecated, reason = "no other notification can tell of a trip")]
    async fn set_level(
        &self,
        _: rmcp::model::SetLevelRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        Err(framing::refusal(request))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        match self.service.ask(Errand::ListTools).await {
            Answer::Tools(tools) => Ok(ListToolsResult::with_all_items(tools.into_iter().map(describe).collect())),
            other => Err(ErrorData::internal_error(other.into_failure().message, None)),
        }
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut slot = context.extensions.get::<Place>().and_then(Place::take);
        // It passes on structured content alone where there is any, and so would lose a picture.
        let drops_pictures = context.client_info().is_some_and(|client| client.name == "codex-mcp-client");
        let client = context.client_info().map(|client| format!("{}/{}", client.name, client.version));
        let initiator = format!("mcp:{}", excerpt(client.as_deref().unwrap_or("unnamed"), 100));
        let answered = self.elicitations.answered_by(&request);
        let arguments = request.arguments.unwrap_or_default();
        if request.name == STOP {
            return Ok(result(self.stop(&initiator, &arguments).await, Vec::new(), drops_pictures).into());
        }
        // If the bench has changed since the person was asked, that goes back to the agent, not round in circles.
        let follows = answered.as_ref().and_then(|(question, _)| Some(question.prompt.as_ref()?.handle.clone()));
        let mut may_ask = answered.is_none();
        let mut call = ToolCall {
            tool: request.name.chars().take(200).collect(),
            arguments: json!(arguments).to_string(),
            initiator,
            wants_progress: context.meta.get_progress_token().is_some(),
            answer: answered.and_then(|(question, yes)| Some((question.into(), yes?))),
            resumes: None,
            follows,
        };
        loop {
            let slot = slot.take().unwrap_or_else(|| self.service.reserve());
            let (progress, reports) = watch::channel(Progress::default());
            let answer = tokio::select! {
                biased;
                answer = self.service.ask_in(slot, Errand::Call(call.clone()), Some(progress), &context.ct) => answer,
                never = forward(reports, &context) => match never {},
            };
            let failure = match answer {
                Answer::Done { result: json, images_base64, question } => {
                    if let Some(question) = question {
                        match self.elicitations.ask(&question, &context).await {
                            Asked::Answered(yes) => {
                                let follows = question.prompt.as_ref().map(|prompt| prompt.handle.clone());
                                call = ToolCall { answer: Some((question, yes)), resumes: None, follows, ..call };
                                continue;
                            }
                            Asked::Later(input_required) => return Ok((*input_required).into()),
                            Asked::Not => {}
                        }
                    }
                    return Ok(result(Ok(json), images_base64, drops_pictures).into());
                }
                Answer::Failed { failure, kind: FailureKind::UnknownTool, .. } => {
                    return Err(ErrorData::invalid_params(failure.message, None));
                }
                Answer::Failed { failure, question: Some((question, arrival)), .. } if std::mem::take(&mut may_ask) => {
                    match self.elicitations.ask(&question, &context).await {
                        Asked::Answered(yes) => {
                            call = ToolCall { answer: Some((question, yes)), resumes: Some(arrival), ..call };
                            continue;
                        }
                        Asked::Later(input_required) => return Ok((*input_required).into()),
                        Asked::Not => failure,
                    }
                }
                other => other.into_failure(),
            };
            return Ok(result(Err(failure), Vec::new(), drops_pictures).into());
        }
    }
}

impl Server {
    async fn stop(&self, initiator: &str, arguments: &Object) -> Result<Object, Failure> {
        let request = StopRequest::of(arguments);
        let welcome = self.service.welcome.borrow().clone();
        let site = self.service.site.clone().joining(welcome.files);
        let asker = Asker { site: &site, latch: &self.service.latch, initiator, client: Some(welcome.client) };
        let named = OptionFuture::from(request.alias.as_ref().map(|alias| stop_named(&asker, alias))).await.flatten();
        match named {
            Some(stopped) => Stopped { ignored: request.ignored, ..stopped },
            None => Stopped { ignored: request.ignored_for_all(), ..stop_all(&asker).await },
        }
        .into_result()
    }
}

/// Passes a call's progress on, if the client has asked for it.
async fn forward(mut reports: watch::Receiver<Progress>, context: &RequestContext<RoleServer>) -> Infallible {
    while let Some(token) = context.meta.get_progress_token()
        && reports.changed().await.is_ok()
        && !context.ct.is_cancelled()
    {
        let Progress { done, total, message } = reports.borrow_and_update().clone();
        let mut notification = ProgressNotificationParam::new(token, done).with_message(message);
        notification.total = total;
        let _ = context.peer.notify_progress(notification).await;
    }
    std::future::pending().await
}

fn describe(tool: ListedTool) -> Tool {
    let mut annotations = ToolAnnotations::new().read_only(tool.read_only).open_world(false);
    annotations.destructive_hint = (!tool.read_only).then_some(tool.destructive);
    let mut described = Tool::new(tool.name, tool.description, tool.schema).with_annotations(annotations);
    if tool.has_raw_results {
        // Claude Code moves a result of over 50,000 characters into a file, unless the tool asks for more, up to this.
        described.meta = serde_json::from_value(json!({"anthropic/maxResultSizeChars": 500_000})).ok();
    }
    described
}

/// An error is text alone, since clients drop or misreport structured content beside it.
fn result(result: Result<Object, Failure>, images: Vec<String>, drops_pictures: bool) -> CallToolResult {
    match result {
        Ok(json) => {
            let mut result = CallToolResult::structured(json.into());
            result.structured_content.take_if(|_| drops_pictures && !images.is_empty());
            result.content.extend(images.into_iter().map(|png| ContentBlock::image(png, "image/png")));
            result
        }
        Err(failure) => CallToolResult::error(vec![ContentBlock::text(json!(failure).to_string())]),
    }
}
