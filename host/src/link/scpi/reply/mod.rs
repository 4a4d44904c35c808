//! The one reader of replies, in all the forms that instruments give them. It does no I/O, so it can be fuzzed.

mod fields;
mod noise;
mod question;
mod reader;
mod unit;

pub use fields::{error_code, identity};
pub use question::{IDENTIFY, Question};
pub use reader::{Doubt, MAX_LINE_BYTES, Reader};
pub use unit::Units;

#[derive(Debug, PartialEq)]
pub enum Reply {
    Line(String),
    /// The payload of a definite-length block.
    Block(Vec<u8>),
    /// Two or more, such as one for each channel.
    Blocks(Vec<Vec<u8>>),
}

impl Reply {
    /// The line, or each block's payload.
    pub fn into_parts(self) -> Vec<Vec<u8>> {
        match self {
            Self::Line(line) => vec![line.into_bytes()],
            Self::Block(payload) => vec![payload],
            Self::Blocks(payloads) => payloads,
        }
    }

    /// Some instruments wrap even text in a block.
    pub fn into_text(self) -> String {
        match self {
            Self::Line(line) => line,
            Self::Block(payload) => String::from_utf8_lossy(&payload).into_owned(),
            Self::Blocks(payloads) => String::from_utf8_lossy(&payloads.join(&b',')).into_owned(),
        }
    }
}
