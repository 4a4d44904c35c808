//! The tools that change settings and read them back.

use labgate_sdk::driver::{Failure, Result};
use labgate_sdk::scpi::is_form_of;
use serde_json::Value;

use crate::model::Scope;
use crate::state;
use crate::tools::{SetAcquisition, SetChannel, SetTimebase, SetTrigger};

const ROUNDED: &str = "the scope takes the nearest value that it can";

/// One setting that a call asks for.
pub struct Wish {
    /// Its key in the state.
    key: &'static str,
    value: Value,
    command: String,
}

pub trait Settings {
    /// In the order of sending; none for an argument that was left out.
    fn wishes(&self, scope: &Scope) -> Result<Vec<Option<Wish>>>;

    fn state(&self, scope: &Scope) -> Result<Value>;

    /// Why the scope may hold something else.
    fn hint(&self, _key: &str, _state: &Value) -> &'static str {
        ROUNDED
    }
}

pub fn plan(scope: &Scope, settings: &dyn Settings) -> Result<Vec<String>> {
    let commands: Vec<String> = settings.wishes(scope)?.into_iter().flatten().map(|wish| wish.command).collect();
    if commands.is_empty() {
        return Err(Failure::new("give at least one setting; get_scope_state and get_acquisition_info read them"));
    }
    Ok(commands)
}

/// The state, with a warning for each setting that differs from the wish.
pub fn confirm(scope: &Scope, settings: &dyn Settings) -> Result<Value> {
    let mut state = settings.state(scope)?;
    let differs = |wish: &Wish| match (wish.value.as_f64(), state[wish.key].as_f64()) {
        (Some(wanted), Some(held)) => (wanted - held).abs() > wanted.abs() * 1e-3 + 1e-13,
        _ => wish.value != state[wish.key],
    };
    let warning = |Wish { key, value, .. }| {
        format!("{key} was set to {value} but reads back as {}: {}", state[key], settings.hint(key, &state))
    };
    let warnings: Vec<String> = settings.wishes(scope)?.into_iter().flatten().filter(differs).map(warning).collect();
    state["warnings"] = warnings.into();
    Ok(state)
}

fn wish<T: Into<Value> + ToString>(key: &'static str, header: &str, value: Option<T>) -> Option<Wish> {
    value.map(|value| Wish { key, command: format!("{header} {}", value.to_string()), value: value.into() })
}

impl Settings for SetChannel {
    fn wishes(&self, scope: &Scope) -> Result<Vec<Option<Wish>>> {
        let input = scope.input(self.channel)?;
        let header = |node: &str| format!(":CHANnel{input}:{node}");
        let display = |on: bool| {
            let command = format!("{} {}", header("DISPlay"), u8::from(on));
            (self.display == Some(on)).then(|| Wish { key: "display", value: on.into(), command })
        };
        // A hidden channel may ignore its scale and offset, and a new probe ratio rescales both.
        Ok(vec![
            display(true),
            wish("probe", &header("PROBe"), self.probe),
            wish("coupling", &header("COUPling"), self.coupling.as_deref()),
            wish("bandwidth_limit", &header("BWLimit"), self.bandwidth_limit.as_deref()),
            wish("scale_v_div", &header("SCALe"), self.scale_v_div),
            wish("offset_v", &header("OFFSet"), self.offset_v),
            display(false),
        ])
    }

    fn state(&self, scope: &Scope) -> Result<Value> {
        state::channel(scope, scope.input(self.channel)?)
    }

    fn hint(&self, _: &str, state: &Value) -> &'static str {
        match state["display"] == true {
            true => ROUNDED,
            false => "a channel that is off may ignore settings, so give display true",
        }
    }
}

impl Settings for SetTimebase {
    fn wishes(&self, _: &Scope) -> Result<Vec<Option<Wish>>> {
        Ok(vec![
            wish("scale_s_div", ":TIMebase:SCALe", self.scale_s_div),
            wish("offset_s", ":TIMebase:OFFSet", self.offset_s),
        ])
    }

    fn state(&self, scope: &Scope) -> Result<Value> {
        state::timebase(scope)
    }
}

impl Settings for SetTrigger {
    fn wishes(&self, scope: &Scope) -> Result<Vec<Option<Wish>>> {
        let source = self.source.as_deref().map(|source| trigger_source(scope, source)).transpose()?;
        Ok(vec![
            wish("mode", ":TRIGger:MODE", Some("EDGE")),
            wish("source", ":TRIGger:EDGE:SOURce", source),
            wish("slope", ":TRIGger:EDGE:SLOPe", self.slope.as_deref()),
            wish("level", ":TRIGger:EDGE:LEVel", self.level),
            wish("sweep", ":TRIGger:SWEep", self.sweep.as_deref()),
        ])
    }

    fn state(&self, scope: &Scope) -> Result<Value> {
        state::trigger(scope)
    }

    fn hint(&self, key: &str, _: &Value) -> &'static str {
        match key {
            "level" => "the level must lie within about five divisions of the centre of its source's screen",
            _ => "this model may not offer it",
        }
    }
}

/// The source as the scope spells it in a reply.
fn trigger_source(scope: &Scope, source: &str) -> Result<String> {
    let name = source.trim_end_matches(|c: char| c.is_ascii_digit());
    match (name.to_ascii_uppercase().as_str(), source[name.len()..].parse::<u32>().ok()) {
        ("CH" | "CHAN" | "CHANNEL", Some(number)) => Ok(format!("CHAN{}", scope.input_numbered(number)?)),
        ("D", Some(number @ 0..16)) => Ok(format!("D{number}")),
        ("EXT", None) => Ok("EXT".into()),
        (line, None) if !scope.is_dho() && (line == "AC" || is_form_of(line, "ACLine")) => Ok("AC".into()),
        _ => Err(Failure::new(format!(
            "{source:?} is no trigger source; give CHAN1 to CHAN{}, EXT{} or D0 to D15",
            scope.spec.inputs,
            scope.either(", AC", "")
        ))),
    }
}

impl Settings for SetAcquisition {
    fn wishes(&self, scope: &Scope) -> Result<Vec<Option<Wish>>> {
        let keyword = match self.mode.as_deref() {
            Some("HIGH_RESOLUTION") if scope.is_dho() => {
                return Err(Failure::new("a DHO800 or DHO900 has no HIGH_RESOLUTION mode; use AVERAGE"));
            }
            Some("HIGH_RESOLUTION") => Some("HRESolution"),
            Some("AVERAGE") => Some("AVERages"),
            mode => mode,
        };
        let mode = wish("mode", ":ACQuire:TYPE", keyword).map(|wish| Wish { value: self.mode.clone().into(), ..wish });
        let depth = match self.memory_depth {
            Some(0) => wish("memory_depth", ":ACQuire:MDEPth", Some("AUTO")),
            points => wish("memory_depth", ":ACQuire:MDEPth", points),
        };
        Ok(vec![mode, wish("averages", ":ACQuire:AVERages", self.averages), depth])
    }

    fn state(&self, scope: &Scope) -> Result<Value> {
        state::acquisition(scope)
    }

    fn hint(&self, key: &str, state: &Value) -> &'static str {
        match key {
            "memory_depth" if state["status"] == "STOP" => "a stopped scope may keep its depth, so call run first",
            "memory_depth" => "the depths on offer depend on the model and on how many channels are on",
            _ => ROUNDED,
        }
    }
}
