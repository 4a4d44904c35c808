//! Whatever is done to a whole bench, under random bounds and interlocks, labgate itself breaks none of them, and
//! lets none stay broken on a live channel.
//!
//! A seed gives a configuration and a series of moves. The simulators trace the circuit around every message, and
//! [`oracle`] says what must hold of it, and what is not labgate's doing.

mod circuit;
mod lapses;
mod oracle;
mod rules;
mod series;
mod trial;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use self::rules::Rules;
use self::trial::{Tally, Trial};
use crate::property::spelling::Dice;

/// Between them, these have each load alone and both together.
const USUAL_SEEDS: Range<u64> = 0..3;
/// A run without any of these has shown nothing.
const MUST_HAPPEN: [&str; 12] = [
    "accepted changes",
    "switch-ons",
    "refusals",
    "changes under a load that draws",
    "changes under an interlock in force",
    "changes sent without waiting",
    "changes by hand",
    "sweeps that changed something",
    "link faults",
    "faults between calls that tripped",
    "stops",
    "stops of a live instrument",
];

/// One kind of failure.
struct Failure {
    seeds: Vec<u64>,
    first: String,
}

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn run(seed: u64, tally: &mut Tally, failures: &mut BTreeMap<String, Failure>) {
    let mut dice = Dice(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let rules = Rules::random(&mut dice, seed);
    let mut trial = Trial::start(seed, &rules, tally);
    trial.is_timed = variable("LABGATE_PROPERTY_SECONDS").is_some();
    for next in series::random(&mut dice, &rules) {
        for finding in trial.play(&next) {
            let first = || Failure { seeds: Vec::new(), first: format!("{}\n{}", finding.detail, trial.story()) };
            let seeds = &mut failures.entry(finding.kind).or_insert_with(first).seeds;
            if seeds.last() != Some(&seed) {
                seeds.push(seed);
            }
        }
    }
}

#[test]
fn labgate_breaks_no_rule_keeps_the_order_and_stops_everything() {
    let first = variable("LABGATE_PROPERTY_SEED");
    let duration = variable("LABGATE_PROPERTY_SECONDS").map(Duration::from_secs);
    let seeds = match (first, duration) {
        (None, None) => USUAL_SEEDS,
        (Some(only), None) => only..only + 1,
        (first, Some(_)) => first.unwrap_or(USUAL_SEEDS.end)..u64::MAX,
    };
    let is_replay = first.is_some() && duration.is_none();
    let start = Instant::now();
    let mut tally = Tally::default();
    let mut failures = BTreeMap::new();
    for seed in seeds.take_while(|_| duration.is_none_or(|duration| start.elapsed() < duration)) {
        run(seed, &mut tally, &mut failures);
    }
    let mut summary = String::new();
    for (kind, Failure { seeds, first }) in &failures {
        println!("=== {kind}\n{first}\n");
        summary += &format!("{kind}: seeds {seeds:?}\n");
    }
    println!("{tally:#?}");
    assert!(failures.is_empty(), "the first of each kind is above; LABGATE_PROPERTY_SEED repeats one seed\n{summary}");
    for what in MUST_HAPPEN {
        assert!(is_replay || tally.has(what), "there were no {what}");
    }
}
