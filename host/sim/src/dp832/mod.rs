//! A Rigol DP832 power supply: 30 V, 30 V and 5 V, each at 3 A.

mod board;
mod channel;
mod sequence;

use serde_json::json;

use super::circuit::Rail;
use super::scpi::{Bounds, Device, Error, Reply, Unit, reply};
use super::simulator::Simulator;
use super::site::Site;
use board::Board;
use channel::{Channel, Level, on_off};

/// A range name that two channels share means the first.
const NAMES: [(&str, usize); 5] = [("CH1", 0), ("CH2", 1), ("CH3", 2), ("P30V", 0), ("P5V", 2)];

/// `wiring` says what hangs on the `rails` of CH1 and CH2.
pub(super) fn start(site: Site, rails: [Rail; 2], wiring: &str, has_board: bool) -> anyhow::Result<Simulator> {
    let board = if has_board { " CH3 feeds a 3.3 V board." } else { "" };
    let description = format!("A simulated power supply. {wiring}{board}");
    let [first, second] = rails.map(|rail| Channel::new(30, 32.0, 33.0, rail));
    let channels = [first, second, Channel::new(5, 5.3, 5.5, Rail::default())];
    let supply = Supply {
        channels,
        selected: 0,
        switch_together: false,
        beeper: true,
        board: Board::new(has_board),
        is_at_panel: false,
    };
    Simulator::scpi(["psu", "rigol-dp800", "DP832"], description, supply, site)
}

struct Supply {
    channels: [Channel; 3],
    selected: usize,
    /// Whether a tracking pair's outputs go on and off as one.
    switch_together: bool,
    beeper: bool,
    board: Board,
    is_at_panel: bool,
}

impl Supply {
    /// The channel that the first parameter names, or else the selected one; and the other parameters.
    fn addressed(&self, unit: &Unit) -> (usize, Unit) {
        named(unit).map_or((self.selected, unit.skip(0)), |index| (index, unit.skip(1)))
    }

    fn follower(&mut self, leader: usize) -> Option<&mut Channel> {
        self.channels[leader].tracking.then(|| &mut self.channels[1 - leader])
    }

    fn track(&mut self, leader: usize) {
        let volts = self.channels[leader].voltage.setpoint;
        if let Some(follower) = self.follower(leader) {
            follower.voltage.setpoint = volts;
        }
    }

    fn switch(&mut self, index: usize, on: bool) {
        self.channels[index].switch(on);
        if self.switch_together
            && let Some(follower) = self.follower(index)
        {
            follower.switch(on);
        }
    }

    fn source(&mut self, unit: &Unit, node: &str) -> Option<Result<Reply, Error>> {
        let pattern = |rest: &str| format!("[SOURce#:]{node}{rest}");
        let any = pattern("[:LEVel][:IMMediate][:TRIGgered][:AMPLitude][:STEP][:INCRement]");
        let suffixes =
            unit.suffixes(&any).or(unit.suffixes(&pattern(":PROTection[:LEVel][:STATe][:TRIPped][:CLEar]")))?;
        let index = match suffixes[..] {
            [] => self.selected,
            [number @ 1..=3] => number as usize - 1,
            _ => return Some(Err(Error(-114, "Header suffix out of range"))),
        };
        let level = level(&mut self.channels[index], node == "VOLTage");
        if unit.is(&pattern(":PROTection:CLEar")) && !unit.query {
            self.switch(index, true);
            return Some(Ok(None));
        }
        let result = level.execute(unit, |rest| unit.is(&pattern(rest)));
        let sets_voltage = !unit.query && unit.is("[SOURce#:]VOLTage[:LEVel][:IMMediate][:AMPLitude]");
        if sets_voltage && result == Some(Ok(None)) {
            self.track(index);
        }
        result
    }

    fn protection(&mut self, unit: &Unit, node: &str) -> Option<Result<Reply, Error>> {
        let (index, rest) = self.addressed(unit);
        let level = level(&mut self.channels[index], node == "OVP");
        let is = |leaf: &str| unit.is(&format!("OUTPut:{node}{leaf}"));
        Some(match () {
            () if is("[:STATe]") => on_off(&rest, &mut level.protection.trips),
            () if is(":VALue") => level.threshold(&rest),
            () if is(":QUES") || is(":ALAR") => level.answer_tripped(&rest),
            () if is(":CLEAR") && !unit.query => rest.no_parameter().map(|()| {
                level.tripped = false;
                None
            }),
            () => return None,
        })
    }

    fn apply(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let (index, rest) = self.addressed(unit);
        let Channel { voltage, current, rated_volts, .. } = &mut self.channels[index];
        let (volts, amps) = (voltage.setpoint, current.setpoint);
        match unit.query {
            true if rest.says("VOLTage") => return reply(format!("{volts:.3}")),
            true if rest.says("CURRent") => return reply(format!("{amps:.3}")),
            true => return rest.answer(format!("CH{}:{rated_volts}V/3A,{volts:.3},{amps:.3}", index + 1)),
            false => {}
        }
        let given =
            |level: &Level, unit: Unit| if unit.words().is_empty() { Ok(level.setpoint) } else { level.parse(&unit) };
        (voltage.setpoint, current.setpoint) = (given(voltage, rest.only(0))?, given(current, rest.skip(1))?);
        if !rest.words().is_empty() {
            self.track(index);
        }
        self.selected = index;
        Ok(None)
    }

    /// A selection that fails leaves the old channel in force.
    fn select_by_number(&mut self, unit: &Unit) -> Result<Reply, Error> {
        if unit.query {
            return unit.answer((self.selected + 1).to_string());
        }
        let mut number = 0.0;
        unit.number(&mut number, Bounds { min: 1.0, max: 3.0, unit: "" })?;
        self.selected = number.round() as usize - 1;
        Ok(None)
    }

    fn measure(&self, unit: &Unit) -> Option<Result<Reply, Error>> {
        let (index, rest) = self.addressed(unit);
        let point = self.channels[index].reading();
        let all = [point.volts, point.amps, point.watts()].map(|value| format!("{value:.4}"));
        let leaves = ["[:VOLTage]", ":CURRent", ":POWEr", ":ALL"];
        let asked = leaves.iter().position(|leaf| unit.is(&format!("MEASure{leaf}[:DC]")))?;
        Some(rest.answer(all.get(asked).cloned().unwrap_or_else(|| all.join(","))))
    }

    fn other(&mut self, unit: &Unit) -> Result<Reply, Error> {
        let (index, rest) = self.addressed(unit);
        let channel = &mut self.channels[index];
        let command = |pattern: &str| unit.is(pattern) && !unit.query;
        match () {
            () if unit.is("APPLy") => self.apply(unit),
            () if unit.is("INSTrument:NSELect") => self.select_by_number(unit),
            () if unit.is("INSTrument[:SELect]") || unit.is("INSTrument:SELEct") => {
                unit.choice(&mut self.selected, &NAMES)
            }
            () if unit.is("OUTPut[:STATe]") => {
                let mut on = channel.output;
                on_off(&rest, &mut on).inspect(|_| {
                    if !unit.query {
                        self.switch(index, on)
                    }
                })
            }
            () if unit.is("OUTPut:MODE") || unit.is("OUTPut:CVCC") => rest.answer(channel.regulation()),
            () if unit.is("OUTPut:TRACk") && index == 2 => rest.answer("NONE"),
            () if unit.is("OUTPut:TRACk") => on_off(&rest, &mut channel.tracking).inspect(|_| {
                if !unit.query {
                    self.track(index)
                }
            }),
            () if unit.is("TIMEr[:STATe]") || unit.is("OUTPut:TIMEr:STATe") => on_off(&rest, &mut channel.timer.on),
            () if unit.is("TIMEr:GROUPs") => channel.timer.set_groups(unit),
            () if command("TIMEr:PARAmeter") || command("OUTPut:TIMEr") => {
                let step = (channel.voltage.parse(&rest.only(1))?, channel.current.parse(&rest.only(2))?);
                channel.timer.store(&rest, step, 3)
            }
            () if unit.is("DELAY[:STATe]") => on_off(unit, &mut channel.delayer.on),
            () if unit.is("DELAY:GROUPs") => channel.delayer.set_groups(unit),
            () if command("DELAY:PARAmeter") => {
                let mut on = false;
                unit.only(1).switch(&mut on)?;
                channel.delayer.store(unit, on, 2)
            }
            () if command("*TRG") || command("INITiate") || command("TRIGger:IN:IMMEdiate") => {
                channel.voltage.setpoint = channel.voltage.triggered;
                channel.current.setpoint = channel.current.triggered;
                self.track(index);
                Ok(None)
            }
            () if unit.is("SYSTem:ONOFFSync") => on_off(unit, &mut self.switch_together),
            () if unit.is("SYSTem:OTP") => unit.answer("ON"),
            () if unit.is("SYSTem:TRACKMode") => unit.answer("INDE"),
            () if unit.is("SYSTem:BEEPer[:STATe]") => on_off(unit, &mut self.beeper),
            () if command("SYSTem:LOCal") || command("SYSTem:REMote") => Ok(None),
            // Not a command of the real supply: it starts the record of the highest setpoints afresh.
            () if command("SIMulator:HIGHest:CLEar") => {
                self.channels
                    .iter_mut()
                    .for_each(|channel| (channel.voltage.highest, channel.current.highest) = (0.0, 0.0));
                Ok(None)
            }
            () => Err(Error::UNDEFINED_HEADER),
        }
    }
}

impl Device for Supply {
    fn identity(&self, serial: &str) -> String {
        format!("RIGOL TECHNOLOGIES,DP832,{serial},00.01.19")
    }

    fn reset(&mut self) {
        self.channels.iter_mut().for_each(Channel::reset);
        (self.selected, self.switch_together) = (0, false);
    }

    fn execute(&mut self, unit: &Unit) -> Result<Reply, Error> {
        if self.is_at_panel && unit.is("BOARD") {
            return self.board.change(unit);
        }
        (["VOLTage", "CURRent"].into_iter().find_map(|node| self.source(unit, node)))
            .or_else(|| ["OVP", "OCP"].into_iter().find_map(|node| self.protection(unit, node)))
            .or_else(|| self.measure(unit))
            .unwrap_or_else(|| self.other(unit))
    }

    fn settle(&mut self) {
        let third = &self.channels[2];
        third.rail.draw(self.board.sink(third.output.then_some(third.voltage.setpoint)));
        self.channels.iter_mut().for_each(Channel::settle);
    }

    fn before_panel(&mut self) {
        self.is_at_panel = true;
    }

    fn after_panel(&mut self) {
        self.is_at_panel = false;
        self.channels.iter().for_each(|channel| channel.rail.drop_sample());
    }

    fn force_on(&mut self, function: &str) -> bool {
        let Some((channel, sequence)) = function.split_once(' ') else { return false };
        let Some(&(_, index)) = NAMES.iter().find(|(name, _)| *name == channel) else { return false };
        match sequence {
            "timer" => self.channels[index].timer.on = true,
            "delayer" => self.channels[index].delayer.on = true,
            _ => return false,
        }
        true
    }

    fn conditions(&self) -> [u16; 2] {
        let tripped = self.channels.iter().any(|channel| channel.voltage.tripped || channel.current.tripped);
        [0, u16::from(tripped) << 13]
    }

    fn state(&self) -> serde_json::Value {
        let mut state = json!({ "selected": format!("CH{}", self.selected + 1) });
        for ((name, _), channel) in NAMES.iter().zip(&self.channels) {
            state[name] = json!(channel);
            state[name]["measured"] = channel.measured().report();
        }
        state
    }
}

fn named(unit: &Unit) -> Option<usize> {
    NAMES.iter().find(|(name, _)| unit.says(name)).map(|(_, index)| *index)
}

fn level(channel: &mut Channel, is_voltage: bool) -> &mut Level {
    if is_voltage { &mut channel.voltage } else { &mut channel.current }
}
