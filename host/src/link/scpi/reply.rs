//! Cutting replies out of the bytes that an instrument sends.

use crate::plan::Failure;

pub const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_BLOCK_BYTES: usize = 16 << 20;

pub enum Reply {
    Line(String),
    /// The payload of a definite-length block.
    Block(Vec<u8>),
}

impl Reply {
    /// Some instruments wrap even text in a block.
    pub fn into_text(self) -> String {
        match self {
            Self::Line(line) => line,
            Self::Block(bytes) => {
                String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
            }
        }
    }
}

/// How far one reply has come.
#[derive(Default)]
pub struct Progress {
    /// The length of the block, once its header is in. The buffer then starts with the payload.
    pub block: Option<usize>,
}

impl Progress {
    /// Takes the first reply out of `buffer` if all of it is there.
    ///
    /// Blank lines before it are skipped: they are the trailer of a block, or what some scopes add to an error text.
    pub fn take(&mut self, buffer: &mut Vec<u8>) -> Result<Option<Reply>, Failure> {
        if self.block.is_none() {
            buffer.drain(..buffer.len() - buffer.trim_ascii_start().len());
            match buffer[..] {
                [b'#', digits @ b'1'..=b'9', ..] => self.block = header(buffer, 2 + usize::from(digits - b'0'))?,
                _ => return line(buffer),
            }
        }
        self.block.map_or(Ok(None), |length| payload(buffer, length))
    }
}

fn line(buffer: &mut Vec<u8>) -> Result<Option<Reply>, Failure> {
    match memchr::memchr(b'\n', buffer) {
        Some(end) => {
            let line = String::from_utf8_lossy(buffer[..end].trim_ascii_end()).into_owned();
            buffer.drain(..=end);
            Ok(Some(Reply::Line(line)))
        }
        None if buffer.len() > MAX_LINE_BYTES => Err(Failure::new("the reply is a line of more than 1 MiB")),
        None => Ok(None),
    }
}

/// Takes a block's header, and makes room for the payload so that it never has to move.
fn header(buffer: &mut Vec<u8>, end: usize) -> Result<Option<usize>, Failure> {
    let Some(digits) = buffer.get(2..end) else { return Ok(None) };
    let length: usize = String::from_utf8_lossy(digits)
        .parse()
        .map_err(|_| Failure::new("the reply starts like a block, but its length is not a number"))?;
    if length > MAX_BLOCK_BYTES {
        return Err(Failure::new(format!("the reply claims to be a block of {length} bytes; the limit is 16 MiB")));
    }
    buffer.drain(..end);
    buffer.reserve((length + 4).saturating_sub(buffer.len()));
    Ok(Some(length))
}

/// The payload may hold line feeds, so only the declared length says where it ends.
fn payload(buffer: &mut Vec<u8>, length: usize) -> Result<Option<Reply>, Failure> {
    // Waiting for the terminator too shows that the length was true.
    match buffer.get(length) {
        None => Ok(None),
        Some(b'\n' | b'\r') => {
            let rest = buffer.split_off(length);
            Ok(Some(Reply::Block(std::mem::replace(buffer, rest))))
        }
        Some(_) => Err(Failure::new(format!("the reply is a block that runs on past its {length} bytes"))),
    }
}
