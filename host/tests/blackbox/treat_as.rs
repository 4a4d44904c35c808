//! Models that are new to labgate, and those that it knows only by the operator's word or by their family.

use serde_json::json;

use crate::generic_scripted::Scripted;
use crate::support::calls::{NOTHING, bound, raw, supply_bench, volts};
use crate::support::{Labgate, Sim};

const AS_DP832: &str = "treat_as = \"DP832\"\n";

fn calls_itself(sim: &Sim, vendor_and_model: &str) {
    let reply = format!("{vendor_and_model},SIM1,00.01.19");
    sim.fault(json!({"kind": "nonsense", "text": reply, "on": "*IDN?", "lasting": true}));
}

#[test]
fn the_dp813_and_the_dp822_have_their_own_ratings() {
    let (psu, labgate) = supply_bench("");
    calls_itself(&psu, "RIGOL TECHNOLOGIES,DP822");
    let mut agent = labgate.serve();
    agent.call("supply_set", volts("CH1", 20.0));
    agent.refusal("supply_set", volts("CH1", 21.0), "20 V");
    assert_eq!(psu.changes(), [":SOURce1:VOLTage 20"]);
    for (command, status) in [("SOUR1:CURR 20", 0), ("SOUR1:VOLT 21", 1)] {
        assert_eq!(labgate.run(&["check", "--model", "DP813A", command]).status, status);
    }
}

#[test]
fn limits_hold_and_the_true_model_is_named() {
    let (psu, labgate) = supply_bench(&(AS_DP832.to_owned() + &bound("psu CH1 voltage", "max = 12")));
    calls_itself(&psu, "RIGOL TECHNOLOGIES,DP899");
    let mut agent = labgate.serve();
    agent.call("supply_set", volts("CH1", 12.0));
    agent.refusal("supply_set", volts("CH1", 13.0), "12 V");
    agent.refusal("supply_set", volts("CH3", 6.0), "5 V");
    assert_eq!(psu.changes(), [":SOURce1:VOLTage 12"]);

    let listed = agent.call("list_instruments", json!({}))["instruments"][0].take();
    assert_eq!([&listed["identity"]["model"], &listed["treated_as"]], ["DP899", "DP832"]);
    let records = labgate.records();
    let accepted = records.iter().find(|record| record["phase"] == "accepted").unwrap();
    assert_eq!([&accepted["instrument"]["model"], &accepted["treated_as"]], ["DP899", "DP832"]);
    assert!(labgate.run(&["doctor"]).stdout.contains("DP899 (treated as DP832)"));
    for (command, status) in [("SOUR1:VOLT 12", 0), ("SOUR1:VOLT 13", 1)] {
        assert_eq!(labgate.run(&["check", "--instrument", "psu", command]).status, status);
    }
    assert_eq!(labgate.run(&["witness", "replay"]).status, 0);
    let config = std::fs::read_to_string(labgate.home().join("labgate.toml")).unwrap();
    labgate.configure(&config.replace("max = 12", "max = 11"));
    let replayed = labgate.run(&["witness", "replay"]);
    assert!(replayed.stdout.contains("11 V"), "{replayed:?}");
}

#[test]
fn it_stands_in_neither_for_a_known_model_nor_for_a_stranger() {
    let (psu, labgate) = supply_bench("treat_as = \"DP821\"\n");
    labgate.serve().refusal("supply_set", volts("CH1", 31.0), "30 V");
    calls_itself(&psu, "ACME,PS1");
    labgate.serve().refusal("supply_set", volts("CH1", 1.0), "only if `model` names");
    assert_eq!(psu.changes(), NOTHING);

    let (psu, labgate) = supply_bench(&format!("model = \"PS1\"\n{AS_DP832}"));
    calls_itself(&psu, "ACME,PS1");
    labgate.serve().call("supply_set", volts("CH1", 1.0));
    assert_eq!(psu.changes(), [":SOURce1:VOLTage 1"]);
    assert!(supply_bench("treat_as = \"DP83\"\n").1.startup_error().contains("has no model `DP83`"));
}

#[test]
fn init_writes_it_and_a_stop_reaches_the_instrument_when_it_is_mute() {
    let psu = Sim::start("dp832");
    let labgate = Labgate::new();
    calls_itself(&psu, "RIGOL TECHNOLOGIES,DP899");
    assert!(labgate.run(&["init", &psu.address()]).stdout.contains("--treat-as"));
    assert_eq!(labgate.run(&["init", &psu.address(), "--treat-as", "dp832"]).status, 0);
    let config = std::fs::read_to_string(labgate.home().join("labgate.toml")).unwrap();
    assert!(config.contains(&format!("model = \"DP899\"\n{AS_DP832}")), "{config}");

    labgate.configure(&config.replace("model = \"DP899\"", "timeout_s = 0.3"));
    psu.panel("OUTP CH3,ON");
    psu.fault(json!({"kind": "clear"}));
    psu.fault(json!({"kind": "silence", "lasting": true}));
    assert_eq!(labgate.run(&["stop"]).status, 1);
    crate::support::eventually("the output goes off", || psu.state()["CH3"]["output"] == false);
}

#[test]
fn the_joined_channels_of_a_dp2031_are_opaque() {
    let psu = Scripted::start("Rigol Technologies,DP2031,DP2A1,01.00.01.00.16");
    let labgate = Labgate::with(&(psu.table().replace("scpi-generic", "rigol-dp800") + AS_DP832)).raw();
    let mut agent = labgate.serve();
    for n in 1..=3 {
        for level in ["VOLTage", "CURRent", "VOLTage:PROTection", "CURRent:PROTection"] {
            psu.holds(&[(&format!(":SOURce{n}:{level}?"), "2.000")]);
        }
        for switch in ["", ":OVP", ":OCP", ":TRACk"] {
            psu.holds(&[(&format!(":OUTPut{switch}? CH{n}"), "0")]);
        }
    }
    psu.holds(&[(":OUTPut:PAIR?", "PARALLEL")]);
    agent.refusal("send_raw", raw("it", "SOUR1:CURR 1"), "joined in parallel");
    assert_eq!(psu.changes(), NOTHING);
    psu.holds(&[(":OUTPut:PAIR?", "OFF")]);
    agent.call("send_raw", raw("it", "SOUR1:CURR 1"));
    assert_eq!(psu.changes(), [":SOURce1:CURRent 1"]);
}

#[test]
fn an_import_judges_the_whole_plz5w_family_and_keeps_its_reference() {
    let labgate = Labgate::new().env("BENCHTOP_ALLOW_IMPORT_WRITE", "1");
    let records = ["CONDuctance 100", "CONDuctance 0.01", "VOLT 400"].map(|command| {
        let instrument = json!({"vendor": "KIKUSUI", "model": "PLZ1005WH"});
        json!({"ts": 1, "channels": ["V"], "values": {"V": 1}, "instrument": instrument, "raw": {"command": command}})
    });
    let mut agent = labgate.serve();
    let result = agent.call("import_external_session", json!({"source": "x", "records": records}));
    assert_eq!(result["rejections"][0]["verdict"]["rule_id"], "kikusui-plz5w-cr-conductance-hazard");
    assert_eq!([&result["records_accepted"], &result["records_unchecked"]], [2, 0]);

    agent.call("import_external_session", json!({"source": "x", "records": records, "mystery_id": "m-7"}));
    assert_eq!(labgate.records().last().unwrap()["params"]["mystery_id"], "m-7");
}
