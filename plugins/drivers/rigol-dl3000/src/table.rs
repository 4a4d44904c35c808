//! The DL3000's models and commands.

use labgate_sdk::driver::Link;
use labgate_sdk::load::{self, Level};
use labgate_sdk::manifest::CommandKind::{Change, Query, Setting};
use labgate_sdk::manifest::{Model, Quantity, Row};

/// Model, rated amperes, rated watts. All are rated for 150 V.
const RATINGS: [(&str, f64, f64); 4] =
    [("DL3021", 40.0, 200.0), ("DL3021A", 40.0, 200.0), ("DL3031", 60.0, 350.0), ("DL3031A", 60.0, 350.0)];

/// The last four play stored levels.
const MODES: &[&str] = &["CC", "CR", "CV", "CP", "LIST", "BATT", "OCP", "OPP"];

pub fn models() -> Vec<Model> {
    let model = |(name, amperes, watts): (&str, f64, f64)| {
        let settings = [
            Quantity::setting("current", "A").rated(0.0, amperes).in_steps_of(0.005),
            Quantity::setting("resistance", "ohm").rated(0.08, 15000.0),
            Quantity::setting("voltage", "V").rated(0.0, 150.0),
            Quantity::setting("power", "W").rated(0.0, watts).in_steps_of(0.1),
            Quantity::choice("current-range", &["LOW", "HIGH"]),
            Quantity::choice("resistance-range", &["LOW", "HIGH"]),
            Quantity::choice("voltage-range", &["LOW", "HIGH"]),
            Quantity::setting("playback", ""),
            Quantity::setting("transient", ""),
            Quantity::setting("current-slew", "A/us"),
        ];
        // A reading averages 200 ms, and the current comes about 700 ms after a switch-on.
        Model { serial_crlf: true, settling_ms: 250, switch_on_ms: 750, ..load::model("RIGOL", name, MODES, settings) }
    };
    RATINGS.map(model).into()
}

/// Triggers and the settings of transients, lists, the battery test and the OCP and OPP test ramps are left out, which
/// makes them opaque.
#[rustfmt::skip]
pub const COMMANDS: &[Row] = &[
    ("output",           Setting, "[SOURce:]INPut[:STATe]",                 "<boolean>"),
    ("mode",             Setting, "[SOURce:]FUNCtion",                      "CURRent|RESistance|VOLTage|POWer"),
    ("program",          Setting, "[SOURce:]FUNCtion:MODE",                 "FIXed|LIST|WAVe|BATTery|OCP|OPP"),
    ("current",          Setting, "[SOURce:]CURRent[:LEVel][:IMMediate]",    "<A>|MINimum|MAXimum|DEFault"),
    ("resistance",       Setting, "[SOURce:]RESistance[:LEVel][:IMMediate]", "<OHM>|MINimum|MAXimum|DEFault"),
    ("voltage",          Setting, "[SOURce:]VOLTage[:LEVel][:IMMediate]",    "<V>|MINimum|MAXimum|DEFault"),
    ("power",            Setting, "[SOURce:]POWer[:LEVel][:IMMediate]",      "<W>|MINimum|MAXimum|DEFault"),
    ("current-slew",     Setting, "[SOURce:]CURRent:SLEW[:BOTH]",           "<number>|MINimum|MAXimum|DEFault"),
    ("current-range",    Setting, "[SOURce:]CURRent:RANGe",                 "<A>|MINimum|MAXimum"),
    ("resistance-range", Setting, "[SOURce:]RESistance:RANGe",              "<OHM>|MINimum|MAXimum"),
    ("voltage-range",    Setting, "[SOURce:]VOLTage:RANGe",                 "<V>|MINimum|MAXimum"),
    ("transient",        Setting, "[SOURce:]TRANsient[:STATe]",             "<boolean>"),
    ("key",              Change,  "SYSTem:KEY",                             "<integer>"),
    ("",                 Query,   "MEASure:VOLTage[:DC]?",                  ""),
    ("",                 Query,   "MEASure[:DC]?",                          ""),
    ("",                 Query,   "MEASure:CURRent[:DC]?",                  ""),
    ("",                 Query,   "MEASure:RESistance[:DC]?",               ""),
    ("",                 Query,   "MEASure:POWer[:DC]?",                    ""),
    ("",                 Query,   "FETCh:VOLTage[:DC]?",                    ""),
    ("",                 Query,   "FETCh:CURRent[:DC]?",                    ""),
    ("",                 Query,   "FETCh:RESistance[:DC]?",                 ""),
    ("",                 Query,   "FETCh:POWer[:DC]?",                      ""),
    ("",                 Query,   "MEASure:CAPability?",                    ""),
    ("",                 Query,   "MEASure:WATThours?",                     ""),
    ("",                 Query,   "MEASure:DISChargingTime?",               ""),
    ("",                 Query,   "FETCh:CAPability?",                      ""),
    ("",                 Query,   "FETCh:WATThours?",                       ""),
    ("",                 Query,   "FETCh:DISChargingTime?",                 ""),
    ("",                 Query,   "TRIGger:SOURce?",                        ""),
    ("",                 Query,   "[SOURce:]SENSe?",                        ""),
    ("",                 Query,   "STATus:QUEStionable[:EVENt]?",           ""),
    ("",                 Query,   "STATus:QUEStionable:CONDition?",         ""),
    ("",                 Setting, "STATus:QUEStionable:ENABle",             "<integer>"),
];

/// The node of a level with a mode is also the word that selects that mode.
#[rustfmt::skip]
pub const LEVELS: &[Level] = &[
    Level { quantity: "current",      node: "CURRent",      unit: "A",    mode: Some("CC") },
    Level { quantity: "resistance",   node: "RESistance",   unit: "ohm",  mode: Some("CR") },
    Level { quantity: "voltage",      node: "VOLTage",      unit: "V",    mode: Some("CV") },
    Level { quantity: "power",        node: "POWer",        unit: "W",    mode: Some("CP") },
    Level { quantity: "current-slew", node: "CURRent:SLEW", unit: "A/us", mode: None },
];

/// The tops of a level's low and high range, if it has two.
pub fn ranges(link: &Link, level: &Level) -> Option<(f64, f64)> {
    match level.quantity {
        "current" => {
            let model = link.instrument().identity().model;
            let (_, amperes, _) = RATINGS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(&model))?;
            Some((amperes / 10.0, *amperes))
        }
        "resistance" => Some((15.0, 15000.0)),
        "voltage" => Some((15.0, 150.0)),
        _ => None,
    }
}
