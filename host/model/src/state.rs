//! What effects make of an instrument's quantities.

use std::collections::BTreeMap;

use crate::{Effect, Profile, Step, Value, is_within};

/// Where the values come from that the rules are told.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StateSource {
    /// Readings, fresh or recorded. An unknown value may be anything.
    Instrument,
    /// Earlier commands alone. Most values are unknown, only because nothing has set them.
    Script,
}

/// For each quantity of one instrument, the effect that has the last word. The names are exact.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct InstrumentState(BTreeMap<(String, String), Effect>);

impl InstrumentState {
    /// An opaque effect gives no value, and leaves the others as they are. That suits a caller who can ask the
    /// instrument before anything is relied on. Any other calls [`Self::apply_or_forget`].
    pub fn apply(&mut self, effect: &Effect) {
        if !effect.is_opaque() {
            self.0.insert((effect.channel.clone(), effect.quantity.clone()), effect.clone());
        }
    }

    /// An opaque effect takes away all that was known within its channel, or of every channel if it names none of
    /// the instrument's.
    pub fn apply_or_forget(&mut self, effect: &Effect, instrument: &Profile) {
        if effect.is_opaque() {
            let is_confined = instrument.has_channel(&effect.channel);
            self.0.retain(|(channel, _), _| is_confined && !is_within(channel, &effect.channel));
        }
        self.apply(effect);
    }

    pub fn last(&self, channel: &str, quantity: &str) -> Option<&Effect> {
        self.0.get(&(channel.into(), quantity.into()))
    }

    pub fn value(&self, channel: &str, quantity: &str) -> Option<Value> {
        self.last(channel, quantity).map(|effect| effect.value.clone())
    }
}

/// For each quantity that the steps give a value, the effect that has the last word.
pub fn last_effects(steps: &[Step]) -> Vec<Effect> {
    let mut state = InstrumentState::default();
    steps.iter().flat_map(|step| &step.effects).for_each(|effect| state.apply(effect));
    state.0.into_values().collect()
}
