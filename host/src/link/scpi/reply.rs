//! Cutting replies out of the bytes that an instrument sends.

use crate::plan::Failure;

const MAX_LINE_BYTES: usize = 1 << 20;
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
            Self::Block(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        }
    }
}

/// How far a reply has come.
pub enum Progress {
    Complete(Reply),
    /// With the length of the block, once its header is in.
    Incomplete(Option<usize>),
}

/// Takes the first reply out of `buffer` if all of it is there.
///
/// Blank lines before it are skipped: they are the trailer of a block, or what some scopes add to an error text.
pub fn take(buffer: &mut Vec<u8>) -> Result<Progress, Failure> {
    buffer.drain(..buffer.len() - buffer.trim_ascii_start().len());
    match buffer[..] {
        [b'#', digits @ b'1'..=b'9', ..] => block(buffer, 2 + usize::from(digits - b'0')),
        _ => line(buffer),
    }
}

fn line(buffer: &mut Vec<u8>) -> Result<Progress, Failure> {
    match memchr::memchr(b'\n', buffer) {
        Some(end) => {
            let line = String::from_utf8_lossy(buffer[..end].trim_ascii_end()).into_owned();
            buffer.drain(..=end);
            Ok(Progress::Complete(Reply::Line(line)))
        }
        None if buffer.len() > MAX_LINE_BYTES => Err(Failure::new("the reply is a line of more than 1 MiB")),
        None => Ok(Progress::Incomplete(None)),
    }
}

/// The payload may hold line feeds, so only the declared length says where it ends.
fn block(buffer: &mut Vec<u8>, start: usize) -> Result<Progress, Failure> {
    let Some(digits) = buffer.get(2..start) else { return Ok(Progress::Incomplete(None)) };
    let length: usize = String::from_utf8_lossy(digits)
        .parse()
        .map_err(|_| Failure::new("the reply starts like a block, but its length is not a number"))?;
    if length > MAX_BLOCK_BYTES {
        return Err(Failure::new(format!("the reply claims to be a block of {length} bytes; the limit is 16 MiB")));
    }
    // Waiting for the terminator too shows that the length was true.
    match buffer.get(start + length) {
        None => {
            buffer.reserve(start + length + 2 - buffer.len());
            Ok(Progress::Incomplete(Some(length)))
        }
        Some(b'\n' | b'\r') => {
            let payload = buffer[start..start + length].to_vec();
            buffer.drain(..=start + length);
            Ok(Progress::Complete(Reply::Block(payload)))
        }
        Some(_) => Err(Failure::new(format!("the reply is a block that runs on past its {length} bytes"))),
    }
}
