//! The stack's client, as labgate sets it up.

use std::time::Duration;

use labgate_model::Failure;
use opcua::client::{Client, ClientBuilder};

use super::pki::{self, Pki};
use super::transport::MAX_MESSAGE_BYTES;

pub(super) const MAX_ARRAY_LENGTH: usize = 1 << 20;
/// Enough for the largest message in the smallest chunks that the standard allows.
const MAX_CHUNKS: usize = MAX_MESSAGE_BYTES / 8192 + 64;
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// How long the server keeps the session of a process that died.
const SESSION_TIMEOUT_MS: u32 = 40_000;

pub(super) fn silent(timeout: Duration) -> Failure {
    Failure::new(format!(
        "no OPC UA session within {} s. Check that the instrument is on and that this is its OPC UA port",
        timeout.as_secs_f64()
    ))
}

pub(super) fn client(pki: &Pki, timeout: Duration, is_secure: bool) -> Result<Client, Failure> {
    let mut builder = ClientBuilder::new();
    if is_secure {
        builder = builder.certificate_path(pki.client_certificate()).private_key_path(pki.client_key());
    }
    builder
        .application_name("labgate")
        .application_uri(pki::APPLICATION_URI)
        .product_uri("urn:labgate")
        .session_name("labgate")
        .pki_dir(pki.stack_store())
        // The operator trusts the exact certificate, so the host and the URI that it names add nothing.
        .verify_server_certs(false)
        .create_sample_keypair(false)
        .session_retry_limit(0)
        .session_timeout(SESSION_TIMEOUT_MS)
        .keep_alive_interval(KEEP_ALIVE)
        .request_timeout(timeout)
        .recreate_subscriptions(false)
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_string_length(MAX_MESSAGE_BYTES)
        .max_byte_string_length(MAX_MESSAGE_BYTES)
        .max_array_length(MAX_ARRAY_LENGTH)
        .max_chunk_count(MAX_CHUNKS)
        .client()
        .map_err(|problems| Failure::new(format!("the OPC UA client cannot be set up: {}", problems.join("; "))))
}
