//! A 3.3 V board on the third channel. It latches up into a short if it gets too much, and a tester can give it one.

use std::time::{Duration, Instant};

use crate::circuit::{Demand, Sink};
use crate::scpi::{Error, Reply, Unit};

const USUAL_OHMS: f64 = 33.0;
const LATCHED_OHMS: f64 = 0.2;
const MAX_VOLTS: f64 = 4.0;
/// How long it bears more than that.
const ENDURANCE: Duration = Duration::from_secs(1);

pub struct Board {
    /// None if there is no board.
    ohms: Option<f64>,
    /// Another resistance, and when that ends.
    pulse: Option<(f64, Instant)>,
    can_latch_up: bool,
    overdriven_since: Option<Instant>,
}

impl Board {
    pub fn new(is_there: bool) -> Self {
        Self { ohms: is_there.then_some(USUAL_OHMS), pulse: None, can_latch_up: is_there, overdriven_since: None }
    }

    /// `BOARD OHMS[,SECONDS]`, at the panel.
    pub fn change(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let number = |word: &String| word.parse::<f64>().ok().filter(|it| (1e-3..=1e6).contains(it));
        match unit.words().iter().map(number).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[ohms]) => self.ohms = Some(ohms),
            Some(&[ohms, seconds]) => self.pulse = Some((ohms, Instant::now() + Duration::from_secs_f64(seconds))),
            _ => return Err(Error::ILLEGAL_VALUE),
        }
        Ok(None)
    }

    /// `volts` is none while the channel is off, which alone ends a latch-up.
    pub fn sink(&mut self, volts: Option<f64>) -> Sink {
        let is_latched = volts.is_some() && self.overdriven_since.is_some_and(|since| since.elapsed() >= ENDURANCE);
        let is_overdriven = self.can_latch_up && volts.is_some_and(|volts| volts > MAX_VOLTS);
        self.overdriven_since =
            (is_latched || is_overdriven).then(|| self.overdriven_since.unwrap_or_else(Instant::now));
        self.pulse.take_if(|(_, end)| *end <= Instant::now());
        let ohms = is_latched.then_some(LATCHED_OHMS).or(self.pulse.map(|(ohms, _)| ohms)).or(self.ohms);
        Sink { demand: ohms.map_or(Demand::Amps(0.0), |ohms| Demand::Siemens(1.0 / ohms)), ..Sink::default() }
    }
}
