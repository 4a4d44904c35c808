//! What each DP800 command does, given the steps before it.

use labgate_sdk::driver::{Explanation, Link, Result};
use labgate_sdk::supply::Level;
use labgate_sdk::{Effect, ScpiArgument, ScpiCommand, Step, rounded};

use crate::known::Known;
use crate::models::name;
use crate::table::{header, protection, switch};

pub fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>> {
    let mut walk = Walk { known: Known::new(link)?, effects: Vec::new(), just_tied: None };
    let mut explanations = Vec::new();
    for step in steps {
        let rewritten = match step.scpi() {
            Some(command) if command.query || command.id.is_empty() => None,
            Some(command) => walk.step(&command)?,
            None => {
                walk.known.forget();
                None
            }
        };
        explanations.push(Explanation { rewritten, effects: std::mem::take(&mut walk.effects) });
    }
    crate::pairing::mark(link, &mut explanations)?;
    Ok(explanations)
}

struct Walk<'a> {
    known: Known<'a>,
    /// Of the step in hand.
    effects: Vec<Effect>,
    /// A channel that began to track in this plan. Whether it takes its new voltage at once is unconfirmed.
    just_tied: Option<usize>,
}

impl Walk<'_> {
    /// Gives the command with its channel explicit and its values plain, if they can be known.
    fn step(&mut self, command: &ScpiCommand) -> Result<Option<String>> {
        let last = command.arguments.len().saturating_sub(1);
        let (on, value) = (command.is_on(last), command.argument(last));
        let (subject, aspect) = command.id.split_once('-').unwrap_or((&command.id, ""));
        let channel = match subject {
            "timer" if !on => {
                if let Some(channel) = self.known.selected()? {
                    self.known.end_timer(channel);
                    self.effects.push(Effect::switch(&name(channel), "timer", false));
                }
                return Ok(None);
            }
            "timer" => return Ok(self.lose_track("the timer plays a stored table of setpoints")),
            "delayer" => return Ok(self.lose_track("the delayer switches the output, and may do so as it stops")),
            _ => self.channel(command)?,
        };
        let Some(channel) = channel else {
            if subject == "output" && !on {
                return Ok(None);
            }
            return Ok(self.lose_track("the selected channel is not known; name one, as in :SOURce1:VOLTage"));
        };
        Ok(match (Level::named(subject), aspect) {
            (Some(level), "") => {
                self.level(channel, level, value)?.map(|value| format!("{} {value}", header(channel, level)))
            }
            (Some(level), "step") => {
                let header = format!("{}:STEP", header(channel, level));
                self.known.set_number(format!("{header}?"), command.number(0));
                command.number(0).map(|step| format!("{header} {step}"))
            }
            (Some(level), "armed") => {
                self.effects.push(Effect::set(&name(channel), &command.id, on, ""));
                Some(switch(&protection(level), channel, on))
            }
            (Some(level), "clear") => {
                self.effects.push(Effect::set(&name(channel), "tripped", "", ""));
                Some(format!("{}:CLEAR CH{channel}", protection(level)))
            }
            // Unlike the form under OUTPut, this clear also switches the output back on.
            (Some(level), "resume") => {
                self.switch_output(channel, true)?;
                Some(format!("{}:CLEar", header(channel, level)))
            }
            _ if subject == "output" => {
                self.switch_output(channel, on)?;
                Some(switch(":OUTPut", channel, on))
            }
            _ if subject == "tracking" => self.track(channel, on).map(|()| None)?,
            _ if subject == "apply" => self.apply(channel, command)?,
            _ if subject == "select" => {
                self.known.select(channel);
                None
            }
            _ => self.lose_track("the driver cannot say what it does"),
        })
    }

    /// The channel that a command names, or else the selected one.
    fn channel(&mut self, command: &ScpiCommand) -> Result<Option<usize>> {
        let named = match (command.suffixes.first(), command.argument(0)) {
            (Some(suffix), _) => suffix.map(|number| number.to_string()),
            (_, Some(ScpiArgument::Keyword(channel))) => Some(channel.clone()),
            (_, Some(ScpiArgument::Number(number))) => Some(number.to_string()),
            _ => None,
        };
        match named {
            Some(named) => self.known.supply.channel(&named).map(Some),
            None => self.known.selected(),
        }
    }

    fn lose_track(&mut self, why: &str) -> Option<String> {
        self.known.forget();
        self.effects.push(Effect::opaque("", why));
        None
    }

    fn opaque(&mut self, channel: usize, why: &str) {
        self.effects.push(Effect::opaque(&name(channel), why));
    }

    fn set(&mut self, channel: usize, level: Level, value: Option<f64>) {
        self.known.set_level(channel, level, value);
        self.effects.push(Effect::set(&name(channel), level.quantity(), value, level.unit()));
    }

    fn apply(&mut self, channel: usize, command: &ScpiCommand) -> Result<Option<String>> {
        self.known.select(channel);
        let held = self.known.level(channel, Level::Voltage)?;
        let mut values = Vec::new();
        for (level, argument) in [Level::Voltage, Level::Current].into_iter().zip(command.arguments.iter().skip(1)) {
            values.push(self.level(channel, level, argument.as_ref())?.map(|value| value.to_string()));
        }
        // The supply's own order is not documented, so the rules get the one that passes through the higher power.
        let set = self.known.level(channel, Level::Voltage)?;
        if values.len() == 2 && held.zip(set).is_some_and(|(held, set)| set.abs() < held.abs()) {
            let current = self.effects.iter().position(|effect| effect.quantity == "current");
            self.effects.rotate_left(current.unwrap_or(0));
        }
        let values: Option<Vec<String>> = values.into_iter().collect();
        Ok(values.map(|values| format!(":APPLy CH{channel},{}", values.join(","))))
    }

    fn level(&mut self, channel: usize, level: Level, argument: Option<&ScpiArgument>) -> Result<Option<f64>> {
        let value = match argument {
            Some(ScpiArgument::Number(number)) => Some(*number),
            Some(ScpiArgument::Keyword(keyword)) => self.resolve(channel, level, keyword)?,
            _ => None,
        };
        self.set(channel, level, value);
        match value {
            None => self.opaque(channel, "the keyword's value cannot be known; give a number"),
            Some(value) if !level.is_threshold() => self.check_range(channel, level, value)?,
            Some(_) => {}
        }
        if level == Level::Voltage {
            self.just_tied.take_if(|tied| *tied == channel);
            self.move_partner(channel, value)?;
        }
        Ok(value)
    }

    fn resolve(&mut self, channel: usize, level: Level, keyword: &str) -> Result<Option<f64>> {
        let (header, is_voltage) = (header(channel, level), level == Level::Voltage);
        Ok(match keyword {
            _ if level.is_threshold() => self.known.number(&format!("{header}? {keyword}"))?,
            "DEFault" if !is_voltage => self.known.supply.default_amperes,
            "MINimum" | "DEFault" => Some(0.0),
            "MAXimum" => {
                self.known.range(channel)?.map(|range| if is_voltage { range.settable.0 } else { range.settable.1 })
            }
            // Which way is up on a negative channel is unconfirmed.
            _ if is_voltage && self.known.supply.is_negative(channel) => None,
            _ => {
                let direction = if keyword == "UP" { 1.0 } else { -1.0 };
                let held = self.known.level(channel, level)?.zip(self.known.number(&format!("{header}:STEP?"))?);
                held.map(|(held, step)| rounded(held + direction * step))
            }
        })
    }

    /// The channel's ratings span both ranges of a DP811 or a DP813, so no rule would see a value that exceeds the one in use.
    fn check_range(&mut self, channel: usize, level: Level, value: f64) -> Result<()> {
        if self.known.supply.ranges(channel).len() > 1
            && let Some((volts, amperes)) = self.known.range(channel)?.map(|range| range.rated)
            && value > if level == Level::Voltage { volts } else { amperes }
        {
            self.opaque(channel, &format!("the output is in its range that is rated {volts} V and {amperes} A"));
        }
        Ok(())
    }

    fn move_partner(&mut self, channel: usize, volts: Option<f64>) -> Result<()> {
        let Some(partner) = self.known.supply.partner(channel) else { return Ok(()) };
        let leads = self.known.leads(channel)?;
        if leads == Some(true) {
            self.just_tied = None;
            self.follow(partner, volts);
            return Ok(());
        }
        match (leads, self.known.leads(partner)?) {
            (Some(false), Some(false)) => {}
            (_, Some(true)) => {
                self.known.set_level(partner, Level::Voltage, None);
                self.opaque(partner, &format!("CH{channel} tracks CH{partner}; set that, or switch tracking off"));
            }
            _ if self.known.is_offline() => self.set(partner, Level::Voltage, None),
            _ => self.opaque(partner, "whether it tracks the channel that is set is not known"),
        }
        Ok(())
    }

    fn follow(&mut self, follower: usize, volts: Option<f64>) {
        let is_negative = self.known.supply.is_negative(follower);
        let mirrored = |volts: f64| if is_negative { 0.0 - volts.abs() } else { volts.abs() };
        self.set(follower, Level::Voltage, volts.map(mirrored));
    }

    fn track(&mut self, channel: usize, on: bool) -> Result<()> {
        let Some(partner) = self.known.supply.partner(channel) else {
            self.opaque(channel, "this channel has no partner to track");
            return Ok(());
        };
        // Depending on SYSTem:TRACKMode, the partner's switch moves too.
        let partner_leads = self.known.leads(partner)?.filter(|leads| *leads == on);
        self.known.set_leads(partner, partner_leads);
        self.known.set_leads(channel, Some(on));
        if on {
            let volts = self.known.level(channel, Level::Voltage)?;
            self.follow(partner, volts);
            self.just_tied = Some(partner);
        } else {
            self.effects.push(Effect::switch(&name(channel), "tracking", false));
        }
        Ok(())
    }

    fn switch_output(&mut self, channel: usize, on: bool) -> Result<()> {
        self.effects.push(Effect::switch(&name(channel), "output", on));
        if !on {
            // No doubt and no failed query may stand in the way of switching off.
            if let Ok(Some((partner, Some(true)))) = self.switches_with(channel) {
                self.effects.push(Effect::switch(&name(partner), "output", false));
            }
            return Ok(());
        }
        let mut switched = vec![channel];
        match self.switches_with(channel)? {
            None | Some((_, Some(false))) => {}
            Some((partner, certain)) => {
                self.effects.push(Effect::switch(&name(partner), "output", certain));
                switched.push(partner);
            }
        }
        if let Some(tied) = self.just_tied.filter(|tied| switched.contains(tied)) {
            self.opaque(tied, "it may still hold its old voltage; switch it on in a call after the one for tracking");
        }
        for channel in switched {
            if let Some(what) = self.known.sequencer(channel)? {
                self.opaque(channel, &format!("the {what} is on, and will play its stored table"));
            }
        }
        Ok(())
    }

    /// The channel's partner, and whether its output goes on and off with the channel's.
    fn switches_with(&mut self, channel: usize) -> Result<Option<(usize, Option<bool>)>> {
        let Some(partner) = self.known.supply.partner(channel) else { return Ok(None) };
        let leads = self.known.leads(channel)?;
        if leads == Some(false) && self.known.leads(partner)? == Some(false) {
            return Ok(None);
        }
        let synchronised = self.known.flag(":SYSTem:ONOFFSync?")?;
        Ok(Some((partner, synchronised.filter(|synchronised| !synchronised || leads == Some(true)))))
    }
}
