//! Writing a rule: implement [`Rule`] and name the type in [`export_rule!`](crate::export_rule).

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::bindings::rule::exports::labgate::plugin::rule_guest::Guest;
pub use crate::bindings::rule::labgate::plugin::rules::{Bench, Plan, Problem, Verdict};
use crate::{Effect, schema_of};

/// A safety rule.
pub trait Rule {
    /// The name under `[rules]` in the configuration.
    const NAME: &str;
    /// What the rule guards against.
    const DESCRIPTION: &str;
    /// The rule's own version.
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    /// What the operator may write under the rule's name.
    type Settings: DeserializeOwned + JsonSchema;

    /// Checks the settings against the bench, and says what they enforce.
    fn validate(_settings: &Self::Settings, _bench: &Bench) -> Result<Vec<String>, Vec<Problem>> {
        Ok(Vec::new())
    }

    /// Judges a plan.
    fn check(plan: &Plan, settings: &Self::Settings) -> Verdict;
}

impl Plan {
    /// The effects on one quantity, in order.
    pub fn effects_on(&self, quantity: &str) -> impl Iterator<Item = Effect> {
        self.effects().into_iter().filter(move |effect| effect.quantity == quantity)
    }

    /// The verdict when a value that the rule needs is unknown: a refusal, or a warning where nothing can be sent.
    pub fn cannot_know(&self, rule_id: &str, reason: &str) -> Verdict {
        if self.is_offline() { Verdict::warn(rule_id, reason) } else { Verdict::deny(rule_id, reason) }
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

#[doc(hidden)]
pub struct Exported<R>(PhantomData<R>);

impl<R: Rule> Guest for Exported<R> {
    fn describe() -> String {
        let schema = schema_of::<R::Settings>();
        json!({"name": R::NAME, "version": R::VERSION, "description": R::DESCRIPTION, "settings_schema": schema})
            .to_string()
    }

    fn validate(settings: String, bench: &Bench) -> Result<Vec<String>, Vec<Problem>> {
        match serde_json::from_str(&settings) {
            Ok(settings) => R::validate(&settings, bench),
            Err(error) => Err(vec![Problem { path: String::new(), message: error.to_string() }]),
        }
    }

    fn check(plan: &Plan, settings: String) -> Verdict {
        R::check(plan, &serde_json::from_str(&settings).expect("the host has validated the settings"))
    }
}

/// Makes a [`Rule`] the component's export.
#[macro_export]
macro_rules! export_rule {
    ($rule:ty) => {
        /// The component's export. A native build, which cannot link it, only checks its type.
        pub type Component = $crate::rule::Exported<$rule>;
        #[cfg(target_arch = "wasm32")]
        $crate::bindings::rule::export_rule_bindings!(Component);
    };
}
