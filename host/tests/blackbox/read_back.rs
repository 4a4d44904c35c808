//! A step that goes live relies on no earlier one that has not been read back.

use serde_json::json;

use crate::load_rigol::rigol_bench;
use crate::support::calls::{bound, entry, interlock, is_on, raw, supply_bench};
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
