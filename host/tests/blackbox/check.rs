//! `labgate check`: verdicts with no connection.

use serde_json::{Value, json};

use crate::support::labgate::Ran;
use crate::support::{Labgate, Sim, instrument, load_bench};

const HAZARD: &str = "kikusui-plz5w-cr-conductance-hazard";

fn check_script(labgate: &Labgate, options: &[&str], script: impl AsRef<[u8]>) -> Ran {
    let file = labgate.write("script.scpi", script);
    labgate.run(&[&["check", "--json", "--file", file.to_str().unwrap()], options].concat())
}

fn lines(ran: &Ran) -> Vec<Value> {
    ran.json()["lines"].as_array().unwrap().clone()
}

fn refused(ran: &Ran) -> Vec<u64> {
    lines(ran).iter().filter(|line| line["ok"] == false).map(|line| line["line"].as_u64().unwrap()).collect()
}

#[test]
fn a_model_is_checked_with_no_configuration() {
    let labgate = Labgate::new();
    let ran = labgate.run(&["check", "--model", "plz-405w", "CONDuctance 50"]);
    assert_eq!(ran.status, 1, "{ran:?}");
    for part in ["line 1: refused", HAZARD, "fix: CONDuctance 0.02"] {
        assert!(ran.stdout.contains(part), "{ran:?}");
    }
    let ran = labgate.run(&["check", "--model", "PLZ405W", "CONDuctance 0.02"]);
    assert!(ran.status == 0 && ran.stdout.contains("no-rule-matched"), "{ran:?}");
    assert_eq!(labgate.records(), [Value::Null; 0]);
}

#[test]
fn a_model_is_checked_with_the_settings_of_the_rules() {
    let labgate = Labgate::with("[rules.kikusui-conductance]\nmax_siemens = 0.1\n");
    let ran = check_script(&labgate, &["--model", "PLZ405W"], "COND 0.1\nCOND 0.2\n");
    assert_eq!((ran.status, refused(&ran)), (1, vec![2]));
}

#[test]
fn every_plz405w_case_that_must_be_refused_is_refused_offline() {
    let cases =
        include_str!("../data/scpi-gate.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let commands: Vec<String> = cases
        .filter(|case| case["model"] == "PLZ405W" && case["expect"] == "deny")
        .map(|case| case["command"].as_str().unwrap().to_owned())
        .filter(|command| !command.contains(['\n', '\r']))
        .collect();
    let ran = check_script(&Labgate::new(), &["--model", "PLZ405W"], commands.join("\n"));
    assert!(commands.len() > 20);
    assert_eq!(refused(&ran), Vec::from_iter(1..=commands.len() as u64));
}

#[test]
fn a_line_is_judged_by_what_the_lines_before_it_have_set() {
    let (labgate, model) = (Labgate::new(), ["--model", "PLZ405W"]);
    let ran = check_script(&labgate, &model, "INP ON\n");
    assert_eq!((ran.status, &lines(&ran)[0]["verdicts"][0]["severity"]), (0, &json!("warn")));
    assert!(lines(&ran)[0]["unknown"].as_array().unwrap().contains(&json!("conductance on CH1")), "{ran:?}");

    let ran = check_script(&labgate, &model, "INP OFF\nFUNC CR\nCOND 50\nINP ON\nINP OFF\nCOND 0.5\nINP ON\n");
    assert_eq!(refused(&ran), [3, 4]);
    assert_eq!(refused(&check_script(&labgate, &model, "COND 60\nCOND 60\nCOND 50\nCOND 1\n")), [1, 2, 3]);

    let ran = check_script(&labgate, &model, "COND 0.5\n*RCL 1\nINP ON\n");
    assert_eq!(refused(&ran), [2]);
    assert!(lines(&ran)[2]["unknown"].as_array().unwrap().contains(&json!("conductance on CH1")), "{ran:?}");

    let assumed = [&model[..], &["--assume", "ch1.conductance=50", "--assume", "CH1.mode=cr"]].concat();
    assert_eq!(refused(&check_script(&labgate, &assumed, "INP ON\n")), [1]);
}

#[test]
fn the_bounds_of_an_alias_follow_the_selected_channel_and_nothing_is_contacted() {
    let psu = Sim::start("dp832");
    let bounds = "model = \"DP832\"\n[rules.limits]\n\
                  bounds = [{ instrument = \"psu\", channel = \"CH1\", quantity = \"current\", max = 1 }]\n";
    let labgate = Labgate::with(&(instrument("psu", "rigol-dp800", &psu) + bounds));
    let script = "INST CH2\nCURR 2\nSOUR4:CURR 1\nCURR 1,5\nCURR 2.5\nMEAS?\nINST:NSEL 1\nCURR 2\n";
    let ran = check_script(&labgate, &["--instrument", "psu"], script);
    assert_eq!(refused(&ran), [3, 4, 8], "{ran:?}");
    assert_eq!(lines(&ran)[4]["steps"][0]["text"], ":SOURce2:CURRent 2.5");

    let ran = check_script(&labgate, &["--model", "DP832"], "CURR 2\nSOUR1:CURR 2\n");
    assert_eq!(refused(&ran), [1]);
    assert!(lines(&ran)[0]["unknown"][0].as_str().unwrap().contains("selected channel"), "{ran:?}");
    assert!(ran.json()["note"].as_str().unwrap().contains("`psu`"));
    assert_eq!(psu.connections(), 0);
}

#[test]
fn a_script_gives_the_same_verdicts_however_it_is_saved() {
    let labgate = Labgate::new();
    let script = "# 50 Ω\nCOND 0.02\n\n  // next\n! COND 60\n\tcond 50  \n";
    let clean = check_script(&labgate, &["--model", "PLZ405W"], script);
    assert_eq!((lines(&clean).len(), refused(&clean)), (2, vec![6]));
    let utf16: Vec<u8> = format!("\u{feff}{script}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", script.replace('\n', "\r\n"));
    let latin1 = [&b"# 5 \xb5s"[..], script.trim_start_matches("# 50 Ω").as_bytes()].concat();
    for saved in [utf16, windows.into(), script.replace('\n', "\r").into(), latin1] {
        assert_eq!(check_script(&labgate, &["--model", "PLZ405W"], saved).stdout, clean.stdout);
    }
}

#[test]
fn what_cannot_be_checked_is_a_usage_error_that_names_the_cause() {
    let (load, labgate) = load_bench("");
    let model = ["--model", "PLZ405W"];
    for (options, script, cause) in [
        (&["--instrument", "load"][..], "COND 1".to_owned(), "add `model = "),
        (&["--instrument", "lod"], "COND 1".into(), "did you mean `load`?"),
        (&["--model", "PLZ405"], "COND 1".into(), "did you mean `PLZ405W`?"),
        (&["--model", "PLZ405W", "--assume", "CH1.current=2mA"], "COND 1".into(), "a plain number"),
        (&model, "# nothing\n".into(), "no command"),
        (&model, "COND 1\n".repeat(10_001), "limit of 10000"),
        (&model, " ".repeat((1 << 20) + 1), "limit of 1 MiB"),
    ] {
        let ran = check_script(&labgate, options, script);
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{cause}: {ran:?}");
    }
    assert_eq!(load.connections(), 0);
}

#[test]
fn a_check_that_is_written_wrongly_is_told_how() {
    for (arguments, cause) in [
        (&["psu", "ramp.scpi"][..], "with --instrument or --model"),
        (&["psu", "--file", "ramp.scpi"], "with --instrument or --model"),
        (&["--model", "DP832", "ramp.scpi"], "put --file before"),
        (&["--model", "DP832", "VOLT", "3.3"], "one command in quotes"),
        (&["--model", "DP832", "VOLT 3.3", "--file", "ramp.scpi"], "one command in quotes"),
    ] {
        let ran = Labgate::new().run(&[&["check"], arguments].concat());
        let is_told = ran.stderr.contains(cause) && ran.stderr.contains("check --instrument psu --file ramp.scpi");
        assert!(ran.status == 2 && is_told, "{ran:?}");
    }
}
