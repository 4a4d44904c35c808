//! The tools whose result is a file.

use labgate_sdk::artifacts::{self, Artifact};
use labgate_sdk::driver::{Failure, Result};
use labgate_sdk::scpi::{download, query_block};
use serde_json::{Value, json};

use crate::model::Scope;
use crate::tools::{Data, Export};
use crate::transfer::{Transfer, no_trace};
use crate::{state, trust};

pub const WAVEFORMS: &str = "waveforms";

pub fn screenshot(scope: &Scope) -> Result<Value> {
    let png = query_block(scope.link, scope.either(":DISPlay:DATA? ON,OFF,PNG", ":DISPlay:DATA? PNG"))?;
    if !png.starts_with(b"\x89PNG\r\n\x1a\n") || !png.windows(8).rev().any(|bytes| bytes == b"IEND\xae\x42\x60\x82") {
        return Err(Failure::new(format!("the scope sent {} bytes that are not a whole PNG; try again", png.len())));
    }
    let mut result = json!(artifacts::save(scope.link, "screenshots", "screen.png", &png)?);
    if let Err(failure) = artifacts::show(scope.link, &png) {
        result["warnings"] = json!([format!("the picture is saved but not shown: {}", failure.message)]);
    }
    Ok(result)
}

pub fn acquisition(scope: &Scope, arguments: &Export) -> Result<Value> {
    let inputs = match &arguments.channels {
        Some(channels) => channels.iter().map(|&channel| scope.input(channel)).collect::<Result<_>>()?,
        None => scope.shown_inputs()?,
    };
    if inputs.is_empty() {
        return Err(Failure::new("no channel is on; call set_channel with display true"));
    }
    inputs.iter().try_for_each(|&input| scope.require_shown(input))?;
    let folder = arguments.output_dir.as_deref().filter(|folder| !folder.is_empty()).unwrap_or(".");
    let create = |name: &str| {
        Artifact::create(scope.link, WAVEFORMS, &format!("{}/{name}", folder.trim_end_matches(['/', '\\'])))
    };
    let manifest_file = create("acquisition.json")?;
    let files: Vec<Artifact> = inputs.iter().map(|n| create(&format!("CHAN{n}.npy"))).collect::<Result<_>>()?;

    let acquisition = state::acquisition(scope)?;
    let restore = readout_settings(scope)?;
    let downloaded = download_all(scope, &inputs, &files);
    let restored = restore.iter().try_for_each(|command| scope.select(command));
    let mut channels = downloaded?;
    restored?;

    // No file gets its name until every channel is in.
    for (channel, file) in channels.iter_mut().zip(&files) {
        let saved = file.finish()?;
        channel["file"] = saved.path.rsplit(['/', '\\']).next().into();
        channel["sha256"] = saved.sha256.into();
    }
    let identity = scope.link.instrument().identity();
    let manifest = json!({
        "instrument": {"model": scope.link.instrument().true_model(), "serial": identity.serial, "firmware": identity.firmware},
        "volts": "(code - y_origin - y_reference) * y_increment",
        "seconds": "x_origin + (index - x_reference) * x_increment",
        "acquisition": acquisition,
        "trigger": state::trigger(scope)?,
        "channels": channels,
    });
    manifest_file.write(format!("{manifest:#}\n").as_bytes())?;
    let warnings = scope.either(&[][..], &["The files hold the upper 8 of this scope's 12 bits."]);
    Ok(json!({"manifest": manifest_file.finish()?, "data": "memory", "channels": channels, "warnings": warnings}))
}

/// The commands that put the readout back as other software left it.
fn readout_settings(scope: &Scope) -> Result<Vec<String>> {
    let mut commands = Vec::new();
    for node in ["SOURce", "MODE", "FORMat"] {
        commands.push(format!(":WAVeform:{node} {}", scope.keyword(&format!(":WAVeform:{node}?"))?));
    }
    for node in ["STARt", "STOP"] {
        commands.push(format!(":WAVeform:{node} {}", scope.number(&format!(":WAVeform:{node}?"))?));
    }
    Ok(commands)
}

fn download_all(scope: &Scope, inputs: &[u32], files: &[Artifact]) -> Result<Vec<Value>> {
    let mut channels = Vec::new();
    for (&input, file) in inputs.iter().zip(files) {
        let transfer = Transfer::begin(scope, input, Data::Memory, false)?;
        let (points, scaling) = (f64::from(transfer.points), &transfer.scaling);
        if transfer.points == 0 {
            return Err(no_trace(input));
        }
        file.write(&npy_header("|u1", transfer.points as usize))?;
        let (before, total) = (points * channels.len() as f64, points * inputs.len() as f64);
        transfer.run(
            |query| download(scope.link, query, file),
            |done| scope.link.progress(before + f64::from(done), Some(total), &format!("reading CHAN{input}")),
        )?;
        channels.push(json!({
            "channel": format!("CHAN{input}"),
            "points": transfer.points,
            "unit": trust::unit(scope, input)?,
            "x_increment": scaling.x_increment,
            "x_origin": scaling.x_origin,
            "x_reference": scaling.x_reference,
            "y_increment": scaling.y_increment,
            "y_origin": scaling.y_origin,
            "y_reference": scaling.y_reference,
            "settings": state::channel(scope, input)?,
        }));
    }
    Ok(channels)
}

/// The 128 bytes that start a version 1.0 `.npy` file of one dimension.
pub fn npy_header(dtype: &str, points: usize) -> Vec<u8> {
    let fields = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({points},), }}");
    [&b"\x93NUMPY\x01\x00\x76\x00"[..], format!("{fields:<117}\n").as_bytes()].concat()
}
