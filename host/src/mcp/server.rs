//! The bench as an MCP server. rmcp gives each client the form of its own protocol revision.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::bench::{self, Bench, Caller, Reply};
use crate::plan::Failure;
use crate::plugin::manifest::ToolKind;
use crate::text::excerpt;

/// Serves one client until it goes.
pub async fn serve<R, W>(bench: Arc<Bench>, input: R, output: W) -> anyhow::Result<()>
where
    R: AsyncRead + Send + Unpin + 'static,
    W: AsyncWrite + Send + Unpin + 'static,
{
    match Server(bench).serve((input, output)).await {
        Ok(running) => _ = running.waiting().await?,
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

struct Server(Arc<Bench>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("labgate", env!("CARGO_PKG_VERSION")))
            .with_instructions(self.0.instructions())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.tools().map(|tool| describe(tool)).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.0.tool(&request.name).map_err(|failure| ErrorData::invalid_params(failure.message, None))?;
        let client = context.client_info().map(|client| format!("{}/{}", client.name, client.version));
        let initiator = format!("mcp:{}", excerpt(client.as_deref().unwrap_or("unnamed"), 100));
        let caller = Caller { initiator, cancel: context.ct.clone() };
        Ok(result(self.0.call(tool, request.arguments.unwrap_or_default(), caller).await).into())
    }
}

fn describe(tool: &bench::Tool) -> Tool {
    let annotations =
        ToolAnnotations::new().read_only(tool.read_only).destructive(tool.kind == ToolKind::Change).open_world(false);
    let schema = tool.schema().as_object().cloned().unwrap_or_default();
    Tool::new(tool.name.clone(), tool.description.clone(), schema).with_annotations(annotations)
}

/// An error is text alone, since clients drop or misreport structured content beside it.
fn result(result: Result<Reply, Failure>) -> CallToolResult {
    match result {
        Ok(reply) => CallToolResult::structured(reply.json.into()),
        Err(failure) => CallToolResult::error(vec![ContentBlock::text(json!(failure).to_string())]),
    }
}
