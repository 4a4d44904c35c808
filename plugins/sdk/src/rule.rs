//! Writing a rule: implement [`Rule`] and name the type in [`export_rule!`](crate::export_rule).

mod amount;
mod condition;
mod course;
mod draw;
mod findings;
mod place;
mod rating;
mod values;

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::bindings::rule::exports::labgate::plugin::rule_guest::Guest;
pub use crate::bindings::rule::labgate::plugin::rules::{Bench, Dependency, PastValue, Plan, Problem, Verdict};
use crate::{Effect, schema_of};
pub use amount::{Amount, Amounts};
pub use condition::{Condition, Look, Template};
pub use course::{Breach, Course, Move, State};
pub use draw::{Draw, NEAR_ZERO_VOLTS};
pub use findings::{Findings, Judged};
pub use place::Place;
pub use values::{Values, Written};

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

impl Problem {
    /// A mistake at a JSON pointer.
    pub fn new(path: &str, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into() }
    }

    /// The same mistake, seen from further out in the settings.
    pub fn under(self, path: &str) -> Self {
        Self { path: format!("{path}{}", self.path), ..self }
    }
}

/// Validates each entry of the list called `key`, and gives a note for each.
pub fn validate_each<T>(
    key: &str,
    entries: &[T],
    validate: impl Fn(&T) -> Result<String, Problem>,
) -> Result<Vec<String>, Vec<Problem>> {
    let note = |(index, entry)| validate(entry).map_err(|problem| vec![problem.under(&format!("/{key}/{index}"))]);
    entries.iter().enumerate().map(note).collect()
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
            Err(error) => Err(vec![Problem::new("", error.to_string())]),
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
