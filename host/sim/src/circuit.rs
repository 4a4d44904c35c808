//! Where a source and a load meet.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::battery::{Battery, INNER_OHMS};
use crate::lock;

/// A pair of leads, with a source at one end and a load at the other. Clones are the same leads.
///
/// The protections of both ends act here, so that one instrument's change trips the other at once.
/// The default is a 12 V source with nothing on it.
#[derive(Clone, Default)]
pub struct Rail(Arc<Mutex<Circuit>>);

#[derive(Default)]
struct Circuit {
    source: Source,
    sink: Sink,
    point: OperatingPoint,
    source_trip: Option<Trip>,
    sink_trip: Option<Trip>,
    sample: Option<(Instant, OperatingPoint)>,
    /// A source that runs down, with the time up to which it has.
    battery: Option<(Battery, Instant)>,
}

impl Rail {
    pub fn on_battery(battery: Battery) -> Self {
        let circuit =
            Circuit { source: Source::of(&battery), battery: Some((battery, Instant::now())), ..Circuit::default() };
        Self(Arc::new(Mutex::new(circuit)))
    }

    pub fn battery(&self) -> Option<Battery> {
        self.settled(|circuit| Some(circuit.battery?.0))
    }

    /// The volts and amps at the load's end.
    pub fn point(&self) -> OperatingPoint {
        self.settled(|circuit| circuit.point)
    }

    /// The same, as a meter shows it that keeps each sample for `period`.
    pub fn sample(&self, period: Duration) -> OperatingPoint {
        self.settled(|circuit| {
            circuit.sample.take_if(|(taken, _)| taken.elapsed() >= period);
            circuit.sample.get_or_insert((Instant::now(), circuit.point)).1
        })
    }

    /// A person at a panel is slower than any meter.
    pub fn drop_sample(&self) {
        lock(&self.0).sample = None;
    }

    /// What is on the source's end now. It cannot come back from a trip before it has been told of that.
    pub fn supply(&self, source: Source) -> Option<Trip> {
        self.settled(|circuit| circuit.source = if circuit.source_trip.is_some() { Source::OFF } else { source });
        self.settled(|circuit| circuit.source_trip.take())
    }

    /// What is on the load's end now, in the same way.
    pub fn draw(&self, sink: Sink) -> Option<Trip> {
        self.settled(|circuit| circuit.sink = if circuit.sink_trip.is_some() { Sink::default() } else { sink });
        self.settled(|circuit| circuit.sink_trip.take())
    }

    fn settled<T>(&self, then: impl FnOnce(&mut Circuit) -> T) -> T {
        let mut circuit = lock(&self.0);
        circuit.settle();
        circuit.discharge();
        then(&mut circuit)
    }
}

impl Circuit {
    fn discharge(&mut self) {
        let Some((mut battery, since)) = self.battery else { return };
        let now = Instant::now();
        let mut seconds = (now - since).as_secs_f64();
        while seconds > 0.0 && self.point.amps > 0.0 {
            seconds -= battery.drain(self.point.amps, seconds);
            self.source = Source::of(&battery);
            self.settle();
        }
        self.battery = Some((battery, now));
    }

    fn settle(&mut self) {
        let (point, sink_trip) = self.sink.draw(self.source);
        if let Some(trip) = self.source.trip(point) {
            (self.source, self.source_trip) = (Source::OFF, Some(trip));
            self.settle();
        } else if sink_trip.is_some() {
            (self.sink, self.sink_trip) = (Sink::default(), sink_trip);
            self.settle();
        } else {
            self.point = point;
        }
    }
}

/// Why a protection switched its end off.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trip {
    OverVoltage,
    UnderVoltage,
    OverCurrent,
    OverPower,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Protection {
    pub level: f64,
    /// Whether passing the level switches off. If not, a load holds its current or power at the level.
    pub trips: bool,
}

impl Protection {
    pub const NONE: Self = Self { level: f64::INFINITY, trips: false };

    fn trips_above(self, value: f64) -> bool {
        self.trips && value > self.level
    }
}

/// A load and its protections.
#[derive(Debug, Clone, Copy)]
pub struct Sink {
    pub demand: Demand,
    /// Its resistance when it is fully on.
    pub min_ohms: f64,
    pub over_current: Protection,
    pub over_power: Protection,
    pub under_voltage: Protection,
}

impl Default for Sink {
    /// An open circuit.
    fn default() -> Self {
        let none = Protection::NONE;
        Self { demand: Demand::Amps(0.0), min_ohms: 0.0, over_current: none, over_power: none, under_voltage: none }
    }
}

impl Sink {
    /// Where the load settles within its protections, and the one that trips there.
    fn draw(self, source: Source) -> (OperatingPoint, Option<Trip>) {
        let mut point = source.feed(self.demand, self.min_ohms);
        if self.over_current.trips_above(point.amps) {
            return (point, Some(Trip::OverCurrent));
        } else if point.amps > self.over_current.level {
            point = source.feed(Demand::Amps(self.over_current.level), self.min_ohms);
        }
        if self.over_power.trips_above(point.watts()) {
            return (point, Some(Trip::OverPower));
        } else if point.watts() > self.over_power.level {
            point = source.feed(Demand::Watts(self.over_power.level), self.min_ohms);
        }
        let is_low = self.under_voltage.trips && point.volts < self.under_voltage.level;
        (point, is_low.then_some(Trip::UnderVoltage))
    }
}

/// A voltage behind a resistance, with a current limit.
#[derive(Debug, Clone, Copy)]
pub struct Source {
    pub volts: f64,
    pub ohms: f64,
    pub max_amps: f64,
    pub over_voltage: Protection,
    pub over_current: Protection,
}

impl Default for Source {
    /// A stiff 12 V.
    fn default() -> Self {
        Self { volts: 12.0, max_amps: f64::INFINITY, ..Self::OFF }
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

    pub fn report(self) -> serde_json::Value {
        serde_json::json!({ "volts": self.volts, "amps": self.amps, "watts": self.watts() })
    }
}

impl Source {
    pub const OFF: Self =
        Self { volts: 0.0, ohms: 0.05, max_amps: 0.0, over_voltage: Protection::NONE, over_current: Protection::NONE };

    fn of(battery: &Battery) -> Self {
        Self { volts: battery.volts(), ohms: INNER_OHMS, ..Self::default() }
    }

    fn trip(self, point: OperatingPoint) -> Option<Trip> {
        let over_voltage = self.over_voltage.trips_above(point.volts).then_some(Trip::OverVoltage);
        over_voltage.or(self.over_current.trips_above(point.amps).then_some(Trip::OverCurrent))
    }

    /// Where the circuit settles. A load that cannot get what it wants turns fully on, to `min_ohms`.
    fn feed(self, demand: Demand, min_ohms: f64) -> OperatingPoint {
        let Self { volts, ohms, max_amps, .. } = self;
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
