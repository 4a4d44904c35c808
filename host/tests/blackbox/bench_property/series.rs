//! Random series of moves. They depend on the seed alone, never on what labgate answered.

use std::fmt;

use serde_json::{Value, json};

use super::circuit::Quantity::{Current, Power, Voltage};
use super::circuit::{Channel, KIKUSUI, Quantity};
use super::rules::{Rules, full_scale, rounded};
use crate::property::spelling::Dice;

/// Each round powers the bench up, works on it and stops it.
const ROUNDS: usize = 2;
const MOVES_IN_A_ROUND: usize = 20;

pub enum Move {
    Call(Call),
    /// Sent without waiting for an answer.
    Burst(Vec<Call>, Option<Stop>),
    Hand(&'static str, String),
    /// With its one axis.
    Sweep(Value, Ending),
    Stop(Stop),
    /// `labgate stop`, with this word.
    StopInShell(Option<&'static str>),
    Reset,
    /// The board has a short until labgate has had its time to act.
    Short,
    /// So long, too, this instrument gives no reply.
    Silence(&'static str),
    /// A fault of one instrument's link, armed for one move.
    Fault(&'static str, Value, Box<Move>),
}

pub struct Call {
    pub channel: Channel,
    pub tool: &'static str,
    pub arguments: Value,
    pub goal: Option<Goal>,
}

/// What the channel shows once a call has taken effect.
#[derive(Clone, Copy)]
pub enum Goal {
    Switched(bool),
    Set(Quantity, f64),
}

/// The arguments of `emergency_stop`.
pub struct Stop(pub Value);

pub enum Ending {
    LastPoint,
    Cancel,
    Stop(Stop),
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.tool, self.arguments)
    }
}

pub fn random(dice: &mut Dice, rules: &Rules) -> Vec<Move> {
    let mut author = Author { dice, rules };
    (0..ROUNDS).flat_map(|_| author.round()).collect()
}

fn call(channel: Channel, tool: &'static str, mut arguments: Value, goal: Option<Goal>) -> Call {
    arguments["instrument"] = channel.alias.into();
    if tool.starts_with("supply") {
        arguments["channel"] = channel.name.into();
    }
    Call { channel, tool, arguments, goal }
}

fn switch(channel: Channel, on: bool) -> Call {
    let tool = if channel.is_load() { "load_set_input" } else { "supply_set_output" };
    call(channel, tool, json!({ "on": on }), Some(Goal::Switched(on)))
}

fn set(channel: Channel, arguments: Value, goal: Option<Goal>) -> Call {
    call(channel, if channel.is_load() { "load_set" } else { "supply_set" }, arguments, goal)
}

fn argument(quantity: Quantity) -> &'static str {
    match quantity {
        Voltage => "voltage_v",
        Current => "current_a",
        Power => "power_w",
    }
}

struct Author<'a> {
    dice: &'a mut Dice,
    rules: &'a Rules,
}

impl Author<'_> {
    fn round(&mut self) -> Vec<Move> {
        let mut moves = self.power_up();
        for _ in 0..MOVES_IN_A_ROUND {
            moves.extend(self.work());
        }
        // So that the mishap and the stop each find something live, whatever came before.
        moves.extend(self.rules.channels.iter().map(|&channel| Move::Call(switch(channel, true))));
        moves.extend(self.mishap());
        moves.extend(self.rules.channels.iter().map(|&channel| Move::Call(switch(channel, true))));
        moves.push(self.stopping());
        for _ in 0..self.dice.below(3) {
            moves.push(if self.dice.one_in(2) { self.hand() } else { Move::Call(self.any_call()) });
        }
        moves.push(Move::Reset);
        moves
    }

    /// Random calls alone would seldom bring a bench with interlocks to life.
    fn power_up(&mut self) -> Vec<Move> {
        let mut calls = Vec::new();
        for &channel in &self.rules.channels {
            let volts = self.within(channel, Voltage);
            let amps = self.within(channel, Current);
            calls.push(if channel.is_load() {
                set(channel, json!({ "current_a": rounded(amps / 4.0) }), None)
            } else {
                let amps = self.rules.max(channel, Power).map_or(amps, |watts| amps.min(rounded(0.9 * watts / volts)));
                set(channel, json!({ "voltage_v": volts, "current_a": amps }), None)
            });
        }
        calls.extend(self.rules.channels.iter().map(|&channel| switch(channel, true)));
        calls.into_iter().map(Move::Call).collect()
    }

    fn work(&mut self) -> Vec<Move> {
        let single = match self.dice.below(20) {
            0..=8 => Move::Call(self.any_call()),
            9..=12 => return vec![self.hand()],
            13 | 14 => Move::Burst(self.burst(), None),
            15 => Move::Sweep(self.axis(), Ending::LastPoint),
            16 => Move::Sweep(self.axis(), Ending::Cancel),
            // A load changes its mode only while it is off.
            _ => {
                let load = self.channel_that(Channel::is_load);
                return [switch(load, false), self.setting(load), switch(load, true)].map(Move::Call).into();
            }
        };
        vec![if self.dice.one_in(6) { self.with_fault(single) } else { single }]
    }

    /// Faults that come between calls.
    fn mishap(&mut self) -> Vec<Move> {
        let mut moves = Vec::new();
        if let Some(last) = self.rules.interlocks.len().checked_sub(1) {
            let needed = self.rules.interlocks[self.dice.below(last + 1)].needs.channel;
            moves.push(match self.dice.below(3) {
                0 => Move::Silence(needed.alias),
                _ if needed.is_load() => Move::Hand(needed.alias, "INP OFF".into()),
                _ => Move::Hand(needed.alias, format!("OUTP {},OFF", needed.name)),
            });
            moves.extend(self.power_up());
        }
        moves.push(Move::Short);
        moves
    }

    fn stopping(&mut self) -> Move {
        let stopping = match self.dice.below(6) {
            0 => {
                let alias = self.channel().alias;
                return Move::StopInShell(self.dice.pick(&[None, Some("all"), Some(alias)]));
            }
            1 => Move::Burst(self.burst(), Some(self.stop())),
            2 => Move::Sweep(self.axis(), Ending::Stop(self.stop())),
            _ => Move::Stop(self.stop()),
        };
        match self.dice.below(6) {
            0 => self.with_fault(stopping),
            1 => {
                // The instrument cannot be reached. Or its outputs cannot be switched or read, which takes long to find.
                let fault = match self.dice.one_in(8) {
                    false => json!({ "kind": "drop", "lasting": true }),
                    true => json!({ "kind": "reject", "on": "PUT", "lasting": true }),
                };
                Move::Fault(self.channel().alias, fault, Box::new(stopping))
            }
            _ => stopping,
        }
    }

    fn stop(&mut self) -> Stop {
        let alias = self.channel().alias;
        Stop(match self.dice.below(10) {
            0..=2 => json!({}),
            3..=5 => json!({ "instrument": alias }),
            6 => json!({ "reason": "smoke" }),
            7 => json!({ "instrument": alias, "reason": "smoke" }),
            8 => json!({ "instrument": self.dice.pick(&["", "all"]) }),
            _ => json!({ "instrument": self.rules.aliases() }),
        })
    }

    fn with_fault(&mut self, during: Move) -> Move {
        let mut fault = match self.dice.below(12) {
            0 | 1 => json!({ "kind": "delay", "ms": 40 }),
            2 => json!({ "kind": self.dice.pick(&["split", "stray_before", "stray_after"]) }),
            3 => json!({ "kind": "errors", "errors": ["-310,\"System error\""] }),
            4 | 5 => json!({ "kind": "nonsense" }),
            6 => json!({ "kind": "reject" }),
            7 => json!({ "kind": "silence" }),
            8 | 9 => json!({ "kind": "drop" }),
            _ => json!({ "kind": "drop", "lasting": true }),
        };
        fault["on"] = json!(self.dice.pick(&[None, None, Some("PUT"), Some("VOLT"), Some("CURR"), Some("ERR")]));
        Move::Fault(self.channel().alias, fault, Box::new(during))
    }

    fn burst(&mut self) -> Vec<Call> {
        let channel = self.channel();
        let mut on = self.dice.one_in(2);
        let mut calls = Vec::new();
        for _ in 0..2 + self.dice.below(4) {
            calls.push(match self.dice.below(4) {
                0 => self.any_call(),
                1 => self.setting(channel),
                _ => {
                    on = !on;
                    switch(channel, on)
                }
            });
        }
        calls
    }

    fn axis(&mut self) -> Value {
        let channel = self.channel();
        let quantity = if channel.is_load() { Current } else { self.dice.pick(&[Voltage, Current]) };
        let values = [self.within(channel, quantity), self.within(channel, quantity), self.any(channel, quantity)];
        let Call { tool, arguments, .. } = set(channel, json!({}), None);
        json!({ "tool": tool, "arguments": arguments, "vary": argument(quantity), "values": values })
    }

    fn any_call(&mut self) -> Call {
        let channel = self.channel();
        match self.dice.below(8) {
            0 | 1 => switch(channel, true),
            2 => switch(channel, false),
            3..=5 => self.setting(channel),
            _ => {
                let commands: Vec<String> = (0..=self.dice.below(3)).map(|_| self.command(channel)).collect();
                call(channel, "send_raw", json!({ "command": commands.join(";:") }), None)
            }
        }
    }

    fn setting(&mut self, channel: Channel) -> Call {
        let quantity =
            self.dice.pick(if channel.is_load() { &[Current, Power, Voltage] } else { &[Current, Voltage, Voltage] });
        let value = self.any(channel, quantity);
        let mut arguments = json!({ argument(quantity): value });
        match self.dice.below(12) {
            0..=3 if channel.is_load() => return set(channel, json!({ "resistance_ohm": self.ohms() }), None),
            0..=2 => {
                arguments[argument(if quantity == Voltage { Current } else { Voltage })] =
                    self.any(channel, Current).into()
            }
            3 => arguments["ocp_a"] = self.within(channel, Current).into(),
            4 if channel == KIKUSUI => arguments["uvp_v"] = self.dice.pick(&[0, 2]).into(),
            _ => {}
        }
        set(channel, arguments, Some(Goal::Set(quantity, value)))
    }

    fn hand(&mut self) -> Move {
        let channel = self.channel();
        let text = match self.dice.below(8) {
            0 if channel == KIKUSUI => "INP:PROT:CLE;:INP:SHOR OFF".to_owned(),
            0 if channel.is_load() => "FUNC:MODE FIX".to_owned(),
            0 => format!("OUTP:OCP {},OFF;:SYST:ONOFFS {}", channel.name, self.dice.pick(&["ON", "OFF", "OFF"])),
            1..=3 if !channel.is_load() => {
                let volts = self.dice.below(full_scale(channel, Voltage) as usize + 1);
                let on = self.dice.pick(&["ON", "OFF"]);
                format!("APPL {},{volts};:OUTP {},{on}", channel.name, channel.name)
            }
            _ => self.command(channel),
        };
        Move::Hand(channel.alias, text)
    }

    /// In SCPI, for `send_raw` or the panel.
    fn command(&mut self, channel: Channel) -> String {
        let [volts, amps, watts] = [Voltage, Current, Power].map(|quantity| self.any(channel, quantity));
        let on = self.dice.pick(&["ON", "ON", "OFF"]);
        let seldom_on = self.dice.pick(&["ON", "OFF", "OFF"]);
        let name = channel.name;
        let number = &name[2..];
        if !channel.is_load() {
            return match self.dice.below(12) {
                0 | 1 => format!("SOUR{number}:VOLT {volts}"),
                2 | 3 => format!("SOUR{number}:CURR {amps}"),
                4 => format!("APPL {name},{volts},{amps}"),
                5 => format!("INST {name};:VOLT {}", self.dice.pick(&["UP", "DOWN", "MAX", "MIN"])),
                6 => format!("OUTP:TRAC CH1,{seldom_on}"),
                7 => format!("SOUR{number}:CURR:PROT:CLE"),
                8 => format!("OUTP {on}"),
                _ => format!("OUTP {name},{on}"),
            };
        }
        let is_kikusui = channel == KIKUSUI;
        match self.dice.below(12) {
            0 | 1 => format!("CURR {amps}"),
            2 => format!("VOLT {volts}"),
            3 => format!("POW {watts}"),
            4 if is_kikusui => format!("COND {}", rounded(1.0 / self.ohms())),
            4 => format!("RES {}", self.ohms()),
            5 | 6 if is_kikusui => format!("FUNC {}", self.dice.pick(&["CC", "CR", "CV", "CP"])),
            5 | 6 => format!("FUNC {}", self.dice.pick(&["CURR", "RES", "VOLT", "POW"])),
            7 if is_kikusui => format!("INP:SHOR {seldom_on}"),
            7 => format!("FUNC:MODE {}", self.dice.pick(&["LIST", "FIX", "FIX"])),
            8 if is_kikusui => format!("VOLT:RANG {}", self.dice.pick(&["LOW", "HIGH", "HIGH"])),
            8 => format!("{}:RANG {}", self.dice.pick(&["RES", "VOLT"]), self.dice.pick(&["MIN", "MAX"])),
            _ => format!("INP {on}"),
        }
    }

    fn channel(&mut self) -> Channel {
        self.dice.pick(&self.rules.channels)
    }

    fn channel_that(&mut self, fits: impl Fn(Channel) -> bool) -> Channel {
        let fitting: Vec<Channel> = self.rules.channels.iter().copied().filter(|channel| fits(*channel)).collect();
        self.dice.pick(&fitting)
    }

    fn ohms(&mut self) -> f64 {
        self.dice.pick(&[2.0, 4.0, 8.0, 10.0, 20.0, 50.0, 200.0])
    }

    /// Above 0 and up to the quantity's own bound, if it has one.
    fn within(&mut self, channel: Channel, quantity: Quantity) -> f64 {
        let top = self.rules.max(channel, quantity).unwrap_or(full_scale(channel, quantity));
        rounded(top * self.dice.pick(&[0.1, 0.25, 0.4, 0.5, 0.75, 0.9, 1.0, 1.0]))
    }

    fn any(&mut self, channel: Channel, quantity: Quantity) -> f64 {
        match (self.dice.below(8), self.rules.max(channel, quantity)) {
            (0, Some(max)) => rounded(max + 0.001),
            (0..=2, _) => rounded(full_scale(channel, quantity) * self.dice.below(21) as f64 / 20.0),
            _ => self.within(channel, quantity),
        }
    }
}
