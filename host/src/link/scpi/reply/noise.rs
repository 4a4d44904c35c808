//! What an instrument sends that answers nothing: echoes and prompts.

use std::collections::VecDeque;

const MAX_PROMPT_BYTES: usize = 32;
/// More than one call can send with no query between.
const MAX_UNANSWERED: usize = 1024;

#[derive(Default)]
pub struct Noise {
    /// The messages since the last reply, oldest first.
    unanswered: VecDeque<String>,
    /// Known once it has stood alone, or before an echo or the identity. Until then `>5` may mean "more than 5".
    prompt: Option<Vec<u8>>,
    pub has_echoed: bool,
}

impl Noise {
    pub fn sent(&mut self, message: &str) {
        if self.unanswered.len() == MAX_UNANSWERED {
            self.unanswered.pop_front();
        }
        self.unanswered.push_back(message.into());
    }

    /// An echo comes before the reply to any later message, so none is due any more.
    pub fn answered(&mut self) {
        self.unanswered.clear();
    }

    /// Whether the line, with whatever prompt it has, is an echo.
    pub fn recognise_echo(&mut self, line: &[u8]) -> bool {
        let text = line[prompt_in(line).map_or(0, <[u8]>::len)..].trim_ascii();
        let is_echo = self.unanswered.iter().any(|sent| sent.as_bytes().eq_ignore_ascii_case(text));
        if is_echo {
            self.has_echoed = true;
            self.learn(line);
        }
        is_echo
    }

    /// Takes what looks like a prompt at the start of `text` to be one.
    pub fn learn(&mut self, text: &[u8]) {
        if self.prompt.is_none() {
            self.prompt = prompt_in(text).map(Vec::from);
        }
    }

    /// The same if `text` is nothing but that prompt, of which several may have come at once.
    pub fn learn_if_alone(&mut self, text: &[u8]) {
        let supposed = Self { prompt: prompt_in(text).map(Vec::from), ..Self::default() };
        if supposed.may_be_prompts(text) {
            self.learn(text);
        }
    }

    pub fn after_prompts<'a>(&self, mut text: &'a [u8]) -> &'a [u8] {
        while let Some(rest) = self.prompt.as_ref().and_then(|prompt| text.strip_prefix(&prompt[..])) {
            text = rest.trim_ascii_start();
        }
        text
    }

    /// Whether `text` is nothing but prompts, the last of which may still be on its way.
    pub fn may_be_prompts(&self, text: &[u8]) -> bool {
        self.prompt.as_deref().unwrap_or_default().starts_with(self.after_prompts(text))
    }

    /// Whether `text` may be the start of a prompt that the instrument has not shown yet.
    pub fn may_become_prompt(&self, text: &[u8]) -> bool {
        let is_word = text.first().is_some_and(u8::is_ascii_alphabetic) && text.iter().all(u8::is_ascii_alphanumeric);
        self.prompt.is_none() && is_word && text.len() < MAX_PROMPT_BYTES
    }

    pub fn may_become_echo(&self, text: &[u8]) -> bool {
        let starts = |sent: &String| sent.as_bytes().get(..text.len()).is_some_and(|it| it.eq_ignore_ascii_case(text));
        self.unanswered.iter().any(starts)
    }
}

/// What looks like a prompt at the start of `text`, such as `>`, `=>` or `SCPI>`.
pub fn prompt_in(text: &[u8]) -> Option<&[u8]> {
    let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-.:=?!@~/".contains(byte);
    let name = text.iter().take(MAX_PROMPT_BYTES).take_while(is_name).count();
    let marks = text[name..].iter().take(3).take_while(|byte| b">$".contains(byte)).count();
    (marks > 0).then(|| &text[..name + marks])
}

pub fn is_prompt(text: &[u8]) -> bool {
    prompt_in(text) == Some(text.trim_ascii_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompts_that_come_together_are_learnt_and_a_sign_before_a_value_is_not() {
        for (text, is_noise) in
            [("SCPI>", true), ("SCPI>SCPI>", true), ("> > ", true), ("SCPI>SC", true), ("> 5", false)]
        {
            let mut noise = Noise::default();
            noise.learn_if_alone(text.as_bytes());
            assert_eq!(noise.may_be_prompts(text.as_bytes()), is_noise, "{text}");
        }
    }
}
