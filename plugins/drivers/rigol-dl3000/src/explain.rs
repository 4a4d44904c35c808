//! What each DL3000 command does, given the steps before it.

use labgate_sdk::driver::{Explanation, Link, Result};
use labgate_sdk::load::{self, CHANNEL, Level, Load};
use labgate_sdk::{Effect, ScpiCommand, Step, Value};

use crate::table::{self, LEVELS};
use crate::{Dl3000, state};

const INPUT_KEY: f64 = 32.0;
const SHORT_KEY: f64 = 33.0;

pub fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
    let mut walk = Walk::new(link, !link.is_offline());
    let explain = |step: &Step| match step.scpi() {
        Some(command) if command.query || command.id.is_empty() => Ok(Explanation::of([])),
        Some(command) => walk.step(&command),
        None => Ok(walk.lose_track("it is not in the driver's command table")),
    };
    steps.iter().map(explain).collect()
}

/// What the plan has set so far.
struct Walk<'a> {
    link: &'a Link,
    /// False offline, and after a step that may have changed anything.
    can_ask: bool,
    input: Option<bool>,
    mode: Option<&'static str>,
    made_fixed: bool,
    disarmed: bool,
    /// Whether a range has changed, which moves what `MINimum` and `MAXimum` mean.
    ranged: bool,
    /// The levels that have not been set since their range changed: the new range may have pulled them along.
    adrift: Vec<&'static str>,
}

impl<'a> Walk<'a> {
    fn new(link: &'a Link, can_ask: bool) -> Self {
        Self {
            link,
            can_ask,
            input: None,
            mode: None,
            made_fixed: false,
            disarmed: false,
            ranged: false,
            adrift: Vec::new(),
        }
    }

    fn step(&mut self, command: &ScpiCommand) -> Result<Explanation> {
        if let Some(level) = Dl3000::level(&command.id) {
            self.adrift.retain(|adrift| *adrift != level.quantity);
            return level.explain(self.link, command, self.can_ask && !self.ranged);
        }
        if let Some(level) = command.id.strip_suffix("-range").and_then(Dl3000::level) {
            return self.range(level, command);
        }
        Ok(match (command.id.as_str(), command.keyword(0)) {
            ("output", _) => self.switch_input(command.is_on(0))?,
            ("mode", word) => {
                self.mode = LEVELS.iter().find(|level| Some(level.node) == word).and_then(|level| level.mode);
                self.energising(Effect::set(CHANNEL, "mode", self.mode, ""))?
            }
            ("program", Some("FIXed" | "WAVe")) => {
                self.made_fixed = true;
                self.resume_level()?
            }
            ("transient", _) if command.is_on(0) => self.lose_track("the transient generator has levels of its own"),
            ("transient", _) => self.disarm()?,
            ("program", _) => self.lose_track("this mode plays stored levels"),
            _ => self.press_key(command.number(0)),
        })
    }

    /// The fixed level takes over from whatever drove the input.
    fn resume_level(&mut self) -> Result<Explanation> {
        if self.mode.is_none() && self.can_ask {
            self.mode = Some(state::function(self.link)?);
        }
        self.energising(Effect::set(CHANNEL, "mode", self.mode, ""))
    }

    fn disarm(&mut self) -> Result<Explanation> {
        let ends_it = self.is_transient_armed()? && self.program()?.is_none();
        self.disarmed = true;
        let mut explanation = if ends_it { self.resume_level()? } else { Explanation::of([]) };
        explanation.effects.insert(0, Effect::set(CHANNEL, "transient", false, ""));
        Ok(explanation)
    }

    fn is_transient_armed(&self) -> Result<bool> {
        Ok(self.can_ask && !self.disarmed && state::is_transient_armed(self.link)?)
    }

    fn program(&self) -> Result<Option<&'static str>> {
        if self.can_ask && !self.made_fixed { state::program(self.link) } else { Ok(None) }
    }

    fn lose_track(&mut self, why: &str) -> Explanation {
        *self = Self::new(self.link, false);
        Explanation::of([Effect::opaque(CHANNEL, why)])
    }

    /// Two keys toggle, so each may switch on.
    fn press_key(&mut self, key: Option<f64>) -> Explanation {
        let mut explanation = self.lose_track("what a key does depends on the panel's state");
        let toggled = [(INPUT_KEY, "output"), (SHORT_KEY, "short")].into_iter().find(|(code, _)| key == Some(*code));
        explanation.effects.extend(toggled.map(|(_, quantity)| Effect::switch(CHANNEL, quantity, Value::Unknown)));
        explanation
    }

    fn range(&mut self, level: &'static Level, command: &ScpiCommand) -> Result<Explanation> {
        let Some((low, high)) = table::ranges(self.link, level) else {
            return Ok(self.lose_track("the ranges of this model are not known"));
        };
        let is_low = command.number(0).map_or(command.keyword(0) == Some("MINimum"), |top| top <= low);
        let (name, top) = if is_low { ("LOW", low) } else { ("HIGH", high) };
        self.ranged = true;
        self.adrift.push(level.quantity);
        let explanation = self.energising(Effect::set(CHANNEL, &command.id, name, ""))?;
        Ok(explanation.sent_as(format!(":{}:RANGe {top}", level.node)))
    }

    fn switch_input(&mut self, on: bool) -> Result<Explanation> {
        self.input = Some(on);
        let mut explanation = self.energising(Effect::switch(CHANNEL, "output", on))?;
        if on && let Some(program) = self.program()? {
            let why = format!("the load is in {program} mode, which plays stored levels; leave that mode first");
            explanation.effects.push(Effect::opaque(CHANNEL, &why));
        }
        if on && self.is_transient_armed()? {
            let why =
                "the transient generator is armed, and has levels of its own; disarm it at the panel, or with `TRAN 0`";
            explanation.effects.push(Effect::opaque(CHANNEL, why));
        }
        Ok(explanation)
    }

    /// An effect that is also opaque if the input may be on with a level that is not known.
    fn energising(&mut self, effect: Effect) -> Result<Explanation> {
        let Some(adrift) = self.adrift.first() else { return Ok(Explanation::of([effect])) };
        if self.input.is_none() && self.can_ask {
            self.input = Some(load::is_on(self.link)?);
        }
        let why =
            format!("a change of range may move the {adrift}; change it with the input off, then set the {adrift}");
        let doubt = (self.input != Some(false)).then(|| Effect::opaque(CHANNEL, &why));
        Ok(Explanation::of([effect].into_iter().chain(doubt)))
    }
}
