//! The other end of the local socket.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

/// Above the largest MCP message, with every character escaped.
const MAX_LINE_BYTES: u64 = 40 << 20;
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

/// Sending never waits. What can pile up is bounded by the calls in flight.
pub struct Outbox<Out>(mpsc::UnboundedSender<Option<Out>>);

impl<Out> Clone for Outbox<Out> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Out> Outbox<Out> {
    pub fn send(&self, message: Out) {
        let _ = self.0.send(Some(message));
    }
}

/// The connection is closed when this is dropped.
pub struct Peer<In, Out> {
    pub outbox: Outbox<Out>,
    inbox: mpsc::Receiver<In>,
    written: Arc<AtomicU64>,
    writer: Option<AbortOnDropHandle<()>>,
    _reader: AbortOnDropHandle<()>,
}

impl<In: DeserializeOwned + Send + 'static, Out: Serialize + Send + 'static> Peer<In, Out> {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (input, mut output) = tokio::io::split(stream);
        let (arrived, inbox) = mpsc::channel(16);
        let reader = tokio::spawn(async move {
            let mut input = BufReader::with_capacity(64 << 10, input);
            while let Some(message) = read(&mut input).await
                && arrived.send(message).await.is_ok()
            {}
        });
        let (outbox, mut outgoing) = mpsc::unbounded_channel::<Option<Out>>();
        let written = Arc::new(AtomicU64::new(0));
        let count = written.clone();
        let writer = tokio::spawn(async move {
            while let Some(message) = outgoing.recv().await.flatten() {
                let Ok(mut line) = serde_json::to_vec(&message) else { break };
                line.push(b'\n');
                if output.write_all(&line).await.is_err() {
                    break;
                }
                count.fetch_add(1, Ordering::SeqCst);
            }
        });
        let writer = Some(AbortOnDropHandle::new(writer));
        Self { outbox: Outbox(outbox), inbox, written, writer, _reader: AbortOnDropHandle::new(reader) }
    }

    pub fn send(&self, message: Out) {
        self.outbox.send(message);
    }

    /// None once the other end has gone, or has said what cannot be read.
    pub async fn next(&mut self) -> Option<In> {
        self.inbox.recv().await
    }

    /// Ends the sending, and gives how many messages have left whole. No later one can have been acted on.
    pub async fn finish(&mut self) -> u64 {
        let _ = self.outbox.0.send(None);
        if let Some(writer) = self.writer.take() {
            let _ = tokio::time::timeout(FLUSH_PATIENCE, writer).await;
        }
        self.written.load(Ordering::SeqCst)
    }
}

async fn read<In: DeserializeOwned>(input: &mut (impl AsyncBufReadExt + Unpin)) -> Option<In> {
    let mut line = Vec::new();
    input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.ok()?;
    serde_json::from_slice(line.strip_suffix(b"\n")?).ok()
}
