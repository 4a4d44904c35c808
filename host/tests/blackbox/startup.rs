//! Configuration and plugins: a mistake stops start-up and says where it is.

use serde_json::json;

use crate::plugins::sha256;
use crate::support::labgate::Ran;
use crate::support::{Labgate, Sim, instrument};

const LOAD: &str = "[instruments.load]\ndriver = \"kikusui-plz5w\"\naddress = \"tcp://127.0.0.1:9\"\n";

#[test]
fn a_mistake_in_the_configuration_is_given_its_line_and_the_nearest_name() {
    for (config, expected) in [
        (format!("{LOAD}modle = \"x\""), ":4: unknown name `modle`; did you mean `model`?"),
        (format!("{LOAD}model = \"PLZ450W\""), ":4: instrument `load`: the driver `kikusui-plz5w` has no model"),
        (LOAD.replace("plz5w", "plz5"), ":2: instrument `load`: there is no driver `kikusui-plz5`; did you mean"),
        (LOAD.replace("tcp://", "opc.tcp://"), ":3: instrument `load`: the driver `kikusui-plz5w` needs an address"),
        (LOAD.replace("address", "adress"), ":3: unknown name `adress`; did you mean `address`?"),
        (format!("{LOAD}timeout_s = nan"), ":4: `instruments/load/timeout_s`"),
        (LOAD.to_owned() + &LOAD.replace("load", "twin").replace("127.0.0.1", "LOCALHOST"), ":6: instrument `twin`"),
        ("\n[rules.kikusui-conductence]".into(), ":2: there is no rule `kikusui-conductence`; did you mean"),
        ("[rules.kikusui-conductance]\nmax_siemans = 2".into(), ":2: rule `kikusui-conductance`: unknown name"),
        ("[rules.kikusui-conductance]\nmax_siemens = -1".into(), ":2: rule `kikusui-conductance`: `max_siemens`"),
        ("[rules.kikusui-conductance]\nenforce = \"off\"".into(), ":2: rule `kikusui-conductance`: `enforce`"),
        ("[connect]\nallow = [\n\"http://x\"]".into(), ":3: labgate has no transport `http`"),
        ("\n\n[instruments".into(), ":3: "),
        ("#".repeat(2 << 20), " is larger than the limit of 1 MiB"),
    ] {
        let error = Labgate::with(&config).startup_error();
        assert!(error.contains(&format!("labgate.toml{expected}")), "expected {expected:?} in {error}");
    }
}

#[test]
fn a_value_that_is_not_toml_is_told_how_to_be_written() {
    for (line, advice) in [
        ("max = 3.6V", "in quotes, as in \"3.6 V\""),
        ("max = 3.6 V", "in quotes"),
        ("max = 500 mA # fuse", "in quotes"),
        ("bounds = [{ channel = \"CH1\", max = 3.6V }]", "in quotes"),
        ("bounds = [{ max = 3.6 V, channel = \"CH1\" }]", "in quotes"),
        ("channel = CH1", "in quotes"),
        ("allowed = [CC]", "in quotes"),
        ("max = 3,6", "with a point"),
        ("bounds = [{ max = 3,6 }]", "with a point"),
        ("max = .5", "as in 0.5"),
        ("allowed = False", "lower case"),
        ("channel = “CH1”", "straight quotes"),
        ("max =\u{a0}3", "no-break space"),
        ("channel =\u{a0}\"CH1\"", "no-break space"),
        ("\u{a0}max = 3", "no-break space"),
        ("```toml", "delete the lines of ```"),
        (r#"settings_file = "C:\Users\me\dmm.toml""#, "single quotes"),
    ] {
        let error = Labgate::with(&format!("[rules.limits]\n{line}\n")).startup_error();
        assert!(error.contains("labgate.toml:2: ") && error.contains(advice), "{line}: {error}");
    }
}

#[test]
fn a_choice_in_the_configuration_may_be_in_any_letter_case() {
    let load = Sim::start("plz405w");
    let lads = "[instruments.lab]\ndriver = 'lads'\naddress = 'opc.tcp://127.0.0.1:9'\nsecurity = 'Sign'\n";
    let rule = "[rules.kikusui-conductance]\nenforce = 'Monitor'\n";
    let labgate = Labgate::with(&[&instrument("load", "kikusui-plz5w", &load), lads, rule].concat()).raw();
    labgate.serve().call("send_raw", json!({"instrument": "load", "command": "COND 2"}));
    assert_eq!(load.changes(), [":CONDuctance 2"]);
}

#[test]
fn a_configuration_in_utf_16_holds_its_limit_and_is_witnessed_by_its_own_hash() {
    let (load, labgate) = (Sim::start("plz405w"), Labgate::new());
    let bound =
        "[[rules.limits.bounds]]\ninstrument = \"load\"\nchannel = \"CH1\"\nquantity = \"current\"\nmax = \"500 mA\"\n";
    let config = format!("\u{feff}{}{bound}", instrument("load", "kikusui-plz5w", &load)).replace('\n', "\r\n");
    let bytes: Vec<u8> = config.encode_utf16().flat_map(u16::to_le_bytes).collect();
    labgate.write("labgate.toml", &bytes);
    let set = |amperes: f64| labgate.run(&["call", "load_set", &json!({"current_a": amperes}).to_string()]).status;
    assert_eq!(([set(0.6), set(0.5)], load.changes()), ([1, 0], vec![":CURRent 0.5".to_owned()]));
    assert_eq!(labgate.records()[0]["hashes"]["configuration"], sha256(&bytes));
}

#[test]
fn a_byte_that_is_not_unicode_stops_start_up_but_not_a_stop() {
    let (psu, labgate) = (Sim::start("dp832"), Labgate::new());
    labgate.write("labgate.toml", [instrument("psu", "rigol-dp800", &psu).as_bytes(), b"# at 25 \xb0C\n"].concat());
    assert!(labgate.startup_error().contains("labgate.toml: line 4 is not Unicode text; save it as UTF-8"));
    psu.panel("OUTP CH1,ON");
    assert_eq!(labgate.run(&["stop"]).status, 0);
    assert!(psu.changes().iter().any(|sent| sent.contains("CH1,OFF")), "{:?}", psu.changes());
}

#[test]
fn a_file_of_aliases_past_its_limit_is_refused() {
    let labgate = Labgate::new();
    labgate.write("aliases.json", " ".repeat((1 << 20) + 1));
    labgate.serve().refusal("lads_list_aliases", json!({}), "larger than the limit of 1 MiB");
}

#[test]
fn a_control_command_past_its_limit_ends_the_simulator() {
    let labgate = Labgate::new();
    let input = std::fs::File::open(labgate.write("commands", "x".repeat(17 << 20))).unwrap();
    let ran: Ran = labgate.command(&["sim", "dp832", "--control"]).stdin(input).output().unwrap().into();
    assert!(ran.status == 1 && ran.stderr.contains("limit of 16 MiB"), "{ran:?}");
}

#[test]
fn a_configuration_saved_on_windows_with_a_visa_address_works() {
    let load = Sim::start("plz405w");
    let address = format!("tcpip0::LocalHost::{}::Socket", load.port());
    let config = format!("\u{feff}{}", LOAD.replace("tcp://127.0.0.1:9", &address).replace('\n', "\r\n"));
    assert_eq!(Labgate::with(&config).run(&["call", "idn"]).json()["model"], "PLZ405W");
}

#[test]
fn a_file_that_the_operator_names_must_exist() {
    for option in ["--config", "--plugins"] {
        let ran = Labgate::new().run(&["serve", option, "missing"]);
        assert!(ran.status == 2 && ran.stderr.contains("missing"), "{ran:?}");
    }
}

#[test]
fn a_plugin_that_does_not_load_stops_start_up() {
    let rule = include_bytes!("../../bundled/kikusui-conductance.wasm");
    for (bytes, cause) in [
        (&b"hello"[..], "not a WebAssembly component"),
        (b"\0asm\x01\0\0\0", "core WebAssembly module"),
        (b"\0asm\x0d\0\x01\0", "exactly one of the worlds"),
        (&rule[..rule.len() / 2], "damaged or incomplete"),
        (rule, "that of a bundled plugin"),
    ] {
        let labgate = Labgate::new();
        labgate.write("plugins/mine.wasm", bytes);
        let error = labgate.startup_error();
        assert!(error.contains("mine.wasm") && error.contains(cause), "expected {cause:?} in {error}");
    }
}

#[test]
fn the_tool_list_follows_the_drivers_in_use_while_instruments_are_off() {
    let (bare, with_load) = (Labgate::new(), Labgate::with(LOAD));
    let has = |tools: &[String], name: &str| tools.iter().any(|tool| tool == name);
    let tools = bare.serve().tool_names();
    assert!(has(&tools, "lads_connect") && has(&tools, "lads_start_program") && !has(&tools, "load_set"));
    let mut agent = with_load.serve();
    let tools = agent.tool_names();
    assert!(has(&tools, "load_set") && !has(&tools, "lads_start_program"));
    assert_eq!(agent.call("list_instruments", json!({}))["instruments"][0]["alias"], "load");
    let rules = agent.call("list_rules", json!({}));
    assert!(rules["rules"].as_array().unwrap().iter().any(|rule| rule["name"] == "kikusui-conductance"));
}

#[test]
fn a_first_start_compiles_only_what_it_needs_and_can_stop_an_instrument() {
    let load = Sim::start("plz405w");
    load.panel("INP ON");
    let labgate = Labgate::with(&LOAD.replace("tcp://127.0.0.1:9", &load.address()));
    let cache = labgate.home().join("own-cache");
    let labgate = labgate.env("LABGATE_CACHE_DIR", cache.to_str().unwrap());
    let rules = labgate.run(&["call", "list_rules"]).json();
    assert!(rules.to_string().contains("conductance stays at or below 1 S") && !cache.exists(), "{rules}");
    let stopped = labgate.serve().call("emergency_stop", json!({}));
    assert_eq!(stopped["instruments"][0]["status"], "confirmed");
    assert!(load.changes().iter().any(|change| change.ends_with(" OFF")), "{:?}", load.changes());
}
