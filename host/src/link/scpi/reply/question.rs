//! A message that was sent, and the parts of it that an instrument may repeat in front of its reply.

use labgate_model::scpi::Command;

pub const IDENTIFY: &str = "*IDN?";

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub text: &'a str,
    /// None for one of the link's own.
    command: Option<&'a Command>,
}

impl<'a> From<&'a str> for Question<'a> {
    fn from(text: &'a str) -> Self {
        Self { text, command: None }
    }
}

impl<'a> From<&'a Command> for Question<'a> {
    fn from(command: &'a Command) -> Self {
        Self { text: command.text(), command: Some(command) }
    }
}

impl Question<'_> {
    pub fn asks_identity(&self) -> bool {
        self.text == IDENTIFY
    }

    /// What follows this query's own header, if the reply starts with that.
    pub(super) fn after_header<'r>(&self, reply: &'r str) -> Option<&'r str> {
        let (word, value) = reply.split_once(' ')?;
        let given = nodes(word);
        let asked = nodes(self.text.split(' ').next()?);
        let is_same = given.len() == asked.len() && given.iter().zip(&asked).all(|(a, b)| is_same_node(a, b));
        (is_same || self.command.is_some_and(|command| command.has_header(given))).then(|| value.trim_start())
    }

    /// Whether `lead` may stand in front of a block. LeCroy answers `C1:WF? DAT2` with `C1:WF DAT2,#9…`.
    pub(super) fn introduces_block(&self, lead: &str) -> bool {
        let label = self.after_header(lead).unwrap_or(lead);
        let parameters = self.text.split_once(' ').map(|(_, parameters)| parameters);
        label.is_empty() || label.strip_suffix(',').zip(parameters).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
    }
}

fn nodes(header: &str) -> Vec<String> {
    header.trim_start_matches(':').trim_end_matches('?').split(':').map(str::to_ascii_uppercase).collect()
}

/// Outside SCPI a short form need not be the start of the long one: LeCroy has `VDIV` for `VOLT_DIV`.
fn is_same_node(a: &str, b: &str) -> bool {
    let (a, a_number) = a.split_at(a.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (b, b_number) = b.split_at(b.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    a_number == b_number && (a == b || abbreviates(a, b) || abbreviates(b, a))
}

fn abbreviates(short: &str, long: &str) -> bool {
    let mut letters = long.bytes();
    short.len() >= 3
        && long.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && short.bytes().next() == long.bytes().next()
        && short.bytes().all(|letter| letters.any(|other| other == letter))
}
