//! Writing a driver: implement [`Driver`] and name the type in [`export_driver!`](crate::export_driver).

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::driver::exports::labgate::plugin::driver_guest::Guest;
pub use crate::bindings::driver::labgate::plugin::drivers::*;
use crate::manifest::Manifest;
use crate::{Observation, Step};

/// What a driver's functions return.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// An instrument driver. `wit/driver.wit` says when the host calls each function.
pub trait Driver {
    /// The driver's models, tools and command table, for an instrument with these settings.
    fn describe(settings: &str) -> Result<Manifest, String>;

    /// The identity and channels, where `*IDN?` and the manifest do not give them.
    fn identify(_link: &Link) -> Result<Option<Identification>> {
        Ok(None)
    }

    /// Runs a tool up to its result or its plan.
    fn prepare(link: &Link, call: &Call) -> Result<Prepared>;

    /// Says what each step does.
    fn explain(link: &Link, steps: &[Step]) -> Result<Vec<Explanation>>;

    /// Reads back after a plan and builds the tool's result.
    fn finish(link: &Link, call: &Call, outcomes: &[StepOutcome]) -> Result<serde_json::Value>;

    /// Reads one quantity.
    fn observe(link: &Link, channel: &str, quantity: &str) -> Result<Observation>;

    /// How to make a channel, or the whole instrument, safe.
    fn safe_state(link: &Link, channel: Option<&str>) -> Result<SafeSteps>;
}

/// One call of one of the driver's tools.
pub struct Call {
    /// The tool's name.
    pub tool: String,
    arguments: String,
}

impl Call {
    /// The arguments, as the type that the tool's schema came from.
    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.arguments).map_err(|error| Failure::new(format!("bad arguments: {error}")))
    }

    /// The failure for a tool that the driver does not have.
    pub fn unknown(&self) -> Failure {
        Failure::new(format!("this driver has no tool `{}`", self.tool))
    }
}

impl Failure {
    /// A failure that says what was tried, what came back and what to do next.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), detail: None }
    }

    /// Adds an object whose keys join the tool's error.
    pub fn with(self, detail: serde_json::Value) -> Self {
        Self { detail: Some(detail.to_string()), ..self }
    }

    /// For `observe`.
    pub fn no_quantity(channel: &str, quantity: &str) -> Self {
        Self::new(format!("there is no quantity `{quantity}` on `{channel}`"))
    }
}

impl Expectation {
    /// The channel's `output` is off.
    pub fn off(channel: &str) -> Self {
        Self::switched_off(channel, "output")
    }

    /// A switch such as `short` is off.
    pub fn switched_off(channel: &str, quantity: &str) -> Self {
        Self { channel: channel.into(), quantity: quantity.into(), value: false.into() }
    }
}

/// Whether a read-back should match the plan. The host itself reports a step that failed.
pub fn all_done(outcomes: &[StepOutcome]) -> bool {
    outcomes.iter().all(|outcome| outcome.status == StepStatus::Done)
}

impl Prepared {
    /// The tool's result.
    pub fn result(result: impl Serialize) -> Result<Self> {
        serde_json::to_string(&result).map(Self::Done).map_err(|error| Failure::new(error.to_string()))
    }
}

impl Draft {
    /// A draft of SCPI commands.
    pub fn of<S: AsRef<str>>(commands: impl IntoIterator<Item = S>) -> Self {
        let draft = Self::new();
        commands.into_iter().for_each(|command| draft.scpi(command.as_ref()));
        draft
    }
}

impl Explanation {
    /// A step that is sent as it stands.
    pub fn of(effects: impl IntoIterator<Item = crate::Effect>) -> Self {
        Self { rewritten: None, effects: effects.into_iter().collect() }
    }

    /// The command to send in the step's place.
    pub fn sent_as(self, command: String) -> Self {
        Self { rewritten: Some(command), ..self }
    }
}

#[doc(hidden)]
pub struct Exported<D>(PhantomData<D>);

impl<D: Driver> Guest for Exported<D> {
    fn describe(settings: String) -> Result<String, String> {
        serde_json::to_string(&D::describe(&settings)?).map_err(|error| error.to_string())
    }

    fn identify(link: &Link) -> Result<Option<Identification>> {
        D::identify(link)
    }

    fn prepare(link: &Link, tool: String, arguments: String) -> Result<Prepared> {
        D::prepare(link, &Call { tool, arguments })
    }

    fn explain(link: &Link, steps: Vec<Step>) -> Result<Vec<Explanation>> {
        D::explain(link, &steps)
    }

    fn finish(link: &Link, tool: String, arguments: String, outcomes: Vec<StepOutcome>) -> Result<String> {
        D::finish(link, &Call { tool, arguments }, &outcomes).map(|result| result.to_string())
    }

    fn observe(link: &Link, channel: String, quantity: String) -> Result<Observation> {
        D::observe(link, &channel, &quantity)
    }

    fn safe_state(link: &Link, channel: Option<String>) -> Result<SafeSteps> {
        D::safe_state(link, channel.as_deref())
    }
}

/// Makes a [`Driver`] the component's export.
#[macro_export]
macro_rules! export_driver {
    ($driver:ty) => {
        /// The component's export. A native build, which cannot link it, only checks its type.
        pub type Component = $crate::driver::Exported<$driver>;
        #[cfg(target_arch = "wasm32")]
        $crate::bindings::driver::export_driver_bindings!(Component);
    };
}
