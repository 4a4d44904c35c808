//! The PLZ-5W's models and commands.

use labgate_sdk::load::{self, Level};
use labgate_sdk::manifest::CommandKind::{Change, Query, Setting};
use labgate_sdk::manifest::{Model, Quantity, Row};

/// Model, rated amperes, rated watts. All are rated for 150 V.
const RATINGS: [(&str, f64, f64); 3] =
    [("PLZ205W", 40.0, 200.0), ("PLZ405W", 80.0, 400.0), ("PLZ1205W", 240.0, 1200.0)];

pub const MODES: &[&str] = &["CC", "CR", "CV", "CP", "ARB"];
pub const CURRENT_RANGES: &[&str] = &["LOW", "MED", "HIGH"];
pub const VOLTAGE_RANGES: &[&str] = &["LOW", "HIGH"];

pub fn models() -> Vec<Model> {
    let model = |(name, amperes, watts): (&str, f64, f64)| {
        let settings = [
            Quantity::setting("current", "A").rated(0.0, amperes).in_steps_of(0.006),
            Quantity::setting("conductance", "S").rated(0.0, amperes).in_steps_of(0.006),
            Quantity::setting("voltage", "V").rated(0.0, 150.0),
            Quantity::setting("power", "W").rated(0.0, watts).in_steps_of(0.05),
            Quantity::choice("current-range", CURRENT_RANGES),
            Quantity::choice("voltage-range", VOLTAGE_RANGES),
            Quantity::setting("current-slew", "A/us"),
            Quantity::setting("uvp", "V").rated(0.0, 150.0),
            Quantity::setting("uvp-armed", ""),
        ];
        load::model("KIKUSUI", name, MODES, settings)
    };
    RATINGS.map(model).into()
}

/// The id of a row that changes something is its quantity. Sequences, switching, external control and memories are left
/// out, which makes them opaque. So is `DATA:R?`, which deletes what it returns.
#[rustfmt::skip]
pub const COMMANDS: &[Row] = &[
    ("output",        Setting, "INPut[:STATe]",                                        "<boolean>"),
    ("output",        Setting, "OUTPut[:STATe]",                                       "<boolean>"),
    ("short",         Setting, "INPut:SHORt[:STATe]",                                  "<boolean>"),
    ("short",         Setting, "OUTPut:SHORt[:STATe]",                                 "<boolean>"),
    ("mode",          Setting, "[SOURce:]FUNCtion[:MODE]",                             "CC|CR|CV|CP|ARB"),
    ("current",       Setting, "[SOURce:]CURRent[:LEVel][:IMMediate][:AMPLitude]",     "<A>|MINimum|MAXimum"),
    ("conductance",   Setting, "[SOURce:]CONDuctance[:LEVel][:IMMediate][:AMPLitude]", "<SIE>|MINimum|MAXimum"),
    ("voltage",       Setting, "[SOURce:]VOLTage[:LEVel][:IMMediate][:AMPLitude]",     "<V>|MINimum|MAXimum"),
    ("power",         Setting, "[SOURce:]POWer[:LEVel][:IMMediate][:AMPLitude]",       "<W>|MINimum|MAXimum"),
    ("current-range", Setting, "[SOURce:]CURRent:RANGe",                               "LOW|MEDium|HIGH"),
    ("current-range", Setting, "[SOURce:]CONDuctance:RANGe",                           "LOW|MEDium|HIGH"),
    ("voltage-range", Setting, "[SOURce:]VOLTage:RANGe",                               "LOW|HIGH"),
    ("current-slew",  Setting, "[SOURce:]CURRent:SLEWrate",                            "<number>|MINimum|MAXimum"),
    ("uvp",           Setting, "[SOURce:]VOLTage:PROTection:LOWer",                    "<V>|MINimum|MAXimum"),
    ("uvp-armed",     Setting, "[SOURce:]VOLTage:PROTection:STATe",                    "<boolean>"),
    ("",              Query,   "MEASure[:SCALar]:VOLTage[:DC]?",                       ""),
    ("",              Query,   "MEASure[:SCALar]:CURRent[:DC]?",                       ""),
    ("",              Query,   "MEASure[:SCALar]:POWer[:DC]?",                         ""),
    ("",              Query,   "READ[:SCALar]:VOLTage[:DC]?",                          ""),
    ("",              Query,   "READ[:SCALar]:CURRent[:DC]?",                          ""),
    ("",              Query,   "READ[:SCALar]:POWer[:DC]?",                            ""),
    ("",              Query,   "FETCh[:SCALar]:VOLTage[:DC]?",                         ""),
    ("",              Query,   "FETCh[:SCALar]:CURRent[:DC]?",                         ""),
    ("",              Query,   "FETCh[:SCALar]:POWer[:DC]?",                           ""),
    ("",              Query,   "FETCh[:SCALar]:CAPacity?",                             ""),
    ("",              Query,   "FETCh[:SCALar]:ENERgy?",                               ""),
    ("",              Query,   "FETCh[:SCALar]:ETIMe?",                                ""),
    ("",              Query,   "TRIGger:ACQuire:SOURce?",                              ""),
    ("",              Query,   "STATus:OPERation[:EVENt]?",                            ""),
    ("",              Query,   "STATus:OPERation:CONDition?",                          ""),
    ("",              Setting, "STATus:OPERation:ENABle",                              "<integer>"),
    ("",              Query,   "STATus:QUEStionable[:EVENt]?",                         ""),
    ("",              Query,   "STATus:QUEStionable:CONDition?",                       ""),
    ("",              Setting, "STATus:QUEStionable:ENABle",                           "<integer>"),
    ("",              Change,  "SYSTem:COMMunicate:RLSTate",                           "LOCal|REMote"),
];

#[rustfmt::skip]
pub const LEVELS: &[Level] = &[
    Level { quantity: "current",      node: "CURRent",                  unit: "A",    mode: Some("CC") },
    Level { quantity: "conductance",  node: "CONDuctance",              unit: "S",    mode: Some("CR") },
    Level { quantity: "voltage",      node: "VOLTage",                  unit: "V",    mode: Some("CV") },
    Level { quantity: "power",        node: "POWer",                    unit: "W",    mode: Some("CP") },
    Level { quantity: "current-slew", node: "CURRent:SLEWrate",         unit: "A/us", mode: None },
    Level { quantity: "uvp",          node: "VOLTage:PROTection:LOWer", unit: "V",    mode: None },
];
