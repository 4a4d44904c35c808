//! Typical instruments, each switched off, for a test to start from.

use super::Instrument;
use crate::manifest::Quantity;

impl Instrument {
    /// One channel `CH1` of 30 V and 3 A. It is set to 0 V and 1 A, and its `ovp` is not armed.
    pub fn supply(alias: &str) -> Self {
        let quantities = [
            Quantity::setting("output", ""),
            Quantity::setting("voltage", "V").rated(0.0, 30.0),
            Quantity::setting("current", "A").rated(0.0, 3.0),
            Quantity::setting("ovp", "V").rated(0.0, 33.0),
            Quantity::setting("ovp-armed", ""),
            Quantity::measured("measured-voltage", "V"),
        ];
        Self::new(alias)
            .with_channel("CH1", "supply", quantities)
            .holding("CH1", "output", false)
            .holding("CH1", "voltage", 0.0)
            .holding("CH1", "current", 1.0)
            .holding("CH1", "ovp", 33.0)
            .holding("CH1", "ovp-armed", false)
            .holding("CH1", "measured-voltage", 0.0)
    }

    /// One channel `CH1` of 150 V, 40 A and 200 W, which takes ohms. It is in CC at 0 A, and measures 12 V.
    pub fn load(alias: &str) -> Self {
        let quantities = [
            Quantity::setting("output", ""),
            Quantity::setting("short", ""),
            Quantity::choice("mode", &["CC", "CR", "CV", "CP"]),
            Quantity::setting("current", "A").rated(0.0, 40.0),
            Quantity::setting("resistance", "ohm").rated(0.05, 15000.0),
            Quantity::setting("voltage", "V").rated(0.0, 150.0),
            Quantity::setting("power", "W").rated(0.0, 200.0),
            Quantity::measured("measured-voltage", "V"),
        ];
        Self::new(alias)
            .with_channel("CH1", "load", quantities)
            .holding("CH1", "output", false)
            .holding("CH1", "short", false)
            .holding("CH1", "mode", "CC")
            .holding("CH1", "current", 0.0)
            .holding("CH1", "resistance", 15000.0)
            .holding("CH1", "voltage", 150.0)
            .holding("CH1", "power", 0.0)
            .holding("CH1", "measured-voltage", 12.0)
    }

    /// A LADS device `Oven`. Its unit `Oven/Chamber` has the programs `Bake` and `Dry`, a `Heater` whose target is
    /// 20 °C, and a closed `Door`.
    pub fn oven(alias: &str) -> Self {
        let output = || Quantity::setting("output", "");
        let state = || Quantity::setting("state", "");
        let target = Quantity::setting("target", "°C").rated(20.0, 300.0);
        Self::new(alias)
            .with_channel("Oven", "device", [state()])
            .with_channel("Oven/Chamber", "unit", [output(), state(), Quantity::choice("program", &["Bake", "Dry"])])
            .with_channel("Oven/Chamber/Heater", "controller", [output(), target])
            .with_channel("Oven/Chamber/Door", "cover", [state()])
            .holding("Oven", "state", "Operate")
            .holding("Chamber", "output", false)
            .holding("Chamber", "state", "Stopped")
            .holding("Chamber", "program", "")
            .holding("Heater", "output", false)
            .holding("Heater", "target", 20.0)
            .holding("Door", "state", "Closed")
    }
}
