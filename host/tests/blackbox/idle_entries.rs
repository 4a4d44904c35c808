//! An entry that could never act is a mistake in the configuration.

use serde_json::json;

use crate::support::calls::{NOTHING, approval, bound, entry, interlock, is_on, supply_bench, volts};
use crate::support::{Labgate, Sim, instrument};

fn with_models(rules: &str) -> Labgate {
    let table = |alias: &str, driver: &str, model: &str, port: u16| {
        format!(
            "[instruments.{alias}]\ndriver = \"{driver}\"\nmodel = \"{model}\"\naddress = \"tcp://127.0.0.1:{port}\"\n"
        )
    };
    let tables = [
        table("psu", "rigol-dp800", "DP832", 1),
        table("load", "kikusui-plz5w", "PLZ405W", 2),
        table("dual", "rigol-dp800", "DP831", 3),
    ];
    Labgate::with(&(tables.concat() + rules))
}

#[test]
fn it_stops_start_up_where_the_model_is_given() {
    let pump = is_on("psu CH3");
    for (rules, cause) in [
        (approval("psu CH1 output", "is = false"), "only a switch-off"),
        (interlock(&entry("psu CH1 output", "is_not = \"on\""), &pump), "only a switch-off"),
        (bound("psu CH1 output", "allowed = [true]"), "never holds up a switch-off"),
        (approval("load CH1 mode", "is = \"CVV\""), "did you mean `CV`?"),
        (bound("load CH1 current-range", "allowed = [\"LOW\", \"HIHG\"]"), "did you mean `HIGH`?"),
        (bound("psu CH1 current", "max = 500"), "as in \"500 mA\""),
        (bound("psu CH1 current", "min = 0, max = 500"), "excludes nothing"),
        (bound("psu CH1 voltage", "min = -5"), "excludes nothing"),
        (bound("dual CH3 voltage", "min = -500, max = 0"), "excludes nothing"),
        (bound("psu CH1 power", "max = 500"), "excludes nothing"),
        (bound("psu CH1 ovp", "max = 5500"), "excludes nothing"),
        (bound("psu CH1 voltage", "max_step = 500"), "no step is as large"),
        (approval("psu CH1 voltage", "min = 240"), "cannot be at least 240 V"),
        (approval("psu CH1 voltage", "is = [5, 240]"), "cannot be"),
        (interlock(&entry("psu CH1 voltage", "max = -1"), &pump), "cannot be"),
        (interlock(&pump, &entry("load CH1 measured-current", "max = 500")), "excludes nothing"),
        (interlock(&pump, &entry("load CH1 output", "is = [true, false]")), "excludes nothing"),
    ] {
        let message = with_models(&rules).startup_error();
        assert!(message.contains(cause) && message.contains("labgate.toml:1"), "{rules}: {message}");
    }
}

#[test]
fn its_sound_neighbours_start() {
    let bounds = [
        entry("psu CH1 current", "max = 3"),
        entry("psu CH2 current", "max = \"500 mA\""),
        entry("psu CH1 voltage", "min = -5, max = 5, max_step = 30"),
        entry("dual CH3 voltage", "min = -5, max = 5"),
        entry("psu CH1 power", "max = 90"),
        entry("load CH1 mode", "allowed = [\"cc\"]"),
    ];
    let rules = format!("[rules.limits]\nbounds = [{}]\n", bounds.join(", "))
        + &approval("psu CH1 voltage", "min = 30")
        + &interlock(&is_on("psu CH1"), &entry("psu CH2 output", "is = false"))
        + &interlock(&is_on("psu CH1"), &entry("load CH1 measured-current", "max = 80"));
    with_models(&rules).serve().call("list_rules", json!({}));
}

#[test]
fn it_is_found_on_connecting_otherwise() {
    let (psu, labgate) = supply_bench(&bound("psu CH1 current", "max = 500"));
    labgate.serve().refusal("supply_set", volts("CH1", 1.0), "excludes nothing");
    assert_eq!(psu.changes(), NOTHING);

    let sim = Sim::start("viscometer");
    let start = json!({"alias": "visc", "template_name": "Analytical Method A (30rpm)"});
    for rules in [
        "[rules.approval]\ntemplates = [{ instrument = \"visc\", name = \"Analytical Method A\" }]".into(),
        approval("visc ViscometerUnit program", "is = \"Analytical Method A\""),
    ] {
        let labgate = Labgate::with(&(instrument("visc", "lads", &sim) + &rules));
        labgate.serve().refusal("lads_start_program", start.clone(), "did you mean `Analytical Method A (30rpm)`?");
    }
    assert_eq!(sim.changes(), NOTHING);
}
