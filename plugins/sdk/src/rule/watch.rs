//! What a rule implements in order to watch live channels.

use super::{Amount, Exported, Moment, Problem, Rule};

/// A rule whose demands hold for as long as a channel is live. `wit/watch.wit` has the terms.
pub trait Watch: Rule {
    /// Makes each demand, and says which are broken at this moment.
    fn watch(moment: &Moment, settings: &Self::Settings);
}

impl<R: Watch> Exported<R> {
    pub(super) fn watch_json(moment: &Moment, settings: &str) {
        R::watch(moment, &serde_json::from_str(settings).expect("the host has validated the settings"));
    }
}

#[cfg(target_arch = "wasm32")]
impl<R: Watch> crate::bindings::watch::exports::labgate::plugin::watch_guest::Guest for Exported<R> {
    fn watch(moment: &Moment, settings: String) {
        Self::watch_json(moment, &settings);
    }
}

/// Adds a [`Watch`] to the component's exports, beside [`export_rule!`](crate::export_rule).
#[macro_export]
macro_rules! export_watch {
    ($rule:ty) => {
        /// The component's second export.
        pub type Watcher = $crate::rule::Exported<$rule>;
        #[cfg(target_arch = "wasm32")]
        $crate::bindings::watch::export_watch_bindings!(Watcher);
    };
}

/// The seconds that a setting called `for` gives a breach.
pub fn lasting(written: Option<&Amount>) -> Result<f64, Problem> {
    match written.map_or(Ok(0.0), |amount| amount.number(Some("s"))) {
        Ok(seconds) if (0.0..=86_400.0).contains(&seconds) => Ok(seconds),
        Ok(_) => Err(Problem::new("/for", "`for` must be from 0 s to a day")),
        Err(why) => Err(Problem::new("/for", why)),
    }
}
