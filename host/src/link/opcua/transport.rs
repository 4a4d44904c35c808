//! The connection below the stack's secure channel. It stands in where the stack cannot cope with a lawful server: one
//! whose clock is wrong, or that sends its issuers' certificates after its own.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use opcua::client::ConnectionSource;
use opcua::client::transport::{
    Connector, OutgoingMessage, RequestRecv, RequestSend, SecureChannelState, StreamConnection, StreamConnector,
    StreamTransport, TransportConfiguration,
};
use opcua::core::comms::secure_channel::SecureChannel;
use opcua::core::comms::tcp_codec::TcpCodec;
use opcua::core::comms::url::hostname_port_from_url;
use opcua::core::{RequestMessage, ResponseMessage};
use opcua::crypto::{PrivateKey, SecurityPolicy};
use opcua::types::{ChannelSecurityToken, DateTime, DecodingOptions, EndpointDescription, Error, StatusCode};
use tokio::io::AsyncRead;
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use tokio_util::io::StreamReader;

use super::chain;

pub(super) const DEFAULT_PORT: u16 = 4840;
pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 20;

type Reader = Pin<Box<dyn AsyncRead + Send + Sync>>;

#[derive(Clone)]
pub(super) struct Dial {
    /// What a server advertises is often a name or a port that only it can reach.
    pub url: String,
    /// labgate's own, for a secure channel.
    pub key: Option<Arc<PrivateKey>>,
}

impl ConnectionSource for Dial {
    type Builder = Self;

    fn get_connector(&self, _: &EndpointDescription) -> Result<Self, Error> {
        Ok(self.clone())
    }
}

impl Connector for Dial {
    type Transport = StreamTransport<Reader, OwnedWriteHalf>;

    async fn connect(
        &self,
        channel: Arc<SecureChannelState>,
        requests: RequestRecv,
        config: TransportConfiguration,
    ) -> Result<Self::Transport, Error> {
        let (host, port) = hostname_port_from_url(&self.url, DEFAULT_PORT)
            .map_err(|status| Error::new(status, "the address has no host"))?;
        let socket = TcpStream::connect(format!("{host}:{port}")).await;
        let (reader, writer) =
            socket.map_err(|error| Error::new(StatusCode::BadCommunicationError, error))?.into_split();
        let halves = Mutex::new(Some((self.reader(reader, channel.clone()), writer)));
        let hand_over = |url: String, options: DecodingOptions| {
            let connection = crate::lock(&halves).take().map(|(reader, writer)| {
                StreamConnection::new(FramedRead::new(reader, TcpCodec::new(options)), writer, url)
            });
            std::future::ready(connection.ok_or_else(|| Error::new(StatusCode::BadConnectionClosed, "it is in use")))
        };
        let (onward, relayed) = mpsc::channel(1);
        tokio::spawn(relay(requests, onward, channel.clone()));
        StreamConnector::new(hand_over, self.url.clone()).connect(channel, relayed, config).await
    }

    fn default_endpoint(&self) -> EndpointDescription {
        self.url.as_str().into()
    }
}

impl Dial {
    fn reader(&self, socket: OwnedReadHalf, channel: Arc<SecureChannelState>) -> Reader {
        let Some(key) = self.key.clone() else { return Box::pin(socket) };
        // Every chunk starts with four letters and then its whole length.
        let chunks = LengthDelimitedCodec::builder()
            .little_endian()
            .length_field_offset(4)
            .num_skip(0)
            .max_frame_length(MAX_MESSAGE_BYTES)
            .new_read(socket);
        Box::pin(StreamReader::new(chunks.map(move |chunk| {
            let readable = chain::readable(chunk?.into(), &channel.secure_channel().read(), &key);
            readable.map(Cursor::new).map_err(io::Error::other)
        })))
    }
}

/// Passes the requests on, until either side is gone.
async fn relay(mut requests: RequestRecv, onward: RequestSend, channel: Arc<SecureChannelState>) {
    loop {
        let message = tokio::select! {
            message = requests.recv() => message,
            () = onward.closed() => None,
        };
        let Some(mut message) = message else { return };
        if matches!(message.request, RequestMessage::OpenSecureChannel(_) | RequestMessage::CreateSession(_)) {
            intercept(&mut message, channel.clone());
        }
        if onward.send(message).await.is_err() {
            return;
        }
    }
}

/// Mends the reply before whoever asked can act on it.
fn intercept(message: &mut OutgoingMessage, channel: Arc<SecureChannelState>) {
    let (callback, reply) = oneshot::channel();
    let Some(asker) = message.callback.take() else { return };
    message.callback = Some(callback);
    tokio::spawn(async move {
        let Ok(mut reply) = reply.await else { return };
        match &mut reply {
            Ok(ResponseMessage::OpenSecureChannel(opened)) => {
                start_token_now(&mut channel.secure_channel().write(), &opened.security_token);
            }
            Ok(ResponseMessage::CreateSession(created)) => chain::keep_first(&mut created.server_certificate),
            _ => {}
        }
        let _ = asker.send(reply);
    });
}

/// The stack holds the server's date on a token against this machine's clock, and would renew it always or never. Its
/// own remedy, `ignore_clock_skew`, shifts every time that the server sends.
fn start_token_now(channel: &mut SecureChannel, token: &ChannelSecurityToken) {
    channel.set_security_token(ChannelSecurityToken { created_at: DateTime::now(), ..token.clone() });
    // The keys carry an expiry of their own, which is taken from the token.
    if channel.security_policy() != SecurityPolicy::None {
        channel.derive_keys();
    }
}
