//! A step that goes live relies on no earlier one that has not been read back.

use serde_json::json;

use crate::load_rigol::rigol_bench;
use crate::support::calls::{NOTHING, bound, entry, interlock, is_on, output, raw, supply_bench};
use crate::support::load_bench;

#[test]
fn a_switch_on_is_not_sent_after_a_setting_that_was_dropped() {
    for (dropped, cause) in
        [("FUNCtion CC", "mode on CH1 to CC, but that reads back as CV"), ("CURRent 1", "reads back as 30")]
    {
        let (load, labgate) = load_bench("");
        let mut agent = labgate.serve();
        load.panel("CURR 30;:VOLT 1;:FUNC CV");
        load.fault(json!({"kind": "ignore", "on": dropped}));
        agent.refusal("send_raw", raw("load", "FUNC CC;:CURR 1;:INP ON"), cause);
        assert!(!load.changes().contains(&":INPut ON".into()));
        agent.call("send_raw", raw("load", "FUNC CC;:CURR 1;:INP ON"));
        assert_eq!(load.state()["input"], true);
    }
}

#[test]
fn a_live_channel_is_not_raised_after_a_lowering_that_was_dropped() {
    let (psu, labgate) = supply_bench(&bound("psu CH1 power", "max = 10"));
    psu.panel("APPL CH1,5,2;:OUTP CH1,ON");
    psu.fault(json!({"kind": "ignore", "on": "CURRent 0.5"}));
    let swap = json!({"channel": "CH1", "voltage_v": 20, "current_a": 0.5});
    labgate.serve().refusal("supply_set", swap, "reads back as 2");
    assert_eq!(psu.changes(), [":SOURce1:CURRent 0.5"]);
}

#[test]
fn a_setting_that_needs_the_output_off_is_not_sent_after_a_switch_off_that_was_dropped() {
    let (psu, labgate) = supply_bench(&interlock(&is_on("psu CH1"), &entry("psu CH3 output", "is = true")));
    psu.panel("OUTP CH1,ON");
    psu.fault(json!({"kind": "ignore", "on": "CH1,OFF"}));
    labgate.serve().refusal("send_raw", raw("psu", "OUTP CH1,OFF;:VOLT 26"), "reads back as on");
    assert_eq!(psu.changes(), [":OUTPut CH1,OFF"]);
}

#[test]
fn a_load_that_stays_in_its_list_is_not_switched_on() {
    let (load, labgate) = rigol_bench();
    load.panel("FUNC:MODE LIST");
    labgate.serve().refusal("send_raw", raw("load", "FUNC:MODE FIX;:INP ON"), "LIST");
    assert_eq!(load.state()["input"], false);
}

#[test]
fn nothing_relies_on_tracking_that_has_stayed_on() {
    for (panel, command) in [
        ("VOLT 5;:OUTP:TRAC CH1,ON;:OUTP CH2,ON", "SOUR1:VOLT 30"),
        ("VOLT 12;:OUTP:TRAC CH1,ON;:SYST:ONOFFS ON", "OUTP CH1,ON"),
    ] {
        let (psu, labgate) = supply_bench(&bound("psu CH2 voltage", "max = 6"));
        let mut agent = labgate.serve();
        let command = raw("psu", &format!("OUTP:TRAC CH1,OFF;:{command}"));
        psu.panel(panel);
        psu.fault(json!({"kind": "ignore", "on": "TRACk CH1,OFF"}));
        agent.refusal("send_raw", command.clone(), "tracking on CH1");
        assert_eq!(psu.changes(), [":OUTPut:TRACk CH1,OFF"]);
        agent.call("send_raw", command);
    }
}

#[test]
fn another_channels_timer_is_not_taken_for_the_one_that_was_asked_about() {
    let (psu, labgate) = supply_bench("");
    psu.fault(json!({"kind": "stuck", "function": "CH2 timer"}));
    psu.fault(json!({"kind": "ignore", "on": "NSELect 2", "lasting": true}));
    labgate.serve().refusal("supply_set_output", output("CH2", true), "did not select CH2");
    assert_eq!(psu.changes(), NOTHING);
    assert_eq!(labgate.run(&["stop"]).status, 1);
}

#[test]
fn a_value_that_could_be_rounding_must_pass_the_rules_too() {
    let budget = "[rules.time-budget]\nbudgets = [{ instrument = \"psu\", channel = \"CH2\", max_on = 600 }]\n";
    let (psu, labgate) = supply_bench(&(bound("psu CH2 voltage", "max = 24") + budget));
    let mut agent = labgate.serve();
    let switch_on = raw("psu", "SOUR2:VOLT 24;:OUTP CH2,ON");
    psu.fault(json!({"kind": "ignore", "on": "VOLTage 24", "lasting": true}));
    psu.panel("SOUR2:VOLT 24.2");
    agent.refusal("send_raw", switch_on.clone(), "reads back as 24.2, and then a rule objects");
    assert_eq!(psu.changes(), [":SOURce2:VOLTage 24"]);
    psu.panel("SOUR2:VOLT 23.99");
    agent.call("send_raw", switch_on);
    agent.call("send_raw", raw("psu", "SOUR1:CURR 0.0004;:OUTP CH1,ON"));
}

#[test]
fn a_fine_step_that_was_dropped_is_an_error() {
    let (psu, labgate) = supply_bench("");
    psu.panel("VOLT 12");
    psu.fault(json!({"kind": "ignore", "on": "VOLTage 12.1"}));
    labgate.serve().refusal("supply_set", json!({"channel": "CH1", "voltage_v": 12.1}), "reads back as 12");
}
