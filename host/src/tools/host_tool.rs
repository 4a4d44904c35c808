//! A tool with the function that runs it.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use labgate_model::Failure;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::pipeline::{Call, Reply, Tool};
use crate::plugin::manifest::ToolKind;

pub type Handler = Arc<dyn Fn(Arc<Call>) -> BoxFuture<'static, Result<Reply, Failure>> + Send + Sync>;

pub struct HostTool {
    pub tool: Tool,
    pub handler: Handler,
}

impl HostTool {
    /// Its own arguments are the fields of `A`.
    pub fn new<A, F>(
        name: &str,
        kind: ToolKind,
        description: &str,
        run: impl Fn(Arc<Call>, A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: JsonSchema + DeserializeOwned,
        F: Future<Output = Result<Reply, Failure>> + Send + 'static,
    {
        let handler: Handler = Arc::new(move |call| match serde_json::from_value(call.own_arguments()) {
            Ok(arguments) => run(call, arguments).boxed(),
            Err(error) => std::future::ready(Err(Failure::new(format!("bad arguments: {error}")))).boxed(),
        });
        Self { tool: Tool::host::<A>(name, kind, description), handler }
    }

    /// One whose function is also given `shared`.
    pub fn sharing<S, A, F>(
        name: &str,
        kind: ToolKind,
        description: &str,
        shared: &Arc<S>,
        run: fn(Arc<S>, Arc<Call>, A) -> F,
    ) -> Self
    where
        S: Send + Sync + 'static,
        A: JsonSchema + DeserializeOwned + 'static,
        F: Future<Output = Result<Reply, Failure>> + Send + 'static,
    {
        let shared = shared.clone();
        Self::new(name, kind, description, move |call, arguments| run(shared.clone(), call, arguments))
    }

    pub fn marked(self, mark: impl FnOnce(Tool) -> Tool) -> Self {
        Self { tool: mark(self.tool), ..self }
    }
}
