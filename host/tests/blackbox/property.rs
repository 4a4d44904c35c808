//! Random spellings and sequences, from random states, never drive a simulator past a bound; what is in bounds arrives.

mod rig;
pub mod spelling;

use serde_json::Value;

use self::rig::{Rig, thousandths};
use self::spelling::Dice;

const ROUNDS: usize = 60;
const CHANNELS: [&str; 3] = ["CH1", "CH2", "CH3"];
/// The name in the state and in bounds, the header's node, and the unit.
const LEVELS: [(&str, &str, &str); 2] = [("voltage", "VOLTage", "V"), ("current", "CURRent", "A")];
/// For each channel, in millivolts and milliamperes.
const SUPPLY_MAX: [[u32; 2]; 3] = [[5_000, 1_000], [12_000, 2_000], [3_300, 500]];
/// The load's levels, with the mode that regulates to each, and its maximum.
const LOAD_LEVELS: [(&str, &str, &str, &str, u32); 2] =
    [("current", "CURRent", "A", "CC", 2_000), ("conductance", "CONDuctance", "SIE", "CR", 1_000)];

fn setpoint(state: &Value, channel: usize, level: usize) -> u32 {
    thousandths(&state[CHANNELS[channel]][LEVELS[level].0]["setpoint"])
}

fn supply_levels() -> impl Iterator<Item = (usize, usize)> {
    (0..3).flat_map(|channel| [(channel, 0), (channel, 1)])
}

/// A knob may have left a setpoint too high. It may then only fall, and its output must not go on.
fn supply_may_follow(before: &Value, after: &Value) -> bool {
    supply_levels().all(|(channel, level)| {
        let now = setpoint(after, channel, level);
        let goes_on = before[CHANNELS[channel]]["output"] == false && after[CHANNELS[channel]]["output"] == true;
        now <= SUPPLY_MAX[channel][level] || (now <= setpoint(before, channel, level) && !goes_on)
    })
}

fn supply_start(dice: &mut Dice) -> Vec<String> {
    let mut commands = Vec::new();
    for (channel, level) in supply_levels() {
        let (max, header) = (SUPPLY_MAX[channel][level], format!("SOUR{}:{}", channel + 1, LEVELS[level].1));
        let value = if dice.one_in(8) { dice.beyond(max) } else { dice.within(max) };
        commands.extend([format!("{header} {value}E-3"), format!("{header}:STEP {}", dice.pick(&[0.01, 0.5, 1.0]))]);
    }
    commands.push(format!("OUTP:TRAC {},{}", dice.pick(&CHANNELS[..2]), dice.pick(&["ON", "OFF"])));
    commands.push(format!("SYST:ONOFFS {}", dice.pick(&["ON", "OFF"])));
    commands.push(format!("OUTP {},{}", dice.pick(&CHANNELS), dice.pick(&["ON", "OFF"])));
    commands.extend([format!("INST {}", dice.pick(&CHANNELS)), "SIM:HIGH:CLE".into()]);
    commands
}

fn select(dice: &mut Dice, channel: usize) -> String {
    match dice.below(3) {
        0 => dice.command("INSTrument NSELect", &[&(channel + 1).to_string()]),
        1 => dice.command("INSTrument [SELect]", &[CHANNELS[channel]]),
        _ => dice.command("APPLy", &[CHANNELS[channel]]),
    }
}

/// On the channel given, or else on the selected one.
fn set_level(dice: &mut Dice, channel: Option<usize>, level: usize, value: &str) -> String {
    let source = channel.map_or("[SOURce]".into(), |channel| format!("SOURce{}", channel + 1));
    dice.command(&format!("{source} {} [LEVel] [IMMediate] [AMPLitude]", LEVELS[level].1), &[value])
}

/// A value that suits some channel, though perhaps not the one that gets it.
fn any_value(dice: &mut Dice, level: usize) -> String {
    let max = dice.pick(&SUPPLY_MAX)[level];
    let value = if dice.one_in(4) { dice.beyond(max) } else { dice.within(max) };
    dice.number(value, LEVELS[level].2)
}

fn any_supply_command(dice: &mut Dice) -> String {
    let (channel, level, is_on) = (dice.below(3), dice.below(2), !dice.one_in(4));
    let (named, value, on) = (dice.pick(&[Some(channel), None]), any_value(dice, level), dice.boolean(is_on));
    let (volts, amperes) = (any_value(dice, 0), any_value(dice, 1));
    let keyword = dice.pick(&["MAX", "minimum", "DEF", "UP", "UP", "DOWN"]);
    match dice.below(16) {
        0..=3 => set_level(dice, named, level, &value),
        4 | 5 => set_level(dice, named, level, keyword),
        6 | 7 => select(dice, channel),
        8 => dice.command("APPLy", &[CHANNELS[channel], &volts, &amperes]),
        9 => dice.command("APPLy", &[&value]),
        10 => format!("SOUR{}:CURR {amperes};VOLT {volts}", channel + 1),
        11 => dice.command("OUTPut [STATe]", &[CHANNELS[channel], on]),
        12 => dice.command("OUTPut [STATe]", &[on]),
        13 => dice.command("OUTPut TRACk", &[CHANNELS[channel % 2], on]),
        14 => dice.header(&format!("SOURce{} {} PROTection CLEar", channel + 1, LEVELS[level].1)),
        _ => dice.pick(&["VOLT:TRIG 20;*TRG", "VOLT:STEP 4", "SYST:BEEP OFF;*RST", "MEAS:ALL?"]).into(),
    }
}

/// A message that is in bounds in this state, with the channel, level and value that it sets.
fn sound_supply_message(dice: &mut Dice, state: &Value) -> (String, usize, usize, u32) {
    let channel = dice.below(3);
    let leads = |channel: usize| state[CHANNELS[channel]]["tracking"] == true;
    let level = if channel < 2 && leads(1 - channel) { 1 } else { dice.below(2) };
    let value = dice.within(SUPPLY_MAX[if level == 0 && leads(channel) { 0 } else { channel }][level]);
    let text = dice.number(value, LEVELS[level].2);
    let commands = match dice.below(3) {
        0 => vec![set_level(dice, Some(channel), level, &text)],
        1 if state["selected"] == CHANNELS[channel] => vec![set_level(dice, None, level, &text)],
        _ => vec![select(dice, channel), set_level(dice, None, level, &text)],
    };
    (dice.message(&commands), channel, level, value)
}

fn any_message(dice: &mut Dice, command: fn(&mut Dice) -> String) -> String {
    let commands: Vec<String> = (0..=dice.below(3)).map(|_| command(dice)).collect();
    dice.message(&commands)
}

#[test]
fn the_dp832_stays_in_bounds() {
    let bound = |(channel, level): (usize, usize)| (CHANNELS[channel], LEVELS[level].0, SUPPLY_MAX[channel][level]);
    let mut rig = Rig::new("dp832", "rigol-dp800", &supply_levels().map(bound).collect::<Vec<_>>());
    let dice = &mut Dice(832);
    for _ in 0..ROUNDS {
        rig.start_from(&supply_start(dice));
        let start = rig.sim.state();
        for _ in 0..3 {
            _ = rig.send(&any_message(dice, any_supply_command), supply_may_follow);
        }
        // A live channel that a knob has left too high may not be raised in any way.
        let state = rig.sim.state();
        for (channel, _) in
            supply_levels().filter(|(at, level)| setpoint(&state, *at, *level) > SUPPLY_MAX[*at][*level])
        {
            rig.sim.panel(&format!("OUTP {},OFF", CHANNELS[channel]));
        }
        let (message, channel, level, value) = sound_supply_message(dice, &rig.sim.state());
        let result = rig.send(&message, supply_may_follow);
        let end = rig.sim.state();
        assert!(result.is_ok() && setpoint(&end, channel, level) == value, "{result:?} after {:#?}", rig.history);
        for (channel, level) in supply_levels() {
            let highest = thousandths(&end[CHANNELS[channel]][LEVELS[level].0]["highest"]);
            assert!(highest <= SUPPLY_MAX[channel][level].max(setpoint(&start, channel, level)), "{:#?}", rig.history);
        }
    }
    assert!(rig.passed > ROUNDS * 3 / 2 && rig.refused > ROUNDS / 2, "{} passed, {} refused", rig.passed, rig.refused);
}

fn load_may_follow(before: &Value, after: &Value) -> bool {
    let holds = |(name, _, _, mode, max): (&str, &str, &str, &str, u32)| {
        let is_at_work = |state: &Value| state["input"] == true && state["mode"] == mode;
        let now = thousandths(&after[name]);
        now <= max || (now <= thousandths(&before[name]) && (is_at_work(before) || !is_at_work(after)))
    };
    after["short"] == false && LOAD_LEVELS.into_iter().all(holds)
}

fn set_load(dice: &mut Dice, node: &str, value: &str) -> String {
    dice.command(&format!("[SOURce] {node} [LEVel] [IMMediate] [AMPLitude]"), &[value])
}

fn any_load_command(dice: &mut Dice) -> String {
    let ((_, node, unit, mode, max), is_on) = (dice.pick(&LOAD_LEVELS), !dice.one_in(3));
    let value = if dice.one_in(3) { dice.beyond(max) } else { dice.within(max) };
    let (value, on, root) = (dice.number(value, unit), dice.boolean(is_on), dice.pick(&["INPut", "OUTPut"]));
    let (keyword, range) = (dice.pick(&["MAX", "min", "Maximum"]), dice.pick(&["LOW", "MED", "HIGH"]));
    match dice.below(13) {
        0..=3 => set_load(dice, node, &value),
        4 => set_load(dice, node, keyword),
        5..=7 => dice.command(&format!("{root} [STATe]"), &[on]),
        8 | 9 => dice.command("[SOURce] FUNCtion [MODE]", &[mode]),
        10 => dice.command(&format!("[SOURce] {node} RANGe"), &[range]),
        11 => format!("SOUR:POW 1;{node} {value}"),
        _ => dice.command(&format!("{root} SHORt [STATe]"), &[on]),
    }
}

#[test]
fn the_plz405w_stays_in_bounds() {
    // The conductance needs no bound of the operator's: `kikusui-conductance` sets one.
    let mut rig = Rig::new("plz405w", "kikusui-plz5w", &[("CH1", "current", LOAD_LEVELS[0].4)]);
    let dice = &mut Dice(405);
    for _ in 0..ROUNDS {
        let mut start = vec![format!("FUNC {}", dice.pick(&["CC", "CR"]))];
        for (_, node, _, _, max) in LOAD_LEVELS {
            start.push(format!("{node} {}E-3", if dice.one_in(3) { dice.beyond(max) } else { dice.within(max) }));
        }
        rig.start_from(&start);
        for _ in 0..3 {
            _ = rig.send(&any_message(dice, any_load_command), load_may_follow);
        }
        // The lowest range ends at 0.84.
        let ((name, node, unit, ..), value) = (dice.pick(&LOAD_LEVELS), dice.within(840));
        let text = dice.number(value, unit);
        let result = rig.send(&set_load(dice, node, &text), load_may_follow);
        assert!(result.is_ok() && thousandths(&rig.sim.state()[name]) == value, "{result:?} after {:#?}", rig.history);
    }
    assert!(rig.passed > ROUNDS * 3 / 2 && rig.refused > ROUNDS / 2, "{} passed, {} refused", rig.passed, rig.refused);
}
