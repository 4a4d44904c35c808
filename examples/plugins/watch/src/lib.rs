//! A bath whose pump has stalled heats far too fast, long before it is too hot. This rule trips on the rate.

use labgate_sdk::rule::{Bench, Moment, Plan, Problem, Rule, Verdict, Watch};
use labgate_sdk::{export_rule, export_watch};
use schemars::JsonSchema;
use serde::Deserialize;

/// Over a shorter time, noise would look like a rise.
const WINDOW_S: f64 = 1.0;

/// What the operator may write under `[rules.example-plugin]`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    sensors: Vec<Sensor>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sensor {
    instrument: String,
    channel: String,
    quantity: String,
    /// In the quantity's unit, as 2 for 2 K/s.
    max_per_s: f64,
}

pub struct Rise;
export_rule!(Rise);
export_watch!(Rise);

impl Rule for Rise {
    const NAME: &str = "example-plugin";
    const DESCRIPTION: &str = "Trips if a temperature rises too fast.";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    type Settings = Settings;

    fn validate(settings: &Settings, bench: &Bench) -> Result<Vec<String>, Vec<Problem>> {
        labgate_sdk::rule::validate_each("sensors", &settings.sensors, |it| {
            bench.place(&it.instrument, &it.channel, &it.quantity)?;
            Ok(format!("{} trips if its {} rises by over {} a second.", it.instrument, it.quantity, it.max_per_s))
        })
    }

    fn check(_: &Plan, _: &Settings) -> Verdict {
        Verdict::allow()
    }
}

impl Watch for Rise {
    fn watch(moment: &Moment, settings: &Settings) {
        for Sensor { instrument, channel, quantity, max_per_s } in &settings.sensors {
            // There is none unless the channel is live.
            let Some(demand) = moment.demand(instrument, channel, Self::NAME, 0.0) else { continue };
            let readings = demand.recent(instrument, channel, quantity, 10.0);
            let Some(now) = readings.last() else { continue };
            let Some(then) = readings.iter().rfind(|it| now.time - it.time >= WINDOW_S) else { continue };
            let Some((to, from)) = now.value.number().zip(then.value.number()) else { continue };
            let rate = (to - from) / (now.time - then.time);
            if rate > *max_per_s {
                demand.breach(&format!("{quantity} of {instrument} rises by {rate:.1} a second, not {max_per_s}"));
            }
        }
    }
}
