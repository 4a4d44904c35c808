//! The tools and their arguments. Those that rigol-mcp has keep its names.

use labgate_sdk::Nothing;
use labgate_sdk::manifest::{Tool, ToolKind};
use schemars::JsonSchema;
use serde::Deserialize;

pub fn all() -> Vec<Tool> {
    use ToolKind::{Change, Read};
    let plain = Tool::new::<Nothing>;
    vec![
        plain("get_scope_state", Read, "Read a scope's timebase, channels and trigger."),
        plain("get_acquisition_info", Read, "Read a scope's status, sample rate, memory depth and mode."),
        Tool::new::<SetChannel>("set_channel", Change, "Set up a scope input. For ripple: AC, 20M and a fine scale."),
        Tool::new::<SetTimebase>("set_timebase", Change, "Set a scope's time per division and offset."),
        Tool::new::<SetTrigger>("set_trigger", Change, "Set a scope's edge trigger; level is in volts."),
        Tool::new::<SetAcquisition>("set_acquisition", Change, "Set a scope's acquisition mode and memory depth."),
        Tool::new::<Measure>("measure", ToolKind::Measure, "One of the scope's own measurements, or null and why."),
        Tool::new::<MeasureBetween>(
            "measure_between",
            ToolKind::Measure,
            "Delay (s) or phase (degrees) between two scope inputs' rising (R) or falling (F) edges.",
        ),
        Tool::new::<GetWaveform>(
            "get_waveform",
            ToolKind::Measure,
            "Analyse a scope trace: levels, frequency, duty, edges and spectrum, with a plot and a CSV.",
        ),
        Tool::new::<Capture>("capture", Change, "Arm a scope, wait for one trigger, then do as get_waveform."),
        Tool::new::<Export>(
            "export_acquisition",
            ToolKind::Measure,
            "Save a stopped scope's whole memory as .npy files. May take minutes.",
        ),
        plain("screenshot", ToolKind::Measure, "Show and save a scope's screen."),
        Tool::new::<SetCursors>("set_cursors", Change, "Place a scope's cursors, in seconds from the trigger."),
        plain("get_cursor_values", ToolKind::Measure, "Read a scope's cursors."),
        plain("run", Change, "Start a scope acquiring."),
        plain("stop", Change, "Freeze a scope's trace. Not an emergency stop."),
        plain("single", Change, "Arm a scope for one trigger, and return."),
        plain("autoscale", Change, "Let a scope choose its scales and trigger."),
    ]
}

#[derive(Deserialize, JsonSchema, Clone, Copy, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Input {
    Chan1,
    Chan2,
    Chan3,
    Chan4,
}

#[derive(Deserialize, JsonSchema, Clone, Copy, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Data {
    #[default]
    Screen,
    Memory,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetChannel {
    pub channel: Input,
    pub display: Option<bool>,
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub scale_v_div: Option<f64>,
    pub offset_v: Option<f64>,
    #[schemars(extend("enum" = ["AC", "DC", "GND"]))]
    pub coupling: Option<String>,
    /// Attenuation, such as 10.
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub probe: Option<f64>,
    #[schemars(extend("enum" = ["20M", "OFF"]))]
    pub bandwidth_limit: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetTimebase {
    #[schemars(extend("exclusiveMinimum" = 0))]
    pub scale_s_div: Option<f64>,
    pub offset_s: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetTrigger {
    /// CHAN1 to CHAN4, EXT, AC or D0 to D15.
    #[schemars(regex(pattern = "^[A-Za-z0-9]{1,9}$"))]
    pub source: Option<String>,
    #[schemars(extend("enum" = ["POS", "NEG", "RFAL"]))]
    pub slope: Option<String>,
    pub level: Option<f64>,
    #[schemars(extend("enum" = ["AUTO", "NORMAL"]))]
    pub sweep: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetAcquisition {
    #[schemars(extend("enum" = ["NORMAL", "PEAK", "AVERAGE", "HIGH_RESOLUTION"]))]
    pub mode: Option<String>,
    /// A power of two.
    #[schemars(range(min = 2, max = 65536))]
    pub averages: Option<u32>,
    /// Points; 0 is automatic.
    pub memory_depth: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Measure {
    pub channel: Input,
    #[schemars(description = "VMAX VMIN VPP VTOP VBASE VAMP VAVG VRMS PVRMS VUPPER VMID VLOWER VARIANCE OVERSHOOT \
        PRESHOOT MAREA MPAREA PERIOD FREQUENCY RTIME FTIME PWIDTH NWIDTH PDUTY NDUTY TVMAX TVMIN PSLEWRATE NSLEWRATE \
        PPULSES NPULSES PEDGES NEDGES")]
    pub item: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct MeasureBetween {
    pub source1: Input,
    pub source2: Input,
    /// RDELAY, FDELAY, RPHASE or FPHASE; on a DHO also RFDELAY and the like.
    pub item: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct GetWaveform {
    pub channel: Input,
    /// Also return every sample.
    pub raw_data: Option<bool>,
    /// Default screen. Memory has every sample, and needs a stopped scope.
    pub data: Option<Data>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Capture {
    pub channel: Option<Input>,
    #[schemars(length(min = 1), extend("uniqueItems" = true))]
    pub channels: Option<Vec<Input>>,
    /// False waits for the shot that single armed.
    pub arm: Option<bool>,
    /// Default 10.
    #[schemars(range(min = 0, max = 3000))]
    pub timeout_s: Option<f64>,
    pub data: Option<Data>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Export {
    /// Default: those that are on.
    #[schemars(length(min = 1), extend("uniqueItems" = true))]
    pub channels: Option<Vec<Input>>,
    /// A folder inside the waveform folder.
    pub output_dir: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetCursors {
    #[schemars(extend("enum" = ["OFF", "MANUAL", "TRACK"]))]
    pub mode: Option<String>,
    pub ax: Option<f64>,
    pub bx: Option<f64>,
}
