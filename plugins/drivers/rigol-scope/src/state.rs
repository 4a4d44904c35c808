//! Reading the settings. Each key has the name of the argument that sets it.

use labgate_sdk::driver::Result;
use labgate_sdk::scpi::{parse_number, query_as};
use serde_json::{Map, Value, json};

use crate::model::Scope;

pub fn whole(scope: &Scope) -> Result<Value> {
    let named = |n| Ok((format!("CHAN{n}"), channel(scope, n)?));
    let channels: Map<_, _> = (1..=scope.spec.inputs).map(named).collect::<Result<_>>()?;
    Ok(json!({"timebase": timebase(scope)?, "channels": channels, "trigger": trigger(scope)?}))
}

pub fn channel(scope: &Scope, input: u32) -> Result<Value> {
    let query = |node: &str| format!(":CHANnel{input}:{node}?");
    Ok(json!({
        "channel": format!("CHAN{input}"),
        "display": scope.is_shown(input)?,
        "scale_v_div": scope.number(&query("SCALe"))?,
        "offset_v": scope.number(&query("OFFSet"))?,
        "coupling": scope.word(&query("COUPling"), &["AC", "DC", "GND"])?,
        "probe": scope.number(&query("PROBe"))?,
        "bandwidth_limit": scope.word(&query("BWLimit"), &["20M", "OFF"])?,
    }))
}

pub fn timebase(scope: &Scope) -> Result<Value> {
    Ok(json!({
        "scale_s_div": scope.number(":TIMebase:SCALe?")?,
        "offset_s": scope.number(":TIMebase:OFFSet?")?,
        "mode": scope.word(":TIMebase:MODE?", &["MAIN", "XY", "ROLL"])?,
    }))
}

pub fn trigger(scope: &Scope) -> Result<Value> {
    let sweep = scope.sweep()?;
    let mut state = json!({"mode": scope.keyword(":TRIGger:MODE?")?, "status": scope.status()?, "sweep": sweep});
    if state["mode"] == "EDGE" {
        state["source"] = scope.keyword(":TRIGger:EDGE:SOURce?")?.into();
        state["slope"] = scope.word(":TRIGger:EDGE:SLOPe?", &["POS", "NEG", "RFAL"])?.into();
        state["level"] = scope.number(":TRIGger:EDGE:LEVel?")?.into();
    }
    Ok(state)
}

pub fn acquisition(scope: &Scope) -> Result<Value> {
    let mode = match scope.word(":ACQuire:TYPE?", &["NORM", "PEAK", "AVER", "HRES", "ULTR"])? {
        "NORM" => "NORMAL",
        "AVER" => "AVERAGE",
        "HRES" => "HIGH_RESOLUTION",
        "ULTR" => "ULTRA",
        peak => peak,
    };
    Ok(json!({
        "status": scope.status()?,
        "mode": mode,
        "averages": scope.number(":ACQuire:AVERages?")? as u32,
        "sample_rate_hz": scope.number(":ACQuire:SRATe?")?,
        "memory_depth": memory_depth(scope)?.map_or("AUTO".into(), Value::from),
        "channels": scope.shown_inputs()?.iter().map(|n| format!("CHAN{n}")).collect::<Vec<_>>(),
        "timebase": timebase(scope)?,
    }))
}

/// None if the scope chooses it.
pub fn memory_depth(scope: &Scope) -> Result<Option<u32>> {
    query_as(scope.link, ":ACQuire:MDEPth?", "a number or AUTO", |reply| match reply {
        "AUTO" => Some(None),
        _ => parse_number(reply).map(|points| Some(points as u32)),
    })
}
