//! The program properties that a unit declares. Each is another name for a variable, often a controller's target.

use labgate_sdk::driver::{Failure, Link, Result};
use labgate_sdk::{Effect, NodeId};

use crate::facets::target_effects;
use crate::model::{Function, Server, Unit};
use crate::reading::single;
use crate::typed::Given;
use crate::ua;

const ORGANIZES: &str = "i=35";

pub struct Property {
    pub name: String,
    display: String,
    variables: Vec<NodeId>,
}

pub fn supported(link: &Link, unit: &Unit) -> Result<Vec<Property>> {
    let (members, tree) = ua::members(link, &unit.property_set)?;
    let properties = members.iter().map(|member| {
        let links = tree.children(&member.node).iter().filter(|child| child.reference_type == ORGANIZES);
        Property {
            name: member.browse_name.clone(),
            display: member.display_name.clone(),
            variables: links.map(|child| child.node.clone()).collect(),
        }
    });
    Ok(properties.collect())
}

impl Property {
    /// Generous, since a device may be: a key that it takes for this property must not pass unseen.
    pub fn answers_to(&self, key: &str) -> bool {
        [&self.name, &self.display].iter().any(|name| name.trim().to_lowercase() == key.trim().to_lowercase())
    }

    /// The controllers whose target this is.
    pub fn controllers<'a>(&'a self, server: &'a Server) -> impl Iterator<Item = &'a Function> {
        server.model.functions().filter(|it| it.target.node.as_ref().is_some_and(|node| self.variables.contains(node)))
    }

    /// Fails for a value that a write to the target would be refused for.
    fn effects(&self, server: &Server, text: &str) -> Result<Vec<Effect>> {
        let mut effects = Vec::new();
        for function in self.controllers(server) {
            let (domain, given) = (function.target_domain(server.link)?, Given::Text(text.into()));
            let value = single(&domain.admit(&given)?.elements);
            // With labels such as "1" and "2", only the device knows whether the text is a label or an index.
            let is_clear = domain.data_type.one(&given).ok().is_none_or(|plain| single(&plain.elements) == value);
            if is_clear {
                effects.extend(target_effects(server, function, value, &domain.unit)?);
            } else {
                let why = format!("`{text:.80}` is both a label and another's index");
                effects.push(Effect::opaque(&function.names.channel, &why));
            }
        }
        let is_target = |node: &NodeId| server.model.functions().any(|it| it.target.node.as_ref() == Some(node));
        if !self.variables.iter().all(is_target) {
            effects.push(Effect::opaque(
                "",
                &format!("the property `{:.80}` sets a variable that is no target", self.name),
            ));
        }
        Ok(effects)
    }
}

/// What these keys and values do to targets.
pub fn effects(server: &Server, unit: &Unit, given: &[[String; 2]]) -> Result<Vec<Effect>> {
    let declared = if given.is_empty() { Vec::new() } else { supported(server.link, unit)? };
    let mut effects: Vec<Effect> = Vec::new();
    for [key, text] in given {
        for property in declared.iter().filter(|property| property.answers_to(key)) {
            let about = |why: Failure| Failure { message: format!("the property `{key:.80}`: {}", why.message), ..why };
            for effect in property.effects(server, text).map_err(about)? {
                // The device chooses which comes last, so the rules could not know what it ends up with.
                if effects.iter().any(|it| {
                    !it.is_opaque()
                        && (&it.channel, &it.quantity) == (&effect.channel, &effect.quantity)
                        && it.value != effect.value
                }) {
                    return Err(about(Failure::new(format!("another sets {} too. Give only one", effect.channel))));
                }
                effects.push(effect);
            }
        }
    }
    Ok(effects)
}
