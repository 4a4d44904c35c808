//! Wherever a server sends its certificate, those of its issuers may follow (OPC 10000-6, 6.2.3). The stack reads only
//! a field that holds one.

use std::io::Cursor;

use anyhow::{Context, ensure};
use opcua::core::comms::message_chunk::MessageChunkHeader;
use opcua::core::comms::secure_channel::SecureChannel;
use opcua::core::comms::security_header::AsymmetricSecurityHeader;
use opcua::crypto::{KeySize, PrivateKey, SecurityPolicy};
use opcua::types::{ByteString, SimpleBinaryDecodable, SimpleBinaryEncodable};
use x509_cert::der::{Reader, SliceReader};

/// The type and the length that every chunk starts with.
const MIN_CHUNK_BYTES: usize = 8;

/// Leaves a field that is not DER as it is, for whoever parses it to refuse.
pub(super) fn keep_first(field: &mut ByteString) {
    if let Ok(first) = SliceReader::new(field.as_ref()).and_then(|mut reader| reader.tlv_bytes()) {
        *field = first.to_vec().into();
    }
}

/// A chunk of a secure channel, in a form that the stack can read.
///
/// The reply that opens the channel has the chain under its signature, so it cannot be cut. That reply is decrypted and
/// verified here, against the trusted certificate, and passed on as plain text.
pub(super) fn readable(chunk: Vec<u8>, channel: &SecureChannel, own_key: &PrivateKey) -> anyhow::Result<Vec<u8>> {
    ensure!(chunk.len() >= MIN_CHUNK_BYTES, "a chunk is shorter than its header");
    if !chunk.starts_with(b"OPN") || channel.security_policy() == SecurityPolicy::None {
        return Ok(chunk);
    }
    let options = channel.decoding_options();
    let mut cursor = Cursor::new(&chunk);
    let mut header = MessageChunkHeader::decode(&mut cursor, &options)?;
    let sent = AsymmetricSecurityHeader::decode(&mut cursor, &options)?.sender_certificate;
    let mut first = sent.clone();
    keep_first(&mut first);
    if first == sent {
        return Ok(chunk);
    }

    let (headers, sealed) = chunk.split_at(cursor.position() as usize);
    ensure!(sealed.len().is_multiple_of(own_key.size()), "the reply is not encrypted to labgate's key");
    let policy = channel.security_policy();
    let server_key = channel.remote_cert().context("no certificate is trusted")?.public_key()?;
    let mut plain = vec![0; sealed.len()];
    let length = policy.asymmetric_decrypt(own_key, sealed, &mut plain)?;
    let signed = length.checked_sub(server_key.size()).context("the reply has no signature")?;
    // Padding stays at the end of the body, where the stack does not read.
    let (body, signature) = plain[..length].split_at(signed);
    policy.asymmetric_verify_signature(&server_key, &[headers, body].concat(), signature)?;

    let unsecured = AsymmetricSecurityHeader::none().encode_to_vec();
    header.message_size = (header.byte_len() + unsecured.len() + body.len()).try_into()?;
    Ok([&header.encode_to_vec()[..], &unsecured, body].concat())
}
