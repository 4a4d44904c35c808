//! A mistake in an instrument's description stops start-up, and is given its file and line.

use crate::generic::{GENERATOR, METER};
use crate::support::Labgate;

const TABLE: &str = "[instruments.it]\ndriver = \"scpi-generic\"\naddress = \"tcp://127.0.0.1:9\"\n";

pub fn described_by(description: &str) -> Labgate {
    let labgate = Labgate::with(&format!("{TABLE}settings_file = \"it.toml\"\n"));
    labgate.write("it.toml", description);
    labgate
}

#[test]
fn a_mistake_is_given_its_line_and_the_nearest_name() {
    for (right, wrong, expected) in [
        ("port = 5555", "prot = 5555", "unknown name `prot`; did you mean `port`?"),
        ("port = 5555", "port = ", ""),
        ("port = 5555", "pacing_ms = 1001", "maximum of 1000"),
        ("sets = [\"offset\"]", "sets = [\"offset\"], rest_s = 11", "maximum of 10"),
        ("port = 5555", "error_query = \"ERR?\"", "cannot use `ERR?`"),
        ("sets = [\"offset\"]", "set = [\"offset\"]", "did you mean `sets`?"),
        ("sets = [\"offset\"]", "sets = [\"ofset\"]", "no quantity `ofset`; did you mean `offset`?"),
        ("sets = [\"offset\"]", "sets = [\"peak\"]", "measured or derived"),
        ("\"offset\", \"\"]", "\"offset\"]", "each of the 4 parameters"),
        ("[SOURce<n>:]FREQuency[:FIXed]", "FREQuency", "must name its channel"),
        ("[SOURce<n>:]FREQuency[:FIXed]", "[SOURce<n>:]frequency", "not a header pattern"),
        ("[:FIXed] <HZ>", "[:FIXed] <Hz>", "`<Hz>` is not"),
        (":OUTPut{n} OFF", ":OUTPT{n} OFF", "cannot use `:OUTPT1 OFF`"),
        (":OUTPut{n} OFF", ":OUTPut{n} OFF;*RST", "2 commands"),
        ("query = \":OUTPut{n}?\"", "query = \":OUTPut{n} ON\"", "not declared as a query"),
        ("type = \"switch\"", "type = \"boolean\"", "needs `type = \"switch\"`"),
        ("expect = { output = false }", "expect = { output = 0 }", "not of the type of `output`"),
        ("50 / load", "50 / laod", "did you mean `load`?"),
        ("50 / load", "50 / (load)", "joined by"),
        ("{offset_v}", "{offset}", "did you mean `offset_v`?"),
        ("APPLy:{shape}", "APPLy:X{shape}", "not in the driver's command table"),
    ] {
        let line = 1 + GENERATOR[..GENERATOR.find(right).unwrap()].matches('\n').count();
        let error = described_by(&GENERATOR.replacen(right, wrong, 1)).startup_error();
        assert!(error.contains(&format!("it.toml:{line}: ")) && error.contains(expected), "{wrong}: {error}");
    }
}

#[test]
fn what_safety_rests_on_cannot_be_left_out() {
    for (labgate, expected) in [
        (described_by(&METER.replace("energy = false", "")), "\"energy\" is a required"),
        (described_by(&METER.replace("energy = false", "energy = true")), "needs a `[safe_state]`"),
        (described_by(""), "is a required"),
        (Labgate::with(TABLE), "is a required"),
        (Labgate::with(&format!("{TABLE}settings_file = \"no.toml\"")), "labgate.toml:4: cannot read"),
        (Labgate::with(&format!("{TABLE}settings_file = \"it.toml\"\nsettings.port = 1")), "not both"),
    ] {
        let error = labgate.startup_error();
        assert!(error.contains(expected), "expected {expected:?} in {error}");
    }
}

#[test]
fn a_description_saved_on_windows_loads() {
    let labgate = described_by(&format!("\u{feff}{}", METER.replace('\n', "\r\n")));
    assert!(labgate.serve().tool_names().contains(&"dmm_read".to_owned()));
}
