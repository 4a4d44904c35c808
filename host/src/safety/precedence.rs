//! The order in which things go safe. What depends on a channel goes before it, wherever on the bench it is. Otherwise
//! loads go first, since a load that outlasts its supply can drag the rail negative.

use std::sync::Arc;

use crate::bench::Bench;
use crate::instruments::Instrument;
use labgate_model::Dependency;

/// What depends on what, and the instruments that this is about.
#[derive(Default)]
pub struct Wiring {
    pub instruments: Vec<Arc<Instrument>>,
    pub dependencies: Vec<Dependency>,
}

impl Wiring {
    pub fn of(bench: &Bench) -> Self {
        Self { instruments: bench.instruments.values().cloned().collect(), dependencies: bench.gate.dependencies() }
    }
}

/// What is to go safe.
#[derive(Clone)]
pub struct Part {
    pub instrument: Arc<Instrument>,
    pub scope: Scope,
}

#[derive(Clone, PartialEq)]
pub enum Scope {
    Whole,
    Channel(String),
    /// A channel that goes only because another does.
    Dependant(Dependency),
}

impl Part {
    pub fn whole(instrument: &Arc<Instrument>) -> Self {
        Self { instrument: instrument.clone(), scope: Scope::Whole }
    }

    /// For a dependant, as the operator wrote it.
    pub fn channel(&self) -> Option<&str> {
        match &self.scope {
            Scope::Whole => None,
            Scope::Channel(channel) | Scope::Dependant(Dependency { channel, .. }) => Some(channel),
        }
    }

    pub fn is_of(&self, instrument: &Instrument) -> bool {
        self.instrument.endpoint == instrument.endpoint
    }
}

pub struct Precedence {
    pub parts: Vec<Part>,
    /// For each part, those that go just before it. They never lead round in a circle.
    pub after: Vec<Vec<usize>>,
}

impl Precedence {
    pub fn of(wanted: Vec<Part>, wiring: &Wiring) -> Self {
        let mut order = Self { after: vec![Vec::new(); wanted.len()], parts: wanted };
        // What is sure comes first, so that no guess can turn it round.
        order.add_dependants(wiring, |_| false);
        order.add_dependants(wiring, |instrument| instrument.manifest.protocol.capabilities().channels_nest);
        // One channel may take another with it.
        order.put_all(|first, then| {
            matches!((&first.scope, &then.scope), (Scope::Dependant(it), Scope::Channel(_))
                if it.needs_instrument == then.instrument.alias)
        });
        order.put_all(|first, then| then.scope == Scope::Whole && first.is_of(&then.instrument));
        let is_load = |part: &Part| part.instrument.manifest.has_role("load");
        order.put_all(|first, then| is_load(first) && !is_load(then));
        order
    }

    /// For each part, the length of the longest chain that goes before it.
    pub fn ranks(&self) -> Vec<u32> {
        let mut ranks = vec![0; self.parts.len()];
        loop {
            let rank = |first: &Vec<usize>| first.iter().map(|first| ranks[*first] + 1).max().unwrap_or(0);
            let next: Vec<u32> = self.after.iter().map(rank).collect();
            if next == ranks {
                return ranks;
            }
            ranks = next;
        }
    }

    /// `if_unsure` says whether a channel that is not known yet may hold the one that is needed.
    fn add_dependants(&mut self, wiring: &Wiring, if_unsure: impl Fn(&Instrument) -> bool) {
        let mut next = 0;
        while let Some(part) = self.parts.get(next).cloned() {
            let profile = part.instrument.profile();
            for dependency in &wiring.dependencies {
                if dependency.needs(&profile, part.channel()).unwrap_or_else(|| if_unsure(&part.instrument))
                    && let Some(instrument) = wiring.instruments.iter().find(|it| it.alias == dependency.instrument)
                {
                    let dependant = self.add(instrument, Scope::Dependant(dependency.clone()));
                    self.put(dependant, next);
                }
            }
            next += 1;
        }
    }

    fn add(&mut self, instrument: &Arc<Instrument>, scope: Scope) -> usize {
        self.parts.iter().position(|part| part.is_of(instrument) && part.scope == scope).unwrap_or_else(|| {
            self.parts.push(Part { instrument: instrument.clone(), scope });
            self.after.push(Vec::new());
            self.parts.len() - 1
        })
    }

    fn put_all(&mut self, goes_before: impl Fn(&Part, &Part) -> bool) {
        for first in 0..self.parts.len() {
            for then in 0..self.parts.len() {
                if goes_before(&self.parts[first], &self.parts[then]) {
                    self.put(first, then);
                }
            }
        }
    }

    /// Unless the opposite is settled already.
    fn put(&mut self, first: usize, then: usize) {
        let mut is_seen = vec![false; self.parts.len()];
        let mut earlier = vec![first];
        while let Some(part) = earlier.pop() {
            if !std::mem::replace(&mut is_seen[part], true) {
                earlier.extend(&self.after[part]);
            }
        }
        if !is_seen[then] {
            self.after[then].push(first);
        }
    }
}
