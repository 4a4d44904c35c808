//! The ways that bytes get to a SCPI instrument.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::link::Address;

/// Moves bytes, with no timeouts of its own: the link bounds every call. `patience` is that bound, for a protocol that
/// tells it to the instrument.
#[async_trait::async_trait]
pub trait Transport: Send {
    /// Sends a whole message in one piece. Some instruments lose a command whose terminator comes separately.
    async fn write(&mut self, message: &[u8], patience: Duration) -> io::Result<()>;

    /// Waits for more of a reply and appends it. A closed connection is an error.
    async fn read(&mut self, buffer: &mut Vec<u8>, patience: Duration) -> io::Result<()>;

    /// Appends what has arrived unasked, without waiting. A closed connection is an error.
    fn read_unasked(&mut self, buffer: &mut Vec<u8>) -> io::Result<()>;

    async fn close(&mut self);

    /// Whether the protocol marks the end of a reply, and that mark is still to come.
    fn is_mid_reply(&self) -> bool {
        false
    }

    /// Throws away what an instrument is still sending for an earlier connection.
    async fn settle(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// For a serial line, its speed.
    fn baud(&self) -> Option<u32> {
        None
    }

    fn may_lose_first_message(&self) -> bool {
        false
    }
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

/// Leaves alone the room that was made for a block: growing would copy it.
fn make_room(buffer: &mut Vec<u8>) {
    if buffer.len() == buffer.capacity() {
        buffer.reserve(16 << 10);
    }
}

fn not_closed(bytes_read: usize) -> io::Result<()> {
    if bytes_read == 0 { Err(io::Error::other("the instrument closed the connection")) } else { Ok(()) }
}

#[async_trait::async_trait]
impl Transport for TcpStream {
    async fn write(&mut self, message: &[u8], _: Duration) -> io::Result<()> {
        self.write_all(message).await
    }

    async fn read(&mut self, buffer: &mut Vec<u8>, _: Duration) -> io::Result<()> {
        make_room(buffer);
        not_closed(self.read_buf(buffer).await?)
    }

    fn read_unasked(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        make_room(buffer);
        match self.try_read_buf(buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
            read => not_closed(read?),
        }
    }

    async fn close(&mut self) {
        let _ = self.shutdown().await;
    }
}
