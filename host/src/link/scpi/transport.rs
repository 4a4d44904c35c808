//! The ways that bytes get to a SCPI instrument.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::link::Address;

/// Moves bytes, with no timeouts of its own: the link bounds every call.
#[async_trait::async_trait]
pub trait Transport: Send {
    /// Sends a whole message in one piece. Some instruments lose a command whose terminator comes separately.
    async fn write(&mut self, message: &[u8]) -> io::Result<()>;

    /// Waits for more of a reply and appends it. A closed connection is an error.
    async fn read(&mut self, buffer: &mut Vec<u8>) -> io::Result<()>;

    /// Appends what has arrived unasked, without waiting. A closed connection is an error.
    fn read_unasked(&mut self, buffer: &mut Vec<u8>) -> io::Result<()>;

    async fn close(&mut self);
}

pub async fn open(address: &Address) -> io::Result<Box<dyn Transport>> {
    match address {
        Address::Tcp { host, port } => {
            let stream = TcpStream::connect(format!("{host}:{port}")).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream))
        }
        Address::Opcua { .. } => Err(io::Error::other("this is not the address of a SCPI instrument")),
    }
}

fn not_closed(bytes_read: usize) -> io::Result<()> {
    if bytes_read == 0 { Err(io::Error::other("the instrument closed the connection")) } else { Ok(()) }
}

#[async_trait::async_trait]
impl Transport for TcpStream {
    async fn write(&mut self, message: &[u8]) -> io::Result<()> {
        self.write_all(message).await
    }

    async fn read(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        buffer.reserve(16 << 10);
        not_closed(self.read_buf(buffer).await?)
    }

    fn read_unasked(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        buffer.reserve(1 << 10);
        match self.try_read_buf(buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
            read => not_closed(read?),
        }
    }

    async fn close(&mut self) {
        let _ = self.shutdown().await;
    }
}
