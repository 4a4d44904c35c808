//! A single shot of an event that the agent itself causes.

use serde_json::{Value, json};

use crate::scope::{DIALECTS, assert_near, assert_says, bench};
use crate::support::calls::{output, volts};
use crate::support::{Labgate, eventually};

#[test]
fn an_armed_scope_gives_no_reading_before_its_trigger() {
    for model in DIALECTS {
        let (scope, _labgate, mut agent) = bench(model, "");
        scope.panel(":TRIG:EDGE:LEV 4;:SING");
        for data in ["screen", "memory"] {
            let early = agent.call("get_waveform", json!({"channel": "CHAN2", "data": data}));
            assert_says(&early["reason"], "nothing has triggered");
            assert_eq!([&early["levels"], &early["plot"]], [&Value::Null; 2]);
        }
        let early = agent.call("measure", json!({"channel": "CHAN2", "item": "VPP"}));
        assert_says(&early["reason"], "nothing has triggered");
        assert!(!scope.received().iter().any(|sent| sent.contains("DATA?") || sent.contains("ITEM?")));
        scope.panel(":TRIG:EDGE:LEV 1");
        assert_near(&agent.call("get_waveform", json!({"channel": "CHAN2"}))["frequency_hz"], 1000.0, 5.0);
    }
}

#[test]
fn the_agent_arms_the_scope_switches_a_rail_on_and_fetches_two_channels() {
    let labgate = Labgate::new();
    let mut agent = labgate.serve_with(&["--demo"]);
    agent.call("supply_set", volts("CH1", 3.3));
    agent.call("set_channel", json!({"channel": "CHAN1", "scale_v_div": 1, "offset_v": 0}));
    agent.call("set_trigger", json!({"source": "CHAN1", "slope": "POS", "level": 1.5}));
    assert_eq!(agent.call("single", json!({}))["status"], "WAIT");
    agent.call("supply_set_output", output("CH1", true));
    let shot = agent.call("capture", json!({"channels": ["CHAN1", "CHAN2"], "arm": false}));
    assert_eq!(shot["triggered"], true, "{shot}");
    assert_eq!(shot["channels"]["CHAN1"]["edges"]["rising"], 1);
    assert_near(&shot["channels"]["CHAN1"]["levels"]["top_v"], 3.3, 0.1);
    assert_near(&shot["channels"]["CHAN2"]["frequency_hz"], 1000.0, 5.0);
    assert!(shot["frozen"].is_string(), "a sweep must not take it for a new shot");
}

#[test]
fn capture_waits_on_an_armed_scope_without_arming_it_again() {
    for model in DIALECTS {
        let (scope, labgate, mut agent) = bench(model, "");
        let armings = || scope.changes().iter().filter(|sent| *sent == ":SINGle").count();
        let waiting = |timeout_s: f64| json!({"channel": "CHAN2", "arm": false, "timeout_s": timeout_s});
        agent.refusal("capture", waiting(200.0), "call single first");
        agent.refusal("capture", json!({}), "give either channel");
        agent.refusal("capture", json!({"channels": ["CHAN2", "CHAN3"]}), "CHAN3 is switched off");

        scope.panel(":TRIG:EDGE:LEV 4");
        agent.call("single", json!({}));
        assert_says(&agent.call("capture", waiting(0.0))["reason"], "still armed");
        let asked = scope.received().len();
        let call = agent.begin_call("capture", waiting(200.0));
        eventually("it is waiting", || scope.was_asked_after(asked, "STATus?"));
        scope.panel(":TRIG:EDGE:LEV 1");
        let shot = agent.end_call(call).unwrap();
        assert_eq!((&shot["triggered"], armings()), (&json!(true), 1), "{shot}");
        assert_says(&json!(labgate.records()), shot["csv"]["sha256"].as_str().unwrap());

        scope.panel(":TRIG:EDGE:LEV 4");
        agent.call("single", json!({}));
        scope.panel(":STOP;:TRIG:EDGE:LEV 1");
        assert_eq!(
            agent.call("capture", waiting(200.0))["triggered"],
            false,
            "the last shot's trace is not this one's"
        );
    }
}
