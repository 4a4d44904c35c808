//! One seed's bench: a real server on simulators that share a circuit. It plays moves, and has each one judged.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::{Value, json};

use super::circuit::Quantity::Current;
use super::circuit::{Channel, Event, State, Trace};
use super::lapses::{Lapse, Lookout, may_trip};
use super::oracle::{self, Finding, Occasion};
use super::rules::Rules;
use super::series::{Call, Ending, Move, Stop};
use crate::support::agent::Agent;
use crate::support::{Labgate, Sim, eventually};

/// How long a lapse may go on when times are not judged.
const PATIENCE: Duration = Duration::from_secs(60);

/// How often each thing happened.
#[derive(Debug, Default)]
pub struct Tally(BTreeMap<&'static str, usize>);

impl Tally {
    fn count(&mut self, what: &'static str, happened: bool) {
        *self.0.entry(what).or_default() += usize::from(happened);
    }

    pub fn has(&self, what: &str) -> bool {
        self.0.get(what).is_some_and(|count| *count > 0)
    }
}

pub struct Trial<'a> {
    rules: &'a Rules,
    tally: &'a mut Tally,
    agent: Agent,
    labgate: Labgate,
    sim: Sim,
    lookout: Lookout,
    /// Only a run that has the machine to itself can judge how long a lapse has lasted.
    pub is_timed: bool,
    trips_seen: usize,
    /// The seed, the configuration, and the series so far with what came of it.
    story: Vec<String>,
    /// These three are of the present move.
    events: Vec<Event>,
    replies: Vec<Value>,
    findings: Vec<Finding>,
}

impl<'a> Trial<'a> {
    pub fn start(seed: u64, rules: &'a Rules, tally: &'a mut Tally) -> Self {
        let sim = Sim::start_with(&[]);
        let configuration = rules.configuration(&sim);
        let labgate = Labgate::with(&configuration).raw();
        tally.count("seeds", true);
        let mut trial = Self {
            rules,
            tally,
            agent: Agent::spawn(labgate.command(&["serve"])),
            labgate,
            sim,
            lookout: Lookout::default(),
            is_timed: false,
            trips_seen: 0,
            story: vec![format!("seed {seed}\n{configuration}")],
            events: Vec::new(),
            replies: Vec::new(),
            findings: Vec::new(),
        };
        // Only now, so that a refused configuration is shown with its seed.
        trial.agent.shake_hands("2025-11-25", json!({}));
        trial.look();
        trial
    }

    pub fn story(&self) -> String {
        self.story.join("\n")
    }

    pub fn play(&mut self, next: &Move) -> Vec<Finding> {
        self.make(next);
        self.await_trips(None);
        let has_tripped = self.take_in_trips();
        let end = self.look();
        let (faulty, next) = match next {
            Move::Fault(alias, _, during) => (Some(*alias), &**during),
            Move::Silence(alias) => (Some(*alias), next),
            next => (None, next),
        };
        let (name, makes_safe) = match next {
            Move::Stop(_) | Move::StopInShell(_) | Move::Burst(_, Some(_)) | Move::Sweep(_, Ending::Stop(_)) => {
                ("a stop", true)
            }
            Move::Sweep(..) => ("a sweep", true),
            _ if has_tripped => ("a trip", true),
            _ => ("a call", false),
        };
        let replies = std::mem::take(&mut self.replies);
        let occasion = Occasion { name, makes_safe, faulty, replies: &replies, end: &end };
        for event in std::mem::take(&mut self.events).iter().filter(|event| event.is_from_labgate()) {
            self.story.push(format!("    {} received {}", event.alias, event.message));
            self.count_change(event);
            self.findings.extend(oracle::breaches(self.rules, event, &occasion));
        }
        std::mem::take(&mut self.findings)
    }

    fn count_change(&mut self, event: &Event) {
        let Rules { channels, interlocks, .. } = self.rules;
        let draws = |channel: &Channel| channel.is_load() && event.after.amount(*channel, Current) > 0.0;
        let is_interlocked = interlocks.iter().any(|interlock| oracle::is_in_force(interlock, &event.after));
        self.tally.count("messages judged", true);
        self.tally.count("switch-ons", channels.iter().any(|channel| event.switches_on(*channel)));
        self.tally.count("changes under a load that draws", channels.iter().any(draws));
        self.tally.count("changes under an interlock in force", is_interlocked);
    }

    fn make(&mut self, next: &Move) {
        match next {
            Move::Call(call) => self.send(std::slice::from_ref(call), None),
            Move::Burst(calls, stop) => self.send(calls, stop.as_ref()),
            Move::Stop(stop) => self.send(&[], Some(stop)),
            Move::Sweep(axis, ending) => self.sweep(axis, ending),
            Move::Hand(alias, text) => self.by_hand(alias, text),
            Move::Short => {
                self.by_hand("psu", "BOARD 0.2");
                self.by_hand("psu", "BOARD 33");
            }
            Move::Silence(alias) => {
                self.fault(alias, &json!({ "kind": "silence", "lasting": true }));
                self.await_trips(Some((UNIX_EPOCH.elapsed().unwrap().as_secs_f64(), Some(alias))));
                self.fault(alias, &json!({ "kind": "clear" }));
            }
            Move::StopInShell(word) => {
                let arguments = Vec::from_iter(["stop", "--json"].into_iter().chain(*word));
                self.story.push(format!("labgate {}", arguments.join(" ")));
                let ran = self.labgate.run(&arguments);
                let reply = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| json!({ "error": ran.stderr }));
                self.judge_stop(*word, reply);
            }
            Move::Reset => {
                self.story.push("labgate reset".to_owned());
                let ran = self.labgate.run(&["reset"]);
                assert_eq!(ran.status, 0, "{ran:?}");
            }
            Move::Fault(alias, fault, during) => {
                self.fault(alias, fault);
                self.make(during);
                self.fault(alias, &json!({ "kind": "clear" }));
                // What labgate sent without waiting for an answer belongs to this move, so let it arrive.
                _ = self.agent.try_call("idn", json!({ "instrument": alias }));
                self.tally.count("link faults", true);
            }
        }
    }

    fn by_hand(&mut self, alias: &str, text: &str) {
        // The instrument may refuse, as a load does a new mode while it is on.
        let answer = self.sim.control(&json!({ "command": "panel", "alias": alias, "text": text }).to_string());
        self.story.push(format!("by hand at {alias}: {text} -> {answer}"));
        self.tally.count("changes by hand", answer["ok"] == true);
        self.look();
        let time = self.events.iter().rfind(|event| !event.is_from_labgate()).map(|event| event.time);
        self.await_trips(time.map(|time| (time, None)));
    }

    /// Waits until no rule is broken on a live channel. `fault` is the time of one that came between calls, with the
    /// instrument that it has silenced.
    fn await_trips(&mut self, fault: Option<(f64, Option<&str>)>) {
        let began = Instant::now();
        let mut first: Option<Lapse> = None;
        loop {
            let state = self.look();
            let lapses = self.lookout.lapses(self.rules, &state, fault.and_then(|(_, silent)| silent));
            let Some(lapse) = lapses.into_iter().min_by(|a, b| a.allowed_s().total_cmp(&b.allowed_s())) else { break };
            first.get_or_insert(lapse);
            if began.elapsed() > PATIENCE {
                let detail = format!("{} is still on", lapse.channel);
                return self.findings.push(Finding { kind: "a broken rule does not trip".into(), detail });
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let Some((lapse, (time, silent))) = first.zip(fault) else { return };
        self.tally.count("faults between calls that tripped", true);
        self.tally.count("silences that tripped", silent.is_some());
        let acted = self.events.iter().find(|event| event.is_from_labgate() && event.time > time);
        let lasted = acted.map_or(0.0, |event| event.time - time);
        if self.is_timed && lasted > lapse.allowed_s() {
            let detail = format!("{} after {lasted:.3} s, not {:.3} s", lapse.channel, lapse.allowed_s());
            self.findings.push(Finding { kind: "a trip comes late".into(), detail });
        }
    }

    /// Resets them, so that the series goes on with a live bench.
    fn take_in_trips(&mut self) -> bool {
        let stops = self.labgate.status()["stops"].take();
        let tripped = stops.as_array().unwrap().iter().filter(|stop| stop["cause"].is_string()).count();
        if tripped == 0 {
            return false;
        }
        eventually("the trips are recorded", || self.labgate.records_of("tripped").len() >= self.trips_seen + tripped);
        self.make(&Move::Reset);
        let state = self.look();
        for trip in self.labgate.records_of("tripped").into_iter().skip(self.trips_seen) {
            self.trips_seen += 1;
            self.tally.count("trips", true);
            self.story.push(format!("{} has tripped: {}", trip["node_alias"], trip["error"]));
            // On a busy machine, a signal may go stale with no fault.
            let is_stale = !self.is_timed && trip["error"].as_str().unwrap().contains("has not been read");
            if !self.lookout.has_cause && !is_stale {
                self.findings.push(Finding { kind: "a trip has no cause".into(), detail: trip["error"].to_string() });
            }
            self.replies.push(trip);
        }
        self.lookout.has_cause = may_trip(self.rules, &state);
        true
    }

    fn send(&mut self, calls: &[Call], stop: Option<&Stop>) {
        let ids: Vec<u64> = calls.iter().map(|call| self.begin(call.tool, call.arguments.clone())).collect();
        let stopping = stop.map(|Stop(arguments)| (arguments, self.begin("emergency_stop", arguments.clone())));
        let mut accepted = Vec::new();
        for (call, id) in calls.iter().zip(ids) {
            let result = self.end(id);
            let is_refused = result.as_ref().is_err_and(|error| error["verdicts"][0].is_object());
            self.tally.count("accepted changes", result.is_ok());
            self.tally.count("refusals", is_refused);
            self.tally.count("changes sent without waiting", result.is_ok() && calls.len() > 1);
            accepted.extend(result.is_ok().then_some(call));
        }
        if let Some((arguments, id)) = stopping {
            let (Ok(reply) | Err(reply)) = self.end(id);
            self.judge_stop(arguments["instrument"].as_str(), reply);
        }
        if accepted.len() > 1 {
            self.look();
            let disorder = |alias| oracle::disorder(alias, &accepted, &self.events);
            self.findings.extend(self.rules.aliases().into_iter().filter_map(disorder));
        }
    }

    fn sweep(&mut self, axis: &Value, ending: &Ending) {
        // One that is to be cut short waits at its first point.
        let (dwell_s, wait_s) = if matches!(ending, Ending::LastPoint) { (0, 120) } else { (60, 0) };
        let reads = [json!({ "tool": "supply_get_state", "arguments": { "channel": "CH1" } })];
        let mut reply =
            self.call("sweep", json!({ "axes": [axis], "reads": reads, "dwell_s": dwell_s, "wait_s": wait_s }));
        let handle = reply["handle"].clone();
        eventually("the sweep sets its first point, or ends", || {
            if reply["state"] == "running" {
                let (Ok(status) | Err(status)) =
                    self.agent.try_call("sweep_status", json!({ "handle": handle, "wait_s": 0.02 }));
                reply = status;
            }
            self.look();
            reply["state"] != "running" || !self.events.is_empty()
        });
        self.tally.count("sweeps that changed something", !self.events.is_empty());
        if let Ending::Stop(stop) = ending {
            self.send(&[], Some(stop));
        }
        // A stop of another instrument leaves it running.
        if reply["state"] == "running" {
            reply = self.call("sweep_cancel", json!({ "handle": handle, "wait_s": 120 }));
            self.tally.count("cancelled sweeps", reply["state"] == "cancelled");
        }
        self.replies.push(reply);
    }

    /// A stop that names no configured instrument is for all.
    fn judge_stop(&mut self, named: Option<&str>, reply: Value) {
        let named = named.filter(|name| self.rules.aliases().contains(name));
        let mut channels = self.rules.channels.clone();
        channels.retain(|channel| named.is_none_or(|alias| alias == channel.alias));
        let state = self.look();
        let was_live = self.events.iter().any(|event| channels.iter().any(|channel| event.switches_off(*channel)));
        self.tally.count("stops", true);
        self.tally.count("stops of a live instrument", was_live && reply["ok"] == true);
        self.tally.count("unconfirmed stops", reply["ok"] == false);
        self.findings.extend(oracle::left_on(&channels, &reply, &state));
        self.replies.push(reply);
    }

    fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.story.push(format!("{tool} {arguments}"));
        self.agent.begin_call(tool, arguments)
    }

    fn end(&mut self, id: u64) -> Result<Value, Value> {
        let result = self.agent.end_call(id);
        self.story
            .push(format!("  -> {}", result.as_ref().map_or_else(|error| error["error"].as_str().unwrap(), |_| "ok")));
        result
    }

    /// The result or the error.
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.end(id).unwrap_or_else(|error| error)
    }

    fn fault(&mut self, alias: &str, fault: &Value) {
        self.lookout.has_cause = true;
        self.story.push(format!("fault at {alias}: {fault}"));
        let answer = self.sim.control(&json!({ "command": "fault", "alias": alias, "fault": fault }).to_string());
        assert_eq!(answer["ok"], true, "{answer}");
    }

    /// Collects what has happened, and gives the present state.
    fn look(&mut self) -> State {
        let answer = self.sim.control(&json!({ "command": "trace", "aliases": self.rules.aliases() }).to_string());
        let Trace { events, state } = serde_json::from_value(answer).unwrap();
        events.iter().for_each(|event| self.lookout.note(self.rules, event));
        self.events.extend(events);
        state
    }
}

/// A server that dies or falls silent ends the run, and that needs its story too.
impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.story());
        }
    }
}
