//! Running, stopping and waiting for a trigger.
//!
//! The status lags each command, and STOP is also what a scope says when someone has stopped it.

use labgate_sdk::driver::{Failure, Result};
use serde_json::{Value, json};

use crate::model::{Scope, input_number};
use crate::tools::{Capture, Data};
use crate::{state, transfer, waveform};

/// How long the status may still be the one from before a command.
const LAG_S: f64 = 1.0;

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
        result["note"] = "STOP does not prove that a trigger came; capture checks that".into();
    }
    Ok(result)
}

pub fn capture(scope: &Scope, arguments: &Capture) -> Result<Value> {
    let (input, timeout_s) = (scope.input(arguments.channel)?, arguments.timeout_s.unwrap_or(10.0));
    let start = scope.link.time();
    wait(scope, LAG_S, |status| status != "STOP")?;
    let status = wait(scope, timeout_s, |status| {
        scope.link.progress(scope.link.time() - start, None, "waiting for a trigger");
        status == "STOP"
    })?;
    let trigger = state::trigger(scope)?;
    let missed = |reason: String| Ok(json!({"triggered": false, "reason": reason, "trigger": trigger}));
    if status != "STOP" {
        return missed(format!("no capture ended within {timeout_s} s. The scope is still armed; check the trigger"));
    }
    let evidence = evidence(scope, &trigger)?;
    if let Evidence::Against(why) = evidence {
        return missed(format!("the scope stopped, but {why}; it may have been stopped by hand or by another call"));
    }
    let mut result = waveform::report(scope, input, arguments.data.unwrap_or_default(), false)?;
    result["trigger"] = trigger;
    result["triggered"] = true.into();
    result["acquired"] = true.into();
    if let (Evidence::Lacking, Some(warnings)) = (evidence, result["warnings"].as_array_mut()) {
        warnings.push(UNCONFIRMED.into());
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
