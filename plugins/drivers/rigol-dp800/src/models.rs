//! The DP800's models and their outputs.

use labgate_sdk::driver::{Failure, Link, Result};
use labgate_sdk::exact;
use labgate_sdk::manifest::{Channel, Model, Quantity};
use labgate_sdk::supply::channel_number;

/// An output, or one range of an output that has two.
#[derive(Clone, Copy)]
pub struct Range {
    /// Volts and amperes. The volts are negative on a negative channel.
    pub rated: (f64, f64),
    /// What the supply accepts, which is a little more.
    pub settable: (f64, f64),
}

pub struct Supply {
    name: &'static str,
    /// For each channel, its ranges.
    outputs: &'static [&'static [Range]],
    /// The two channels whose voltages can be tied together.
    tracking_pair: Option<(usize, usize)>,
    /// What `DEFault` means as a current, where that is confirmed.
    pub default_amperes: Option<f64>,
}

const fn range(rated: (f64, f64), settable: (f64, f64)) -> Range {
    Range { rated, settable }
}

#[rustfmt::skip]
const SUPPLIES: &[Supply] = &[
    Supply { name: "DP832", tracking_pair: Some((1, 2)), default_amperes: Some(3.0), outputs: &[
        &[range((30.0, 3.0), (32.0, 3.2))],
        &[range((30.0, 3.0), (32.0, 3.2))],
        &[range((5.0, 3.0), (5.3, 3.2))],
    ] },
    Supply { name: "DP831", tracking_pair: Some((2, 3)), default_amperes: None, outputs: &[
        &[range((8.0, 5.0), (8.4, 5.3))],
        &[range((30.0, 2.0), (32.0, 2.1))],
        &[range((-30.0, 2.0), (-32.0, 2.1))],
    ] },
    Supply { name: "DP822", tracking_pair: None, default_amperes: None, outputs: &[
        &[range((20.0, 5.0), (21.0, 5.3))],
        &[range((5.0, 16.0), (5.3, 16.4))],
    ] },
    Supply { name: "DP821", tracking_pair: None, default_amperes: None, outputs: &[
        &[range((60.0, 1.0), (63.0, 1.05))],
        &[range((8.0, 10.0), (8.4, 10.5))],
    ] },
    Supply { name: "DP813", tracking_pair: None, default_amperes: None, outputs: &[
        &[range((8.0, 20.0), (8.4, 21.0)), range((20.0, 10.0), (21.0, 10.5))],
    ] },
    Supply { name: "DP811", tracking_pair: None, default_amperes: None, outputs: &[
        &[range((20.0, 10.0), (21.0, 10.5)), range((40.0, 5.0), (42.0, 5.3))],
    ] },
];

/// The coarsest step, in volts or amps, of a model without the fine-resolution option.
pub const RESOLUTION: f64 = 0.01;

/// An A model has finer resolution, and is otherwise the same.
pub fn models() -> Vec<Model> {
    let model = |supply: &Supply, suffix: &str| Model {
        vendor: "RIGOL".into(),
        model: format!("{}{suffix}", supply.name),
        energy: true,
        channels: (1..).zip(supply.outputs).map(|(number, ranges)| channel(supply, number, ranges)).collect(),
        serial_crlf: true,
        // It renews its readings two or three times a second.
        settling_ms: 600,
        ..Model::default()
    };
    SUPPLIES.iter().flat_map(|supply| ["", "A"].map(|suffix| model(supply, suffix))).collect()
}

fn channel(supply: &Supply, number: usize, ranges: &[Range]) -> Channel {
    let volts = || ranges.iter().map(|range| range.rated.0);
    let amperes = ranges.iter().map(|range| range.rated.1).fold(0.0, f64::max);
    let (least, most) = (volts().fold(0.0, f64::min), volts().fold(0.0, f64::max));
    // A protection can be set a tenth beyond what the output is rated for.
    let beyond = |rated: f64| exact(rated * 1.1);
    let mut quantities = vec![
        Quantity::setting("output", ""),
        Quantity::setting("voltage", "V").rated(least, most).in_steps_of(RESOLUTION),
        Quantity::setting("current", "A").rated(0.0, amperes).in_steps_of(RESOLUTION),
        Quantity::setting("ovp", "V").rated(beyond(least), beyond(most)).in_steps_of(RESOLUTION),
        Quantity::setting("ocp", "A").rated(0.0, beyond(amperes)).in_steps_of(RESOLUTION),
        Quantity::setting("ovp-armed", ""),
        Quantity::setting("ocp-armed", ""),
        Quantity::measured("timer", ""),
        Quantity::measured("delayer", ""),
        Quantity::measured("tripped", ""),
        Quantity::measured("measured-voltage", "V"),
        Quantity::measured("measured-current", "A"),
        Quantity::measured("measured-power", "W"),
    ];
    quantities.extend(supply.partner(number).map(|_| Quantity::measured("tracking", "")));
    Channel { name: name(number), role: "supply".into(), quantities }
}

pub fn name(channel: usize) -> String {
    format!("CH{channel}")
}

impl Supply {
    pub fn of(link: &Link) -> Result<&'static Self> {
        let model = link.instrument().identity().model.to_ascii_uppercase();
        let supply = SUPPLIES.iter().find(|supply| supply.name == model.trim_end_matches('A'));
        supply.ok_or_else(|| Failure::new(format!("{model:?} is not a DP800 model; set `model` in the configuration")))
    }

    pub fn channels(&self) -> Vec<usize> {
        (1..=self.outputs.len()).collect()
    }

    pub fn channel(&self, name: &str) -> Result<usize> {
        channel_number(name, self.outputs.len())
    }

    pub fn ranges(&self, channel: usize) -> &'static [Range] {
        self.outputs[channel - 1]
    }

    pub fn is_negative(&self, channel: usize) -> bool {
        self.ranges(channel)[0].rated.0 < 0.0
    }

    /// The channel that tracking ties to this one.
    pub fn partner(&self, channel: usize) -> Option<usize> {
        let (first, second) = self.tracking_pair?;
        [(first, second), (second, first)].into_iter().find(|pair| pair.0 == channel).map(|pair| pair.1)
    }
}
