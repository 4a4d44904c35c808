//! The bench as an MCP server. rmcp gives each client the form of its own protocol revision.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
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

use super::arrival::InOrder;
use super::elicit::{Asked, Elicitations};
use super::framing;
use crate::bench::{self, Bench, Caller, Progress, Reply, Turn};
use crate::gate::{Question, Via};
use labgate_model::Failure;
use labgate_model::text::excerpt;

/// Serves one client until it goes.
pub async fn serve<R, W>(bench: Arc<Bench>, input: R, output: W) -> anyhow::Result<()>
where
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    let input = framing::bounded(bench.clone(), input);
    let transport = InOrder::new(AsyncRwTransport::new_server(input, output), bench.clone());
    match (Server { bench, elicitations: Elicitations::default() }).serve(transport).await {
        Ok(running) => _ = running.waiting().await?,
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

struct Server {
    bench: Arc<Bench>,
    elicitations: Elicitations,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("labgate", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.bench.instructions())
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
        Ok(ListToolsResult::with_all_items(self.bench.tools().map(|tool| describe(tool)).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool =
            self.bench.tool(&request.name).map_err(|failure| ErrorData::invalid_params(failure.message, None))?;
        // It passes on structured content alone where there is any, and so would lose a picture.
        let drops_pictures = context.client_info().is_some_and(|client| client.name == "codex-mcp-client");
        let result = |reply| result(reply, drops_pictures);
        let client = context.client_info().map(|client| format!("{}/{}", client.name, client.version));
        let initiator = format!("mcp:{}", excerpt(client.as_deref().unwrap_or("unnamed"), 100));
        let mut answered = self.elicitations.answered_by(&request);
        let arguments = request.arguments.unwrap_or_default();
        loop {
            let was_answered = answered.is_some();
            if let Some((question, Some(yes))) = answered.take()
                && let Err(failure) = self.take_answer(&initiator, &question, yes).await
            {
                return Ok(result(Err(failure)).into());
            }
            let (progress, reports) = watch::channel(Progress::default());
            let (initiator, cancel) = (initiator.clone(), context.ct.clone());
            let turn = context.extensions.get::<Turn>().cloned().unwrap_or_default();
            let caller = Caller { initiator, cancel, progress: Some(progress), turn, ..Caller::default() };
            let reply = tokio::select! {
                reply = self.bench.call(tool.clone(), arguments.clone(), caller.clone()) => reply,
                never = forward(reports, &context) => match never {},
            };
            // If the bench has changed since the person was asked, that goes back to the agent, not round in circles.
            let Some(question) = crate::lock(&caller.question).take().filter(|_| !was_answered) else {
                return Ok(result(reply).into());
            };
            match self.elicitations.ask(&question, &context).await {
                Asked::Answered(yes) => answered = Some((question, Some(yes))),
                Asked::Later(input_required) => return Ok((*input_required).into()),
                Asked::Not => return Ok(result(reply).into()),
            }
        }
    }
}

impl Server {
    async fn take_answer(&self, initiator: &str, question: &Question, yes: bool) -> Result<(), Failure> {
        let scribe = self.bench.scribe(initiator);
        match bench::answer(&scribe, &self.bench.approvals, question, Via::Elicitation, yes).await {
            Ok(()) if yes => Ok(()),
            Ok(()) => Err(Failure::new("the user did not approve it, and nothing was sent. Do not ask again unbidden")
                .with("reasons", &question.reasons)),
            Err(error) => Err(Failure::new(format!("nothing was sent, as the answer cannot be used: {error}"))),
        }
    }
}

/// Passes a call's progress on, if the client has asked for it, at most ten times a second.
async fn forward(mut reports: watch::Receiver<Progress>, context: &RequestContext<RoleServer>) -> Infallible {
    while let Some(token) = context.meta.get_progress_token()
        && reports.changed().await.is_ok()
        && !context.ct.is_cancelled()
    {
        let Progress { done, total, message } = reports.borrow_and_update().clone();
        let mut notification = ProgressNotificationParam::new(token, done).with_message(message);
        notification.total = total;
        let _ = context.peer.notify_progress(notification).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    std::future::pending().await
}

fn describe(tool: &bench::Tool) -> Tool {
    let annotations = ToolAnnotations::new().read_only(tool.read_only).destructive(tool.destructive).open_world(false);
    let schema = tool.portable_schema().as_object().cloned().unwrap_or_default();
    let mut described = Tool::new(tool.name.clone(), tool.description.clone(), schema).with_annotations(annotations);
    if tool.has_raw_results() {
        // Claude Code moves a result of over 50,000 characters into a file, unless the tool asks for more, up to this.
        described.meta = serde_json::from_value(json!({"anthropic/maxResultSizeChars": 500_000})).ok();
    }
    described
}

/// An error is text alone, since clients drop or misreport structured content beside it.
fn result(result: Result<Reply, Failure>, drops_pictures: bool) -> CallToolResult {
    match result {
        Ok(Reply { json, images }) => {
            let mut result = CallToolResult::structured(json.into());
            result.structured_content.take_if(|_| drops_pictures && !images.is_empty());
            result
                .content
                .extend(images.iter().map(|png| ContentBlock::image(BASE64_STANDARD.encode(png), "image/png")));
            result
        }
        Err(failure) => CallToolResult::error(vec![ContentBlock::text(json!(failure).to_string())]),
    }
}
