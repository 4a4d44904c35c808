//! The screenshot.

use std::sync::Once;

use plotters::prelude::*;

use super::cursor::Cursors;
use super::measure::Measure;
use super::settings::Settings;
use super::sweep::Sweep;
use super::words::{NO_VALUE, real};

const FONT: &str = "scope-screen";
const SIZE: (u32, u32) = (800, 480);
/// The pixels in a division, and the middle of the grid.
const DIVISION: f64 = 50.0;
const CENTRE: (f64, f64) = (400.0, 232.0);
const COLOURS: [RGBColor; 4] = [YELLOW, CYAN, MAGENTA, RGBColor(60, 130, 255)];

/// The parts of a scope that its screen shows.
pub struct Shown<'a> {
    pub model: &'a str,
    pub settings: &'a Settings,
    pub sweep: &'a Sweep,
    pub cursors: &'a Cursors,
    pub measure: &'a Measure,
}

pub fn png(scope: &Shown) -> anyhow::Result<Vec<u8>> {
    let mut pixels = vec![0; (SIZE.0 * SIZE.1 * 3) as usize];
    draw(scope, &mut pixels)?;
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, SIZE.0, SIZE.1);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fastest);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(bytes)
}

fn draw(scope: &Shown, pixels: &mut [u8]) -> anyhow::Result<()> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| _ = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular()));
    let Shown { settings, sweep, .. } = scope;
    let area = BitMapBackend::with_buffer(pixels, SIZE).into_drawing_area();
    let pixel =
        |(x, y): (f64, f64)| ((CENTRE.0 + x * DIVISION) as i32, (CENTRE.1 - y.clamp(-4.0, 4.0) * DIVISION) as i32);
    let line = |points: &[(f64, f64)], colour: RGBColor| {
        area.draw(&PathElement::new(points.iter().copied().map(pixel).collect::<Vec<_>>(), colour))
    };
    let label = |text: &str, at, colour: RGBColor| area.draw_text(text, &(FONT, 15).into_font().color(&colour), at);
    let (half, grey) = (settings.family.divisions() / 2.0, RGBColor(64, 64, 64));
    for x in (-half as i32..=half as i32).map(f64::from) {
        line(&[(x, -4.0), (x, 4.0)], grey)?;
    }
    for y in (-4..=4).map(f64::from) {
        line(&[(-half, y), (half, y)], grey)?;
    }
    for (index, channel) in settings.channels.iter().enumerate().filter(|(_, channel)| channel.display) {
        let colour = COLOURS[index];
        let text = format!("CH{}  {}/div  {}", index + 1, with_prefix(channel.scale, "V"), channel.coupling);
        label(&text, (10 + 198 * index as i32, 460), colour)?;
        let (x, y) = pixel((-half, channel.offset / channel.scale));
        label(&format!("{}>", index + 1), (x - 22, y - 7), colour)?;
        if let Some(screen) = sweep.record.screen(index, settings) {
            let place = |(at, volts)| (at as f64 / 100.0 - half, (volts + channel.offset) / channel.scale);
            line(&(screen.first..).zip(screen.volts).map(place).collect::<Vec<(f64, f64)>>(), colour)?;
        }
    }
    for x in scope.cursors.shown().into_iter().flatten() {
        line(&[(x, -4.0), (x, 4.0)], WHITE)?;
    }
    for (place, item) in (0..).zip(&scope.measure.shown) {
        let value = item.value(settings, sweep).map_or(NO_VALUE.to_owned(), real);
        label(&format!("{} {value}", item.name), (10 + 158 * place, 439), COLOURS[item.sources[0]])?;
    }
    let (timebase, trigger) = (&settings.timebase, &settings.trigger);
    let [scale, offset] = [timebase.scale, timebase.offset].map(|seconds| with_prefix(seconds, "s"));
    let edge = format!("{} {} {}", trigger.source, trigger.slope, with_prefix(trigger.level, "V"));
    let title = format!("{} (simulated)    {}    H {scale}/div    D {offset}    T {edge}", scope.model, sweep.status);
    label(&title, (10, 8), WHITE)?;
    Ok(area.present()?)
}

fn with_prefix(value: f64, unit: &str) -> String {
    let prefixes = [(1.0, ""), (1e3, "m"), (1e6, "µ"), (1e9, "n")];
    let (factor, prefix) = prefixes.into_iter().find(|(factor, _)| value.abs() * factor > 0.999).unwrap_or((1.0, ""));
    format!("{} {prefix}{unit}", (value * factor * 100.0).round() / 100.0)
}
