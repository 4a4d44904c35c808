//! Giving each call its turn as it comes off the wire. After that, rmcp runs requests in no particular order.

use std::sync::Arc;

use rmcp::RoleServer;
use rmcp::model::{ClientRequest, JsonRpcMessage};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;

use crate::bench::{Bench, Queue};

pub struct InOrder<T> {
    inner: T,
    bench: Arc<Bench>,
    queue: Queue,
}

impl<T> InOrder<T> {
    pub fn new(inner: T, bench: Arc<Bench>) -> Self {
        Self { inner, bench, queue: Queue::default() }
    }
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for InOrder<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.inner.send(item)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let mut message = self.inner.receive().await?;
        if let JsonRpcMessage::Request(request) = &mut message
            && let ClientRequest::CallToolRequest(call) = &mut request.request
            && let Ok(tool) = self.bench.tool(&call.params.name)
        {
            let turn =
                self.queue.join(&self.bench, &tool, call.params.arguments.as_ref().unwrap_or(&Default::default()));
            call.extensions.insert(turn);
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}
