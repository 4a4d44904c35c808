//! Two addresses that lead to one vendor, model and serial number lead to one instrument.

use serde_json::{Value, json};

use crate::support::calls::{NOTHING, bound};
use crate::support::{Labgate, Sim, instrument};

fn twelve_volts(alias: &str) -> Value {
    json!({"instrument": alias, "channel": "CH1", "voltage_v": 12})
}

fn two_supplies(serial: &str, keys: &str, rules: &str) -> ([Sim; 2], Labgate) {
    let sims = [(); 2].map(|()| Sim::start_with(&["dp832", "--port", "0", "--serial", serial]));
    let table = |alias, sim| instrument(alias, "rigol-dp800", sim) + keys;
    let labgate = Labgate::with(&(table("psu", &sims[0]) + &table("other", &sims[1]) + rules));
    (sims, labgate)
}

#[test]
fn a_second_address_is_no_way_round_a_bound() {
    let ([psu, other], labgate) = two_supplies("SIM1", "", &bound("psu CH1 voltage", "max = 5"));
    let mut agent = labgate.serve();
    agent.refusal("supply_set", twelve_volts("other"), "the same device as `psu`");
    assert_eq!(other.changes(), NOTHING);
    agent.call("supply_set_output", json!({"instrument": "other", "channel": "CH1", "on": false}));
    agent.call("supply_set", json!({"instrument": "psu", "channel": "CH1", "voltage_v": 5}));
    assert_eq!(psu.changes(), [":SOURce1:VOLTage 5"]);
}

#[test]
fn nor_round_a_stop() {
    let ([_psu, other], labgate) = two_supplies("SIM1", "", "");
    assert_eq!(labgate.run(&["stop", "psu"]).status, 0);
    labgate.serve().refusal("supply_set", twelve_volts("other"), "the same device as `psu`");
    assert_eq!(other.changes(), NOTHING);
}

#[test]
fn a_serial_number_that_identifies_nothing_joins_nothing() {
    for (serial, keys) in [("", ""), ("0", ""), ("SIM1", "shares_serial = true\n")] {
        let ([_psu, other], labgate) = two_supplies(serial, keys, &bound("psu CH1 voltage", "max = 5"));
        labgate.serve().call("supply_set", twelve_volts("other"));
        assert_eq!(other.changes(), [":SOURce1:VOLTage 12"]);
    }
}

#[test]
fn an_allowed_address_is_no_way_round_the_operators_instrument() {
    let [own, twin] = [(); 2].map(|()| Sim::start_with(&["viscometer", "--port", "0", "--serial", "SIM1"]));
    let stranger = Sim::start("viscometer");
    let allow = format!("[connect]\nallow = [\"{}\", \"{}\"]\n", twin.address(), stranger.address());
    let labgate = Labgate::with(&(instrument("visc", "lads", &own) + &allow));
    let mut agent = labgate.serve();
    let heat = |alias: &str| json!({"alias": alias, "function": "TemperatureController", "value": 90});
    agent.call("lads_connect", json!({"alias": "twin", "server_url": twin.address()}));
    agent.refusal("lads_set_target", heat("twin"), "the same device as `visc`");
    assert_eq!(twin.changes(), NOTHING);
    agent.call("lads_connect", json!({"alias": "stranger", "server_url": stranger.address()}));
    agent.call("lads_set_target", heat("stranger"));
}
