//! What still guards an instrument when the computer dies.

use serde_json::json;

use crate::support::calls::{NOTHING, bath_bench, board_bench, bound};
use crate::support::{Labgate, Sim, eventually};

fn warm_bath() -> (Sim, Labgate) {
    let (bath, labgate) = bath_bench(&bound("bath CH1 measured-temperature", "max = 60"));
    labgate.call("bath_set", json!({"pump": true, "heater": true}));
    eventually("its watchdog is armed", || bath.state()["watchdog"] == 5.0);
    (bath, labgate)
}

fn doctor(labgate: &Labgate) -> String {
    let ran = labgate.run(&["doctor"]);
    assert_eq!(ran.status, 0, "{ran:?}");
    ran.stdout
}

#[test]
fn a_watchdog_is_fed_while_its_instrument_is_watched_and_disarmed_afterwards() {
    let (bath, labgate) = warm_bath();
    eventually("it has outlived its time", || bath.changes().iter().filter(|it| it.contains("FEED")).count() > 6);
    assert_eq!(bath.state()["output"], true);
    labgate.call("bath_set", json!({"heater": false}));
    eventually("it is disarmed", || bath.state()["watchdog"] == 0.0 && labgate.status()["running"] == false);
    assert_eq!(bath.state()["watchdog_has_acted"], false);
    let armed: Vec<_> = labgate.records_of("watchdog").into_iter().map(|it| it["params"]["armed"].clone()).collect();
    assert_eq!(armed, [true, false]);
}

#[test]
fn a_watchdog_switches_off_when_the_service_is_dead() {
    let (bath, labgate) = warm_bath();
    labgate.signal_service("KILL");
    eventually("it is off", || bath.state()["output"] == false);
    assert_eq!(bath.state()["watchdog_has_acted"], true);
}

#[test]
fn doctor_says_what_backs_each_bound_and_how_fast_it_can_be_read() {
    let (psu, labgate) = board_bench("for = 0", "");
    let said = doctor(&labgate);
    assert!(said.contains("nothing backs it if the computer dies, as OCP is not armed"), "{said}");
    assert!(said.contains("2 can be read in") && said.contains("lag by up to"), "{said}");
    psu.panel("OUTP:OCP:VAL CH3,1;:OUTP:OCP CH3,ON");
    assert!(doctor(&labgate).contains("OCP at 1 A is beyond the bound"));
    psu.panel("OUTP:OCP:VAL CH3,0.4");
    assert!(doctor(&labgate).contains("backed by OCP at 0.4 A"));
    assert_eq!(psu.changes(), NOTHING);

    let (bath, labgate) = bath_bench(&bound("bath CH1 measured-temperature", "max = 60"));
    assert!(doctor(&labgate).contains("backed by a watchdog of 5 s"));
    assert_eq!(bath.changes(), NOTHING);
}
