//! The DP800's commands.

use labgate_sdk::manifest::CommandKind::{Change, Query, Readout, Setting};
use labgate_sdk::manifest::Row;
use labgate_sdk::supply::Level;

/// Timer tables, triggered levels, triggers, presets and memories are left out, which makes them opaque.
///
/// `APPLy` has a row for each length, because its values go by position: with one row, `APPLy CH1,500mA` would pass as a
/// current and arrive as a voltage. Selecting is a readout because a timer can be read only on the selected channel.
#[rustfmt::skip]
pub const COMMANDS: &[Row] = &[
    ("apply",        Change,  "APPLy",                                                   "[CH1|CH2|CH3], <V>|MINimum|MAXimum|DEFault, <A>|MINimum|MAXimum|DEFault"),
    ("apply",        Change,  "APPLy",                                                   "[CH1|CH2|CH3], <V>|MINimum|MAXimum|DEFault"),
    ("select",       Change,  "APPLy",                                                   "CH1|CH2|CH3"),
    ("",             Query,   "APPLy?",                                                  "[CH1|CH2|CH3], [VOLTage|CURRent]"),
    ("select",       Readout, "INSTrument[:SELect]",                                     "CH1|CH2|CH3"),
    ("",             Query,   "INSTrument[:SELect]?",                                    ""),
    ("select",       Readout, "INSTrument:SELEct",                                       "CH1|CH2|CH3"),
    ("",             Query,   "INSTrument:SELEct?",                                      ""),
    ("select",       Readout, "INSTrument:NSELect",                                      "<integer>"),
    ("",             Query,   "INSTrument:NSELect?",                                     ""),
    ("voltage",      Setting, "[SOURce<n>:]VOLTage[:LEVel][:IMMediate][:AMPLitude]",     "<V>|MINimum|MAXimum|DEFault|UP|DOWN"),
    ("current",      Setting, "[SOURce<n>:]CURRent[:LEVel][:IMMediate][:AMPLitude]",     "<A>|MINimum|MAXimum|DEFault|UP|DOWN"),
    ("voltage-step", Setting, "[SOURce<n>:]VOLTage[:LEVel][:IMMediate]:STEP[:INCRement]", "<V>"),
    ("current-step", Setting, "[SOURce<n>:]CURRent[:LEVel][:IMMediate]:STEP[:INCRement]", "<A>"),
    ("ovp",          Setting, "[SOURce<n>:]VOLTage:PROTection[:LEVel]",                  "<V>|MINimum|MAXimum"),
    ("ocp",          Setting, "[SOURce<n>:]CURRent:PROTection[:LEVel]",                  "<A>|MINimum|MAXimum"),
    ("ovp-armed",    Setting, "[SOURce<n>:]VOLTage:PROTection:STATe",                    "<boolean>"),
    ("ocp-armed",    Setting, "[SOURce<n>:]CURRent:PROTection:STATe",                    "<boolean>"),
    ("ovp-resume",   Change,  "[SOURce<n>:]VOLTage:PROTection:CLEar",                    ""),
    ("ocp-resume",   Change,  "[SOURce<n>:]CURRent:PROTection:CLEar",                    ""),
    ("",             Query,   "[SOURce<n>:]VOLTage:PROTection:TRIPped?",                 ""),
    ("",             Query,   "[SOURce<n>:]CURRent:PROTection:TRIPped?",                 ""),
    ("output",       Setting, "OUTPut[:STATe]",                                          "[CH1|CH2|CH3], <boolean>"),
    ("ovp",          Setting, "OUTPut:OVP:VALue",                                        "[CH1|CH2|CH3], <V>|MINimum|MAXimum"),
    ("ocp",          Setting, "OUTPut:OCP:VALue",                                        "[CH1|CH2|CH3], <A>|MINimum|MAXimum"),
    ("ovp-armed",    Setting, "OUTPut:OVP[:STATe]",                                      "[CH1|CH2|CH3], <boolean>"),
    ("ocp-armed",    Setting, "OUTPut:OCP[:STATe]",                                      "[CH1|CH2|CH3], <boolean>"),
    ("ovp-clear",    Change,  "OUTPut:OVP:CLEAR",                                        "[CH1|CH2|CH3]"),
    ("ocp-clear",    Change,  "OUTPut:OCP:CLEAR",                                        "[CH1|CH2|CH3]"),
    ("",             Query,   "OUTPut:OVP:QUES?",                                        "[CH1|CH2|CH3]"),
    ("",             Query,   "OUTPut:OCP:QUES?",                                        "[CH1|CH2|CH3]"),
    ("",             Query,   "OUTPut:OVP:ALAR?",                                        "[CH1|CH2|CH3]"),
    ("",             Query,   "OUTPut:OCP:ALAR?",                                        "[CH1|CH2|CH3]"),
    ("",             Query,   "OUTPut:MODE?",                                            "[CH1|CH2|CH3]"),
    ("",             Query,   "OUTPut:CVCC?",                                            "[CH1|CH2|CH3]"),
    ("",             Query,   "OUTPut:RANGe?",                                           ""),
    ("tracking",     Setting, "OUTPut:TRACk",                                            "CH1|CH2|CH3, <boolean>"),
    ("timer",        Setting, "TIMEr[:STATe]",                                           "<boolean>"),
    ("delayer",      Setting, "DELAY[:STATe]",                                           "<boolean>"),
    ("",             Query,   "MEASure[:VOLTage][:DC]?",                                 "[CH1|CH2|CH3]"),
    ("",             Query,   "MEASure:CURRent[:DC]?",                                   "[CH1|CH2|CH3]"),
    ("",             Query,   "MEASure:POWEr[:DC]?",                                     "[CH1|CH2|CH3]"),
    ("",             Query,   "MEASure:ALL[:DC]?",                                       "[CH1|CH2|CH3]"),
    ("",             Query,   "STATus:QUEStionable[:EVENt]?",                            ""),
    ("",             Query,   "SYSTem:ONOFFSync?",                                       ""),
    ("",             Query,   "SYSTem:TRACKMode?",                                       ""),
    ("",             Setting, "SYSTem:BEEPer[:STATe]",                                   "<boolean>"),
    ("",             Change,  "SYSTem:LOCal",                                            ""),
    ("",             Change,  "SYSTem:REMote",                                           ""),
];

/// The header of a level, with its channel explicit.
pub fn header(channel: usize, level: Level) -> String {
    let node = if level.unit() == "V" { "VOLTage" } else { "CURRent" };
    format!(":SOURce{channel}:{node}{}", if level.is_threshold() { ":PROTection" } else { "" })
}

/// The header that arms a protection.
pub fn protection(threshold: Level) -> String {
    format!(":OUTPut:{}", threshold.quantity().to_ascii_uppercase())
}

pub fn switch(header: &str, channel: usize, on: bool) -> String {
    format!("{header} CH{channel},{}", if on { "ON" } else { "OFF" })
}
