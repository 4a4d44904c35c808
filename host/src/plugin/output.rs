//! What a plugin prints. It reaches no stream of the host's; only its end is kept, to explain a failure.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;
use tokio_util::bytes::Bytes;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError};

use labgate_model::text::excerpt;

/// For each call, so that a driver that prints a line in every call can go on for ever.
const MAX_BYTES: usize = 64 << 10;
const KEPT_BYTES: usize = 400;

#[derive(Clone, Default)]
pub struct Output(Arc<Mutex<Printed>>);

#[derive(Default)]
struct Printed {
    count: usize,
    end: Vec<u8>,
}

impl Output {
    pub fn clear(&self) {
        *crate::lock(&self.0) = Printed::default();
    }

    pub fn end(&self) -> String {
        excerpt(String::from_utf8_lossy(&crate::lock(&self.0).end).trim(), KEPT_BYTES)
    }

    fn print(&self, bytes: &[u8]) -> std::io::Result<()> {
        let Printed { count, end } = &mut *crate::lock(&self.0);
        *count = count.saturating_add(bytes.len());
        if *count > MAX_BYTES {
            return Err(std::io::Error::other(format!("it printed more than {} KiB in one call", MAX_BYTES >> 10)));
        }
        end.extend(bytes);
        end.drain(..end.len().saturating_sub(KEPT_BYTES));
        Ok(())
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> Result<(), StreamError> {
        self.print(&bytes).map_err(|error| StreamError::Trap(wasmtime::format_err!("{error}")))
    }

    fn flush(&mut self) -> Result<(), StreamError> {
        Ok(())
    }

    fn check_write(&mut self) -> Result<usize, StreamError> {
        Ok(MAX_BYTES)
    }
}

impl AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
        Poll::Ready(self.print(bytes).map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
