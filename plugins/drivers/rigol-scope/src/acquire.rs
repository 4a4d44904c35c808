//! Running, stopping and waiting for a trigger.
//!
//! The status lags each command, and STOP is also what a scope says when someone has stopped it.

use labgate_sdk::driver::{Failure, Result};
use labgate_sdk::scpi::query_boolean;
use serde_json::{Map, Value, json};

use crate::model::{Scope, input_number};
use crate::tools::{Capture, Data};
use crate::{state, transfer, trust, waveform};

/// How long the status may still be the one from before a command.
const LAG_S: f64 = 1.0;
/// Several times as long as autoscale takes.
const BUSY_S: f64 = 15.0;

/// Polls until the status is `wanted` or the time is up, and gives the last one.
fn wait(scope: &Scope, seconds: f64, mut wanted: impl FnMut(&str) -> bool) -> Result<&'static str> {
    let start = scope.link.time();
    loop {
        // The time is taken first, so that a slow reply cannot make an old status the last word.
        let (waited, status) = (scope.link.time() - start, scope.status()?);
        if wanted(status) || waited >= seconds {
            return Ok(status);
        }
        scope.link.sleep((waited / 10.0).clamp(0.02, 0.25))?;
    }
}

/// A DS1000Z answers when it has finished. A DHO answers at once, with 0 until then.
pub fn complete(scope: &Scope) -> Result<()> {
    let start = scope.link.time();
    while !query_boolean(scope.link, "*OPC?")? {
        if scope.link.time() - start > BUSY_S {
            return Err(Failure::new(format!("the scope is still busy after {BUSY_S} s; call get_scope_state later")));
        }
        scope.link.sleep(0.05)?;
    }
    Ok(())
}

/// With the screen cleared, an earlier trace cannot pass for the new one.
pub fn arming() -> Vec<String> {
    vec![":CLEar".into(), ":SINGle".into()]
}

pub fn confirm_running(scope: &Scope, running: bool) -> Result<Value> {
    let is_so = |status: &str| (status != "STOP") == running;
    match wait(scope, 3.0 * LAG_S, is_so)? {
        status if is_so(status) => Ok(json!({"status": status})),
        status => Err(Failure::new(format!("the scope's status is still {status}"))),
    }
}

pub fn confirm_armed(scope: &Scope) -> Result<Value> {
    let status = wait(scope, LAG_S, |status| status == "WAIT")?;
    let mut result = json!({"status": status});
    if status == "STOP" {
        result["note"] = "STOP does not prove that a trigger came; capture with arm false checks that".into();
    }
    Ok(result)
}

/// The inputs that a capture is to give, each of which must be on.
pub fn inputs(scope: &Scope, arguments: &Capture) -> Result<Vec<u32>> {
    let channels = match (&arguments.channel, &arguments.channels) {
        (Some(channel), None) => std::slice::from_ref(channel),
        (None, Some(channels)) => channels,
        _ => return Err(Failure::new("give either channel, or channels for several")),
    };
    let shown = |&channel| scope.input(channel).and_then(|input| scope.require_shown(input).map(|()| input));
    channels.iter().map(shown).collect()
}

/// After this call has armed the scope.
pub fn capture(scope: &Scope, arguments: &Capture) -> Result<Value> {
    wait(scope, LAG_S, |status| status != "STOP")?;
    let mut result = shot(scope, arguments)?;
    if result["triggered"] != false {
        result["acquired"] = true.into();
    }
    Ok(result)
}

/// For a shot that was armed earlier, and may be over by now.
pub fn collect(scope: &Scope, arguments: &Capture) -> Result<Value> {
    if !scope.is_single()? {
        return Err(Failure::new("the scope was not armed for a single shot; call single first, or leave out arm"));
    }
    trust::dated(scope, shot(scope, arguments)?)
}

fn shot(scope: &Scope, arguments: &Capture) -> Result<Value> {
    let inputs = inputs(scope, arguments)?;
    let timeout_s = arguments.timeout_s.unwrap_or(10.0);
    let start = scope.link.time();
    let status = wait(scope, timeout_s, |status| {
        scope.link.progress(scope.link.time() - start, None, "waiting for a trigger");
        status == "STOP"
    })?;
    let trigger = state::trigger(scope)?;
    let missed = |reason: String| Ok(json!({"triggered": false, "reason": reason, "trigger": trigger}));
    if status != "STOP" {
        return missed(format!(
            "no capture ended within {timeout_s} s. The scope is still armed; check the trigger, or call again with \
             arm false to go on waiting"
        ));
    }
    let evidence = evidence(scope, &trigger)?;
    if let Evidence::Against(why) = evidence {
        return missed(format!("the scope stopped, but {why}; it may have been stopped by hand or by another call"));
    }
    let report = |input| waveform::report(scope, input, arguments.data.unwrap_or_default(), false);
    let mut result = if arguments.channels.is_some() {
        let named = |&input: &u32| Ok((format!("CHAN{input}"), report(input)?));
        json!({"channels": inputs.iter().map(named).collect::<Result<Map<_, _>>>()?})
    } else {
        report(inputs[0])?
    };
    result["trigger"] = trigger;
    result["triggered"] = true.into();
    if let Evidence::Lacking = evidence {
        trust::warn(&mut result, UNCONFIRMED.into());
        result["triggered"] = Value::Null;
    }
    Ok(result)
}

const UNCONFIRMED: &str = "The scope stopped with a trace, but the trigger is unconfirmed: that takes an edge trigger \
                           on a channel that is on, with the trigger point on the screen.";

enum Evidence {
    For,
    Against(&'static str),
    Lacking,
}

/// After a true edge trigger, the source's trace passes through the level.
fn evidence(scope: &Scope, trigger: &Value) -> Result<Evidence> {
    let (Some(source), Some(level)) = (trigger["source"].as_str().and_then(input_number), trigger["level"].as_f64())
    else {
        return Ok(Evidence::Lacking);
    };
    if !scope.is_shown(source)? {
        return Ok(Evidence::Lacking);
    }
    let Some(record) = transfer::Transfer::begin(scope, source, Data::Screen, scope.is_dho())?.read()? else {
        return Ok(Evidence::Against("it holds no trace"));
    };
    let (low, high) = record.codes.iter().fold((u16::MAX, 0), |(low, high), &code| (low.min(code), high.max(code)));
    let slack = 2.0 * f64::from(record.full_scale) / 255.0;
    let reach = record.volts(f64::from(low) - slack)..=record.volts(f64::from(high) + slack);
    let shows_trigger = (record.start_s..=record.time(record.codes.len())).contains(&0.0);
    Ok(match (shows_trigger, reach.contains(&level)) {
        (false, _) => Evidence::Lacking,
        (true, true) => Evidence::For,
        (true, false) => Evidence::Against("the source's trace does not reach the trigger level"),
    })
}
