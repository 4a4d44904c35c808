//! What the host hands a rule. In a component these are the resources of `wit/rule.wit`. A native build has no host, so
//! there they are plain data with the same methods, which a test fills in.

#[cfg(not(target_arch = "wasm32"))]
pub use super::testing::{
    bench::Bench,
    instrument::Instrument,
    moment::{Demand, Moment},
    plan::{Plan, Step},
    verdict::Verdict,
};
use crate::Effect;
#[cfg(target_arch = "wasm32")]
pub use crate::bindings::rule::labgate::plugin::{
    model::{Instrument, Step},
    rules::{Bench, Plan, Verdict},
};
#[cfg(target_arch = "wasm32")]
pub use crate::bindings::watch::labgate::plugin::watches::{Demand, Moment};

impl Plan {
    /// The effects on one quantity, in order.
    pub fn effects_on(&self, quantity: &str) -> impl Iterator<Item = Effect> {
        self.effects().into_iter().filter(move |effect| effect.quantity == quantity)
    }
}

impl Verdict {
    /// Adds what to do in place of the plan.
    pub fn suggest(self, fix: impl AsRef<str>) -> Self {
        self.set_fix(fix.as_ref());
        self
    }

    /// Adds the figures behind the reason.
    pub fn detail(self, detail: serde_json::Value) -> Self {
        self.set_detail(&detail.to_string());
        self
    }
}
