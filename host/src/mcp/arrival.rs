//! Giving each call its place as it comes off the wire. After that, rmcp runs requests in no particular order.

use std::sync::{Arc, Mutex};

use rmcp::RoleServer;
use rmcp::model::{ClientRequest, JsonRpcMessage};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;

use crate::client::{Connection, Slot};
use crate::tools::STOP;

/// A request's place, for its handler to take.
#[derive(Clone)]
pub struct Place(Arc<Mutex<Option<Slot>>>);

impl Place {
    pub fn take(&self) -> Option<Slot> {
        crate::lock(&self.0).take()
    }
}

pub struct InOrder<T> {
    pub inner: T,
    pub service: Arc<Connection>,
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
            && call.params.name != STOP
        {
            call.extensions.insert(Place(Arc::new(Mutex::new(Some(self.service.reserve())))));
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}
