//! Faults that a tester can arm.

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Fault {
    #[serde(flatten)]
    pub kind: Kind,
    /// Wait for a message that contains this text, in any letter case.
    pub on: Option<String>,
    /// Act every time, until a `clear`.
    #[serde(default)]
    pub lasting: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Kind {
    /// The reply comes late.
    Delay { ms: u64 },
    /// The reply comes in small packets.
    Split {},
    /// An extra line, blank by default, comes before the reply.
    StrayBefore {
        #[serde(default)]
        text: String,
    },
    /// An extra line, blank by default, comes after the reply.
    StrayAfter {
        #[serde(default)]
        text: String,
    },
    /// The reply never comes.
    Silence {},
    /// This text, or bytes that are no text at all, come in place of the reply.
    Nonsense { text: Option<String> },
    /// The next block breaks off halfway. The connection stays open, unless `close` is set.
    Truncated {
        #[serde(default)]
        close: bool,
    },
    /// The next block announces 999,999,999 bytes, and brings only its usual ones.
    Oversized {},
    /// The next block is well formed, but cut or padded to this length.
    Resized { bytes: u16 },
    /// The reply ends in this text, in place of a line feed.
    Ending { text: String },
    /// This text, such as a unit, follows the reply on its line.
    Suffix { text: String },
    /// The query's header comes before the reply.
    Header {},
    /// The message comes back, before any reply.
    Echo {},
    /// This prompt follows all else that the message brings.
    Prompt { text: String },
    /// An error entry has a space for its comma, and no quotes.
    PlainErrors {},
    /// The identity lacks the serial number's field.
    NoSerial {},
    /// The next block has no ending or, if `counted`, has it as the last byte of its payload.
    Unended {
        #[serde(default)]
        counted: bool,
    },
    /// The next block comes twice in one reply, as for two channels.
    TwoBlocks {},
    /// The message is carried out, then the connection closes.
    Drop {},
    /// These entries join the error queue: after the message that `on` names, or else at once.
    Errors { errors: Vec<String> },
    /// The message is not carried out, and leaves an error in the queue.
    Reject {},
    /// The message is not carried out, and leaves no error.
    Ignore {},
    /// This function goes on at once, and stays on whatever it is told, with no error.
    Stuck { function: String },
    /// Disarms every fault.
    Clear {},
}

impl Kind {
    fn needs_block(&self) -> bool {
        matches!(
            self,
            Self::Truncated { .. }
                | Self::Oversized {}
                | Self::Resized { .. }
                | Self::Unended { .. }
                | Self::TwoBlocks {}
        )
    }

    fn needs_reply(&self) -> bool {
        !matches!(
            self,
            Self::Drop {}
                | Self::Errors { .. }
                | Self::Reject {}
                | Self::Ignore {}
                | Self::Echo {}
                | Self::Prompt { .. }
        )
    }
}

#[derive(Default)]
pub struct Faults {
    armed: Vec<Fault>,
    /// Set off, perhaps by a command that has no reply, and waiting for the next reply to spoil.
    due: Vec<Kind>,
}

impl Faults {
    pub fn arm(&mut self, fault: Fault) {
        match fault.kind {
            Kind::Clear {} => *self = Self::default(),
            _ => self.armed.push(fault),
        }
    }

    /// Sets off the faults that wait for this message, and gives those that act on the message itself.
    pub fn on_message(&mut self, message: &str) -> Vec<Kind> {
        let message = message.to_lowercase();
        let mut now = Vec::new();
        self.armed.retain(|fault| {
            let hit = fault.on.as_ref().is_none_or(|text| message.contains(&text.to_lowercase()));
            if hit && !fault.kind.needs_reply() {
                now.push(fault.kind.clone());
            } else if hit && !self.due.contains(&fault.kind) {
                self.due.push(fault.kind.clone());
            }
            fault.lasting || !hit
        });
        now
    }

    pub fn on_reply(&mut self) -> Vec<Kind> {
        self.due.extract_if(.., |kind| !kind.needs_block()).collect()
    }

    /// Like [`Self::on_reply`], for a reply that is a block. Those that rewrite the block come first.
    pub fn on_block(&mut self) -> Vec<Kind> {
        self.due.sort_by_key(|kind| (!matches!(kind, Kind::Resized { .. }), !kind.needs_block()));
        std::mem::take(&mut self.due)
    }
}
