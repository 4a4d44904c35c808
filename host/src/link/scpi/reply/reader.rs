//! Cutting replies out of the bytes that an instrument sends.

use super::noise::{Noise, is_prompt, prompt_in};
use super::{IDENTIFY, Question, Reply};
use labgate_model::text::excerpt;

pub const MAX_LINE_BYTES: usize = 1 << 20;
/// For all the blocks of one reply together.
const MAX_BLOCK_BYTES: usize = 16 << 20;
const MAX_BLOCKS: usize = 256;
/// For the prompt and the header in front of a block.
const MAX_LEAD_BYTES: usize = 256;

#[derive(Default)]
pub struct Reader {
    /// What has come and is not yet read. A transport appends to it.
    pub buffer: Vec<u8>,
    noise: Noise,
    /// How much of the buffer came before the last message was sent, and so cannot be its reply.
    early: usize,
    /// The CR or LF that ended the last line. The other of the two may follow it.
    ending: Option<u8>,
    has_blank: bool,
    /// Whether the last message has come back, and so all that went before it.
    is_echoed: bool,
    may_be_empty: bool,
    /// The length of the block whose header is in. The buffer then starts with its payload.
    block: Option<usize>,
    payloads: Vec<Vec<u8>>,
}

/// What has come is a whole reply only if no more follows.
#[derive(Debug, PartialEq)]
pub enum Doubt {
    /// An empty reply, or what some scopes add to the reply before.
    Blank,
    /// Blocks with no ending after them.
    Unended(Reply),
}

impl Reader {
    pub fn sent(&mut self, message: &str) {
        self.noise.sent(message);
        self.early = self.buffer.len();
        self.has_blank = false;
        self.is_echoed = false;
        self.may_be_empty = message != IDENTIFY;
    }

    /// The length of the block that is under way.
    pub fn block(&self) -> Option<usize> {
        self.block
    }

    /// The length of the reply, as far as it is known.
    pub fn length(&self) -> usize {
        self.payloads.iter().map(Vec::len).sum::<usize>() + self.block.unwrap_or(self.buffer.len())
    }

    /// Takes the reply out of the buffer, if all of it is there.
    pub fn take(&mut self, question: Question) -> Result<Option<Reply>, String> {
        while !self.is_in_blocks() {
            self.skip_blanks();
            if let Some(start) = self.block_start(question) {
                self.check_timely(start)?;
                if !self.open_block(start)? {
                    return Ok(None);
                }
                break;
            }
            let Some(end) = self.line_end()? else { return Ok(None) };
            let line = self.answer_in(end, question)?;
            self.skip_line(end);
            if let Some(line) = line {
                self.noise.answered();
                return Ok(Some(Reply::Line(line)));
            }
        }
        self.take_blocks()
    }

    /// For a protocol that marks the end of a message, where the last line needs no ending of its own.
    pub fn end_message(&mut self) {
        if !self.is_in_blocks() {
            self.buffer.push(0);
        }
    }

    /// Whether [`Self::take_doubtful`] has something to give.
    pub fn is_in_doubt(&self) -> bool {
        let is_blank = self.has_blank && self.may_be_empty;
        self.block.is_none() && (is_blank || !self.payloads.is_empty()) && self.noise.may_be_prompts(&self.buffer)
    }

    /// For when the instrument has fallen silent.
    pub fn take_doubtful(&mut self) -> Doubt {
        if self.payloads.is_empty() { Doubt::Blank } else { Doubt::Unended(self.whole_blocks()) }
    }

    /// Whether a line starts like a prompt, though the instrument has not shown that one yet.
    pub fn may_have_prompt(line: &str) -> bool {
        prompt_in(line.as_bytes()).is_some()
    }

    /// A line without the prompts and the header in front of its value.
    pub fn value_of(&self, line: &[u8], question: Question) -> String {
        let text = String::from_utf8_lossy(self.noise.after_prompts(line).trim_ascii_end());
        question.after_header(&text).unwrap_or(&text).into()
    }

    /// Drops endings, echoes and prompts while no reply is due. Anything else stays, and is an error.
    pub fn drop_noise(&mut self) -> Result<(), String> {
        loop {
            self.skip_blanks();
            let Some(end) = self.line_end()? else { break };
            if !is_noise(&mut self.noise, &self.buffer[..end]) {
                return Err(self.stray());
            }
            self.skip_line(end);
        }
        self.noise.learn_if_alone(&self.buffer);
        let rest = self.noise.after_prompts(&self.buffer);
        if !self.noise.may_be_prompts(rest) && !self.noise.may_become_echo(rest) {
            return Err(self.stray());
        }
        self.skip(self.buffer.len() - rest.len());
        Ok(())
    }

    pub fn may_end_within_prompt(&self) -> bool {
        self.noise.may_become_prompt(self.buffer.rsplit(is_ending).next().unwrap_or_default())
    }

    /// Drops all that has come, but for a prompt at its end.
    pub fn start_afresh(&mut self) {
        let tail = self.buffer.rsplit(is_ending).next().unwrap_or_default().len();
        self.skip(self.buffer.len() - tail);
        if self.drop_noise().is_err() {
            self.skip(self.buffer.len());
        }
    }

    fn is_in_blocks(&self) -> bool {
        self.block.is_some() || !self.payloads.is_empty()
    }

    fn stray(&self) -> String {
        let stray = excerpt(&String::from_utf8_lossy(self.buffer.trim_ascii()), 60);
        format!("the instrument sent `{stray}`, which nothing asked for; try again")
    }

    fn check_timely(&self, start: usize) -> Result<(), String> {
        if start < self.early { Err(self.stray()) } else { Ok(()) }
    }

    fn skip(&mut self, bytes: usize) {
        self.buffer.drain(..bytes);
        self.early = self.early.saturating_sub(bytes);
    }

    fn skip_line(&mut self, end: usize) {
        self.ending = Some(self.buffer[end]).filter(|byte| *byte != 0);
        self.skip(end + 1);
    }

    fn skip_blanks(&mut self) {
        let blanks = self.buffer.iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == 0).count();
        for &byte in self.buffer[..blanks].iter().filter(|byte| b"\r\n".contains(byte)) {
            let is_second_half = self.ending.is_some_and(|first| first != byte);
            self.has_blank |= !is_second_half;
            self.ending = (!is_second_half).then_some(byte);
        }
        self.skip(blanks);
    }

    fn line_end(&self) -> Result<Option<usize>, String> {
        let end = match self.buffer[..] {
            // A block of indefinite length may hold any byte but LF.
            [b'#', b'0', ..] => memchr::memchr(b'\n', &self.buffer),
            _ => memchr::memchr3(b'\n', b'\r', 0, &self.buffer),
        };
        if end.unwrap_or(self.buffer.len()) > MAX_LINE_BYTES {
            return Err("the reply is a line of more than 1 MiB".into());
        }
        Ok(end)
    }

    /// None if the line that ends at `end` is noise.
    fn answer_in(&mut self, end: usize, question: Question) -> Result<Option<String>, String> {
        let line = &self.buffer[..end];
        if question.asks_identity() {
            self.noise.learn(line);
        }
        let text = self.noise.after_prompts(line);
        if text.trim_ascii_end().eq_ignore_ascii_case(question.text.as_bytes()) {
            self.noise.has_echoed = true;
            self.is_echoed = true;
            self.has_blank = false;
            return Ok(None);
        }
        // With its header, the reply to `:VOLTage?` reads like the echo of `:VOLTage 5`.
        let is_headed = |text: &str| !text.contains('?') && question.after_header(text).is_some();
        let is_echo_due = self.noise.has_echoed && !self.is_echoed;
        let is_value = !is_echo_due && str::from_utf8(text).is_ok_and(is_headed);
        let start = end - text.len();
        if !is_value && is_noise(&mut self.noise, line) {
            return Ok(None);
        }
        self.check_timely(start)?;
        Ok(Some(self.value_of(line, question)))
    }

    fn block_start(&self, question: Question) -> Option<usize> {
        let start = self.buffer.iter().take(MAX_LEAD_BYTES).position(|byte| *byte == b'#' || is_ending(byte))?;
        let [b'#', b'1'..=b'9', ..] = self.buffer[start..] else { return None };
        let lead = self.noise.after_prompts(&self.buffer[..start]);
        (is_prompt(lead) || question.introduces_block(str::from_utf8(lead).ok()?)).then_some(start)
    }

    /// Takes the header at `start` if all of it is there, and makes room so that the payload never has to move.
    fn open_block(&mut self, start: usize) -> Result<bool, String> {
        let end = start + 2 + usize::from(self.buffer[start + 1] - b'0');
        let Some(digits) = self.buffer.get(start + 2..end) else { return Ok(false) };
        let length: usize = String::from_utf8_lossy(digits)
            .parse()
            .map_err(|_| "the reply starts like a block, but its length is not a number")?;
        self.block = Some(length);
        if self.length() > MAX_BLOCK_BYTES {
            return Err(format!("the reply claims to be a block of {} bytes; the limit is 16 MiB", self.length()));
        }
        if self.payloads.len() == MAX_BLOCKS {
            return Err(format!("the reply holds more than {MAX_BLOCKS} blocks"));
        }
        self.skip(end);
        self.buffer.reserve((length + 4).saturating_sub(self.buffer.len()));
        Ok(true)
    }

    /// A payload may hold any byte, so only the declared length says where it ends.
    fn take_blocks(&mut self) -> Result<Option<Reply>, String> {
        loop {
            if let Some(length) = self.block {
                if self.buffer.len() < length {
                    return Ok(None);
                }
                let rest = self.buffer.split_off(length);
                self.payloads.push(std::mem::replace(&mut self.buffer, rest));
                self.block = None;
            }
            let start = usize::from(matches!(self.buffer[..], [b',' | b';', ..]));
            match self.buffer[start..] {
                [byte, ..] if is_ending(&byte) => {
                    self.skip_line(start);
                    return Ok(Some(self.whole_blocks()));
                }
                [b'#', b'1'..=b'9', ..] => {
                    if !self.open_block(start)? {
                        return Ok(None);
                    }
                }
                [] | [b'#'] => return Ok(None),
                _ if self.buffer.len() <= MAX_LEAD_BYTES && self.noise.may_be_prompts(&self.buffer) => return Ok(None),
                _ => {
                    let length = self.payloads.last().map_or(0, Vec::len);
                    return Err(format!("the reply is a block that runs on past its {length} bytes"));
                }
            }
        }
    }

    fn whole_blocks(&mut self) -> Reply {
        self.noise.answered();
        self.has_blank = false;
        match <[Vec<u8>; 1]>::try_from(std::mem::take(&mut self.payloads)) {
            Ok([payload]) => Reply::Block(payload),
            Err(payloads) => Reply::Blocks(payloads),
        }
    }
}

fn is_ending(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r' | 0)
}

fn is_noise(noise: &mut Noise, line: &[u8]) -> bool {
    let text = noise.after_prompts(line);
    if is_prompt(text) {
        noise.learn(text);
        return true;
    }
    text.is_empty() || noise.recognise_echo(text)
}
