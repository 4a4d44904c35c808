//! Reading a FileType object (OPC 10000-20).
//!
//! These are the only method calls that pass no rule. So the caller names just the object, the server must confirm that
//! it is a file, and the methods and their arguments are chosen here.

use std::sync::Arc;

use opcua::client::Session;
use opcua::types::{
    AttributeId, CallMethodRequest, NodeClass, NodeId, ObjectTypeId, ReferenceDescription, ReferenceTypeId, Variant,
};

use super::convert;
use super::link::{Link, MAX_SUPERTYPES};
use super::request::{attribute, references};
use super::status::status_name;
use labgate_model::Failure;
use labgate_model::opcua::Sink;

const READ_ONLY: u8 = 1;
/// Below the 65,535 bytes that many stacks allow a byte string.
const BYTES_PER_READ: i32 = 60_000;
const MAX_BYTES: u64 = 256 << 20;
/// Ends a download from a server that hands out a few bytes at a time.
const MAX_READS: usize = 20_000;

impl Link {
    /// Gives the number of bytes.
    pub async fn read_file(&mut self, node: &str, sink: Sink<'_>) -> Result<u64, Failure> {
        let file = convert::node_id(node)?;
        self.check_is_file(&file).await?;
        let parts = self.browse_one(references(&file, ReferenceTypeId::Aggregates, true)).await?;
        let method = |name| part(&parts, NodeClass::Method, name);
        let (open, read, close) = (method("Open")?, method("Read")?, method("Close")?);
        let size = part(&parts, NodeClass::Variable, "Size")?;
        let request = |method_id, arguments| CallMethodRequest {
            object_id: file.clone(),
            method_id,
            input_arguments: Some(arguments),
        };

        let Variant::UInt32(handle) = self.file_call("Open", request(open, vec![READ_ONLY.into()])).await? else {
            return Err(Failure::new("the file's Open returned no handle. Report this to the server's vendor"));
        };
        let mut opened = Opened { session: self.session.clone(), close: Some(request(close, vec![handle.into()])) };
        let copied = self.copy(&size, request(read, vec![handle.into(), BYTES_PER_READ.into()]), sink).await;
        if let Some(close) = opened.close.take() {
            // The bytes are good whatever this answers.
            let _ = self.file_call("Close", close).await;
        }
        copied
    }

    async fn check_is_file(&mut self, node: &NodeId) -> Result<(), Failure> {
        let mut step = references(node, ReferenceTypeId::HasTypeDefinition, true);
        for _ in 0..MAX_SUPERTYPES {
            let Some(found) = self.browse_one(step).await?.pop() else { break };
            if found.node_id.node_id == ObjectTypeId::FileType {
                return Ok(());
            }
            step = references(&found.node_id.node_id, ReferenceTypeId::HasSubtype, false);
        }
        Err(Failure::new("the server does not declare this node a FileType, so none of its methods was called"))
    }

    async fn copy(&mut self, size: &NodeId, read: CallMethodRequest, sink: Sink<'_>) -> Result<u64, Failure> {
        let [size] = self.read_values([attribute(size, AttributeId::Value)]).await?;
        // The standard lets a server not know the size.
        let size = size.try_cast_to::<u64>().ok();
        let too_large = || {
            let most = MAX_BYTES >> 20;
            Failure::new(format!("the file is over the limit of {most} MiB or {MAX_READS} reads. Fetch it another way"))
        };
        if size.is_some_and(|size| size > MAX_BYTES) {
            return Err(too_large());
        }
        let mut total = 0;
        for _ in 0..MAX_READS {
            let Variant::ByteString(piece) = self.file_call("Read", read.clone()).await? else {
                return Err(Failure::new("the file's Read returned no bytes. Report this to the server's vendor"));
            };
            let piece: &[u8] = piece.as_ref();
            total += piece.len() as u64;
            match size {
                Some(size) if total > size || (piece.is_empty() && total < size) => {
                    return Err(Failure::new(format!(
                        "the server sent {total} bytes of a file whose Size is {size}. It may still be writing; try again"
                    )));
                }
                _ if piece.is_empty() => return Ok(total),
                _ if total > MAX_BYTES => break,
                _ => sink(piece)?,
            }
        }
        Err(too_large())
    }

    /// The first output, if there is one.
    async fn file_call(&mut self, name: &str, request: CallMethodRequest) -> Result<Variant, Failure> {
        let reply = self.exchange(self.session.clone().call(vec![request])).await;
        match reply.map_err(|status| self.fault(&format!("a file's {name}"), status))?.pop() {
            Some(result) if result.status_code.is_good() => {
                Ok(result.output_arguments.into_iter().flatten().next().unwrap_or_default())
            }
            other => Err(Failure::new(format!(
                "the server answered the file's {name} with {}. Check this user's rights, or try again",
                other.map_or_else(|| "no result".to_owned(), |result| status_name(result.status_code))
            ))),
        }
    }
}

/// The file's one child with this name in the standard's own namespace.
fn part(parts: &[ReferenceDescription], class: NodeClass, name: &str) -> Result<NodeId, Failure> {
    let mut named = parts.iter().filter(|part| {
        part.node_class == class && part.browse_name.namespace_index == 0 && part.browse_name.name.as_ref() == name
    });
    match (named.next(), named.next()) {
        (Some(only), None) => Ok(only.node_id.node_id.clone()),
        _ => Err(Failure::new(format!("the file has no single standard `{name}`. Report this to the server's vendor"))),
    }
}

/// Closes the file if the call is cancelled: a server cannot write to one that is open.
struct Opened {
    session: Arc<Session>,
    close: Option<CallMethodRequest>,
}

impl Drop for Opened {
    fn drop(&mut self) {
        if let (Some(close), Ok(runtime)) = (self.close.take(), tokio::runtime::Handle::try_current()) {
            let session = self.session.clone();
            runtime.spawn(async move { session.call(vec![close]).await.is_ok() });
        }
    }
}
