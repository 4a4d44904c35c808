//! What a load draws. It regulates one quantity, and the others follow from the voltage of its source, so a rule about
//! any of them is a rule about every mode, and about the supply too.

use super::{Course, Move, Place, State, Values};
use crate::{Value, exact, rounded};

/// Below this a load has no source, or holds its source as good as shorted.
pub const NEAR_ZERO_VOLTS: f64 = 0.5;

/// The range of a quantity that a live load does not regulate.
pub struct Draw {
    /// On the load.
    pub place: Place,
    /// Such as `current on CH1 of load may reach 24 A, in CR at 1 ohm on 24 V`.
    pub account: String,
    /// Whether it follows from a voltage that was measured at the load, and not from a rating or from presumed wiring.
    pub is_measured: bool,
    low: f64,
    high: f64,
}

impl Draw {
    /// True if it surely is one of these values, false if it surely is not, and otherwise none.
    pub fn is_among(&self, values: &Values) -> Option<bool> {
        values.spans(self.low, self.high)
    }
}

/// The voltage behind a load's terminals.
struct Source {
    least: f64,
    most: f64,
    words: String,
    is_measured: bool,
}

impl Move<'_> {
    /// What becomes of a quantity of a load, named as an operator names it, if this move switches on or raises either
    /// that load or a supply that may feed it. None if the move does neither, or the load regulates that very quantity.
    pub fn draw(&self, alias: &str, channel: &str, quantity: &str) -> Option<Draw> {
        let course = self.after.course;
        let moved = course.channels.iter().find(|known| known.name == self.effect.channel)?;
        match moved.role.as_str() {
            "load" if alias == course.alias => {
                let place = Place::find(&course.channels, channel, quantity).ok()?;
                self.energises(&place.channel).then(|| self.after.draw(&place, self.after))?
            }
            "supply" if ["current", "power"].iter().any(|drawn| drawn.eq_ignore_ascii_case(quantity)) => {
                if !self.energises(&moved.name) {
                    return None;
                }
                let other = if alias == course.alias { None } else { Some(course.elsewhere(alias, "load")?) };
                let load = other.as_ref().map_or(self.after, Course::start);
                let place = Place::find(&load.course.channels, channel, quantity).ok()?;
                if !load.follows(&place) || !may_feed(course.start(), &moved.name, load.terminal_volts(&place.channel))
                {
                    return None;
                }
                let volts = self.after.value(&moved.name, "voltage").number().map_or(f64::INFINITY, f64::abs);
                let words = format!("{} if {} of {} feeds it", shown(volts, "V"), moved.name, course.alias);
                Some(load.draw_from(place, &Source { least: volts, most: volts, words, is_measured: false }))
            }
            _ => None,
        }
    }
}

impl State<'_> {
    /// What a live load makes of a quantity that it does not regulate. `own` is the state of the plan's instrument.
    pub fn draw(&self, place: &Place, own: State) -> Option<Draw> {
        self.follows(place).then(|| self.draw_from(place.clone(), &self.source(&place.channel, own)))
    }

    fn follows(&self, place: &Place) -> bool {
        self.depends_on_mode(place) && !self.is_off(&place.channel) && self.regulates_to(place) != Some(true)
    }

    pub(super) fn number(&self, channel: &str, quantity: &str) -> Option<f64> {
        let has_it = self.course.channels.iter().any(|known| known.name == channel && known.has(quantity));
        has_it.then(|| self.value(channel, quantity).number())?
    }

    fn terminal_volts(&self, channel: &str) -> Option<f64> {
        self.number(channel, "measured-voltage").map(f64::abs)
    }

    fn source(&self, load: &str, own: State) -> Source {
        let measured = self.terminal_volts(load);
        // A supply at its current limit gives less than it is set to, and gives more again when the load eases.
        let is_loaded = measured.is_some() && !self.course.start().is_off(load);
        let supplied = if is_loaded { highest_supply(own, measured) } else { 0.0 };
        let least = measured.unwrap_or(0.0);
        if measured.is_some() && least.max(supplied) >= NEAR_ZERO_VOLTS {
            let most = least.max(supplied);
            return Source { least, most, words: shown(most, "V"), is_measured: most < least * 1.1 };
        }
        let rated = self.course.channels.iter().find(|known| known.name == load).and_then(|it| it.most("voltage"));
        let words = "any voltage that it is rated for, as it measures no source; switch the source on first".into();
        Source { least: 0.0, most: rated.unwrap_or(f64::INFINITY), words, is_measured: false }
    }

    fn draw_from(&self, place: Place, source: &Source) -> Draw {
        let (load, unit) = (&place.channel, &place.quantity.unit);
        let mode = self.value(load, "mode");
        let level = self.course.places().find(|it| it.channel == *load && self.regulates_to(it) == Some(true));
        let set = level.as_ref().and_then(|level| Some((&level.quantity, self.at(level).number()?)));
        let (low, high) = match set {
            Some((level, value)) => span(&place.quantity.name, &level.name, value, source, || self.cut_off(load)),
            None => (0.0, f64::INFINITY),
        };
        let (low, high) = (exact(low), exact(high));
        let range = match (low > 0.0, high.is_finite()) {
            (false, false) => "may be anything".into(),
            (true, false) => format!("may be anything from {}", shown(low, unit)),
            (false, true) => format!("may reach {}", shown(high, unit)),
            (true, true) => format!("may be from {} to {}", shown(low, unit), shown(high, unit)),
        };
        let how = set.map(|(level, value)| format!(" at {} on {}", shown(value, &level.unit), source.words));
        let mode = mode.text().unwrap_or("a mode that is not known");
        let mut account = format!("{place} of {} {range}, in {mode}{}", self.course.alias, how.unwrap_or_default());
        if mode == "CP" && place.quantity.name == "current" && !high.is_finite() {
            account += " (it rises as the source sags, unless `uvp_v` is armed)";
        }
        Draw { account, is_measured: source.is_measured && high.is_finite(), place, low, high }
    }

    /// The voltage below which the load switches itself off.
    fn cut_off(&self, load: &str) -> f64 {
        let can_arm = self.course.channels.iter().any(|known| known.name == load && known.has("uvp-armed"));
        let is_armed = can_arm && self.value(load, "uvp-armed") == Value::Boolean(true);
        is_armed.then(|| self.number(load, "uvp")).flatten().unwrap_or(0.0)
    }
}

/// The least and the most that `wanted` can be while the load holds `level` at `value`.
fn span(wanted: &str, level: &str, value: f64, source: &Source, cut_off: impl Fn() -> f64) -> (f64, f64) {
    let Source { least, most, .. } = *source;
    let (amperes, watts) = match level {
        "current" => (value, value * most),
        "conductance" => (most * value, most * most * value),
        "resistance" => (most / value, most * most / value),
        // The current rises by itself as the source sags, and only the cut-off ends that.
        "power" if wanted == "current" => (value / cut_off(), value),
        "power" => (value / least, value),
        _ if value > most => (0.0, 0.0),
        _ => (f64::INFINITY, f64::INFINITY),
    };
    // Nothing times infinity, or over nothing: the load is set to draw nothing.
    let [amperes, watts] = [amperes, watts].map(|number| if number.is_nan() { 0.0 } else { number });
    let volts = if level == "voltage" { least.min(value) } else { least };
    let siemens = if amperes == 0.0 { 0.0 } else { amperes / volts };
    match wanted {
        "current" => (0.0, amperes),
        "power" => (0.0, watts),
        "conductance" => (0.0, siemens),
        "resistance" => (1.0 / siemens, f64::INFINITY),
        _ => (volts, most),
    }
}

/// The highest setpoint among the live supplies that may feed a load.
fn highest_supply(own: State, load_volts: Option<f64>) -> f64 {
    let highest_of = |state: State| {
        let supplies = state.course.channels.iter().filter(|channel| channel.role == "supply");
        let feeding =
            supplies.filter(|it| !state.is_off(&it.name) && may_feed(state.course.start(), &it.name, load_volts));
        feeding.filter_map(|it| state.number(&it.name, "voltage")).map(f64::abs).fold(0.0, f64::max)
    };
    let aliases = own.course.plan.bench().instruments().into_iter().map(|instrument| instrument.alias());
    let others = aliases.filter(|alias| *alias != own.course.alias);
    let others = others.filter_map(|alias| own.course.elsewhere(&alias, "supply"));
    others.map(|course| highest_of(course.start())).fold(highest_of(own), f64::max)
}

/// Nobody has told labgate the wiring, but a supply that feeds a load measures what the load does, plus the drop along
/// the leads.
fn may_feed(supply: State, channel: &str, load_volts: Option<f64>) -> bool {
    let (Some(supplied), Some(loaded)) = (supply.terminal_volts(channel), load_volts) else { return true };
    (-NEAR_ZERO_VOLTS..=(supplied / 5.0).max(1.0)).contains(&(supplied - loaded))
}

fn shown(number: f64, unit: &str) -> String {
    Value::Number(rounded(number)).shown(unit)
}
