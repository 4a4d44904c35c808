//! Controllers whose target has several forms: one for each mode, or parts that add up to it.
//!
//! Only the device knows how one form follows from another, such as a flow from a speed. So whatever sets one makes
//! those that follow from it unknown, and a rule about any of them cannot be passed by setting another.

use labgate_sdk::driver::{Link, Result};
use labgate_sdk::{Effect, Quality, Value};

use crate::model::{Facet, Function, Model, Server};
use crate::ua::Values;

impl Model {
    /// The controller of which this is a mode or a part.
    pub fn whole_of(&self, function: &Function) -> Option<&Function> {
        let (Facet::Mode { of } | Facet::Part { of }) = function.facet.as_ref()?;
        self.functions().find(|whole| whole.names.channel == *of && whole.facet.is_none())
    }

    /// A controller's modes or parts.
    pub fn facets_of<'a>(&'a self, whole: &'a Function) -> impl Iterator<Item = &'a Function> {
        self.functions().filter(
            |it| matches!(&it.facet, Some(Facet::Mode { of } | Facet::Part { of }) if *of == whole.names.channel),
        )
    }

    /// The mode that one of CurrentMode's labels stands for. LADS matches them by display name.
    pub fn mode_called<'a>(&'a self, whole: &'a Function, label: &str) -> Option<&'a Function> {
        let by_display_name = self.facets_of(whole).find(|mode| mode.names.display == label);
        let path = format!("{}/{label}", whole.names.browse);
        by_display_name.or_else(|| self.facets_of(whole).find(|mode| mode.names.browse == path))
    }
}

impl Server<'_> {
    /// None if the server does not say for sure.
    pub fn selected_mode<'a>(&'a self, whole: &'a Function) -> Result<Option<&'a Function>> {
        let values = Values::read(self.link, whole.mode.nodes())?;
        let label = whole.mode.label_in(&values).filter(|_| values.quality(&whole.mode.node) == Quality::Good);
        Ok(label.and_then(|label| self.model.mode_called(whole, label)))
    }

    /// Whether this is a mode that its controller may not be in, so that its target may say nothing of what it does.
    pub fn is_dormant(&self, function: &Function) -> Result<bool> {
        match (&function.facet, self.model.whole_of(function)) {
            (Some(Facet::Mode { .. }), Some(whole)) => {
                Ok(self.selected_mode(whole)?.is_none_or(|mode| !std::ptr::eq(mode, function)))
            }
            _ => Ok(false),
        }
    }
}

/// All that it means for a function's target to take this value, by whichever route.
pub fn target_effects(server: &Server, function: &Function, value: Value, unit: &str) -> Result<Vec<Effect>> {
    let model = &server.model;
    let whole = model.whole_of(function);
    let mut followers: Vec<_> = model.facets_of(function).chain(whole).collect();
    if let (Some(Facet::Mode { .. }), Some(whole)) = (&function.facet, whole) {
        followers.extend(model.facets_of(whole).filter(|mode| !std::ptr::eq(*mode, function)));
    }
    let mut effects = vec![Effect::set(&function.names.channel, "target", value.clone(), unit)];
    let targets = followers.into_iter().filter(|follower| follower.target.node.is_some());
    effects.extend(targets.map(|follower| Effect::set(&follower.names.channel, "target", Value::Unknown, "")));

    // The host shows the rules a raise of a running channel as a switch-on, but only of a channel that has a target.
    if let Some(whole) = whole.filter(|whole| whole.target.node.is_none()) {
        let state = whole.machine.read(server)?;
        if !state.is_surely_idle() && may_rise(server.link, function, &value)? {
            let on = state.is_active().filter(|is_active| *is_active);
            effects.push(Effect::switch(&whole.names.channel, "output", on));
        }
    }
    Ok(effects)
}

fn may_rise(link: &Link, function: &Function, value: &Value) -> Result<bool> {
    let held = function.target_domain(link)?.now;
    Ok(held.number().zip(value.number()).is_none_or(|(old, new)| new > old || new.abs() > old.abs()))
}

/// Choosing a mode puts the target that it holds in force.
pub fn mode_effects(server: &Server, whole: &Function, index: &Value) -> Result<Vec<Effect>> {
    let values = Values::read(server.link, whole.mode.nodes())?;
    let index = index.number().filter(|index| *index >= 0.0);
    let label = index.and_then(|index| whole.mode.labels_in(&values).get(index as usize).copied());
    let mut effects = vec![Effect::set(&whole.names.channel, "mode", label, "")];
    let chosen = label.and_then(|label| server.model.mode_called(whole, label));
    for mode in server.model.facets_of(whole).filter(|mode| mode.target.node.is_some()) {
        effects.push(if chosen.is_some_and(|chosen| std::ptr::eq(chosen, mode)) {
            let domain = mode.target_domain(server.link)?;
            Effect::set(&mode.names.channel, "target", domain.now, &domain.unit)
        } else {
            Effect::set(&mode.names.channel, "target", Value::Unknown, "")
        });
    }
    Ok(effects)
}
