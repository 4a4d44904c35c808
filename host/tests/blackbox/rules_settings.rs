//! The rules' settings as operators write them, and the example configurations.

use serde_json::json;

use crate::generic_mistakes::described_by;
use crate::rules::limits;
use crate::support::{Labgate, Sim};

/// Never contacted.
const SUPPLY: &str = "[instruments.it]\ndriver = \"rigol-dp800\"\naddress = \"tcp://127.0.0.1:1\"\nmodel = \"DP831\"\n";

#[test]
fn a_setting_that_would_be_idle_or_is_ambiguous_stops_start_up() {
    let bound = |quantity, keys| limits(&[(quantity, keys)]);
    let interlock = |when: &str| {
        let on = r#"instrument = "it", channel = "CH1""#;
        format!(
            "[[rules.interlock.interlocks]]\nneeds = {{ {on}, quantity = \"output\", is = true }}\nwhen = {{ {on}, {when} }}"
        )
    };
    for (rules, cause) in [
        (bound("voltage", "max = 5").replace("\"it\"", "\"itt\""), "no instrument `itt`; did you mean `it`?"),
        (bound("voltage", "max = 5").replace("ch1", "CH4"), "there is no channel `CH4`"),
        (bound("votlage", "max = 5"), "did you mean `voltage`?"),
        (bound("voltage", "max = \"5 A\""), "`5 A` is not in V"),
        (bound("voltage", "max = \"1,500 V\""), "could mean 1.500 or 1500"),
        (bound("current", "max = \"500 MA\""), "milli or mega"),
        (bound("voltage", "min = 5, max = 3"), "`min` is above `max`"),
        (bound("voltage", "max_step = 0"), "must be above 0"),
        (bound("voltage", "max = 12").replace("ch1", "CH3"), "never above 0"),
        (interlock("quantity = \"output\", is = \"of\""), "is true or false"),
        (interlock("quantity = \"output\""), "give `is`"),
    ] {
        let error = Labgate::with(&format!("{SUPPLY}{rules}")).startup_error();
        assert!(error.contains(cause) && error.contains("labgate.toml:7:"), "expected {cause:?} in {error}");
    }
}

/// The text of each file in a folder of `examples/`, with the names in one of its tables.
fn examples_in(folder: &str, table: &str) -> Vec<(String, Vec<String>)> {
    let files = std::fs::read_dir(format!("{}/examples/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let read = |file: std::io::Result<std::fs::DirEntry>| {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let names = text.parse::<toml::Table>().unwrap()[table].as_table().unwrap().keys().cloned().collect();
        (text, names)
    };
    let examples: Vec<_> = files.map(read).collect();
    assert!(!examples.is_empty());
    examples
}

/// A server that only starts contacts no instrument.
#[test]
fn every_example_configuration_and_description_loads() {
    for (text, aliases) in examples_in("configurations", "instruments") {
        let labgate = Labgate::with(&text);
        let instructions = labgate.serve().server["instructions"].to_string();
        assert!(aliases.iter().all(|alias| instructions.contains(&format!("- {alias} ("))), "{instructions}");
    }
    for (text, tools) in examples_in("instruments", "tools") {
        let listed = described_by(&text).serve().tool_names();
        assert!(tools.iter().all(|tool| listed.contains(tool)), "{tools:?} are not all in {listed:?}");
    }
}

/// The example with each of its addresses pointed at a simulator.
fn example(text: &str, sims: &[(&str, &Sim)]) -> Labgate {
    let config = sims.iter().fold(text.to_owned(), |text, (address, sim)| {
        assert!(text.contains(address));
        text.replace(address, &sim.address())
    });
    Labgate::with(&config)
}

#[test]
fn the_power_bench_example_does_what_its_comments_say() {
    let (psu, load) = (Sim::start("dp832"), Sim::start("plz405w"));
    let text = include_str!("../../../examples/configurations/power-bench.toml");
    let labgate = example(text, &[("tcp://127.0.0.1:5555", &psu), ("tcp://127.0.0.1:5025", &load)]);
    let mut agent = labgate.serve();
    let instructions = agent.server["instructions"].as_str().unwrap();
    assert!(instructions.contains("The current setting on CH1 of psu stays at most 500 mA."), "{instructions}");
    agent.refusal("supply_set", json!({"channel": "CH1", "voltage_v": 12}), "(limits)");
    agent.refusal("supply_set", json!({"channel": "CH2", "voltage_v": 24, "current_a": 1}), "approval");
    agent.refusal("load_set_input", json!({"on": true}), "(interlock)");
    assert_eq!((psu.changes(), load.changes()), (vec![], vec![]));
    agent.call("supply_set", json!({"channel": "CH2", "voltage_v": 12, "current_a": 2}));
    agent.call("supply_set_output", json!({"channel": "CH2", "on": true}));
    agent.call("load_set_input", json!({"on": true}));
}

#[test]
fn the_lads_example_does_what_its_comments_say() {
    let sim = Sim::start("viscometer");
    let text = include_str!("../../../examples/configurations/lads-lab.toml");
    let labgate = example(text, &[("opc.tcp://127.0.0.1:4840", &sim)]);
    let mut agent = labgate.serve();
    let program = |name| json!({"alias": "viscometer", "template_name": name});
    agent.refusal("lads_start_program", program("Analytical Method A (30rpm)"), "approval");
    assert_eq!(sim.changes(), [""; 0]);
    agent.call("lads_start_program", program("Analytical Method C (short)"));
}
