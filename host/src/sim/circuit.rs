//! Where a source and a load meet.

/// A voltage behind a resistance, with a current limit.
#[derive(Debug, Clone, Copy)]
pub struct Source {
    pub volts: f64,
    pub ohms: f64,
    pub max_amps: f64,
}

impl Default for Source {
    /// A 12 V battery.
    fn default() -> Self {
        Self { volts: 12.0, ohms: 0.05, max_amps: f64::INFINITY }
    }
}

/// What a load tries to hold constant.
#[derive(Debug, Clone, Copy)]
pub enum Demand {
    Amps(f64),
    Siemens(f64),
    Volts(f64),
    Watts(f64),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct OperatingPoint {
    pub volts: f64,
    pub amps: f64,
}

impl OperatingPoint {
    pub fn watts(self) -> f64 {
        self.volts * self.amps
    }
}

impl Source {
    /// Where the circuit settles. A load that cannot get what it wants turns fully on, to `min_ohms`.
    pub fn feed(self, demand: Demand, min_ohms: f64) -> OperatingPoint {
        let Self { volts, ohms, max_amps } = self;
        let wanted = match demand {
            Demand::Amps(amps) => amps,
            Demand::Siemens(siemens) => volts * siemens / (1.0 + ohms * siemens),
            Demand::Volts(held) => ((volts - held) / ohms).max(0.0),
            Demand::Watts(watts) => match volts * volts - 4.0 * ohms * watts {
                ..0.0 => f64::INFINITY,
                discriminant => (volts - discriminant.sqrt()) / (2.0 * ohms),
            },
        };
        let amps = wanted.min(volts / (ohms + min_ohms));
        if amps <= max_amps {
            return OperatingPoint { volts: volts - amps * ohms, amps };
        }
        let held = match demand {
            Demand::Siemens(siemens) => max_amps / siemens,
            Demand::Volts(held) => held,
            Demand::Amps(_) | Demand::Watts(_) => 0.0,
        };
        OperatingPoint { volts: held.max(max_amps * min_ohms), amps: max_amps }
    }
}
