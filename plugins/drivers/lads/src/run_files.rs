//! Saving the files in a result's FileSet.

use labgate_sdk::artifacts::{Artifact, Saved};
use labgate_sdk::driver::{Link, Result};
use labgate_sdk::{NodeId, opcua};
use serde_json::{Value, json};

use crate::ua::{self, Tree, Values};

/// The kind of artifact.
pub const KIND: &str = "results";
/// As many as surely fit a tool's result.
const FILES_PER_CALL: usize = 16;

/// Real servers leave the extension out of a file's name.
const EXTENSIONS: [(&str, &str); 8] = [
    ("application/json", "json"),
    ("application/pdf", "pdf"),
    ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"),
    ("application/xml", "xml"),
    ("image/png", "png"),
    ("text/csv", "csv"),
    ("text/plain", "txt"),
    ("text/xml", "xml"),
];

/// Adds `files` to the result. One that cannot be saved has an `error`, and does not hold up the others.
pub fn download(link: &Link, run: &str, set: &Option<NodeId>, offset: usize, result: &mut Value) -> Result<()> {
    let all = ua::objects_in(link, set)?;
    let entries: Vec<_> = all.iter().enumerate().skip(offset).take(FILES_PER_CALL).collect();
    let tree = Tree::of(link, entries.iter().map(|(_, entry)| &entry.node))?;
    let nodes: Vec<_> =
        entries.iter().map(|(_, entry)| ["Name", "MimeType", "URL"].map(|name| tree.find(&entry.node, name))).collect();
    let values = Values::read(link, nodes.iter().flatten())?;

    let mut files = Vec::new();
    for ((index, entry), [name, mime_type, url]) in entries.iter().zip(&nodes) {
        let (name, mime_type) = (values.text(name).unwrap_or(&entry.browse_name), values.text(mime_type));
        let (stem, extension) = split(name, mime_type);
        // Two files of one result may have the same name.
        let saved_as = file_name(run, &format!("{}-{stem}", index + 1), extension);
        let mut file = match tree.find(&entry.node, "File").map(|file| save(link, &file, &saved_as)) {
            Some(Ok(saved)) => json!(saved),
            Some(Err(failure)) => json!({ "error": failure.message }),
            None => json!({
                "error": "the server does not offer this file over OPC UA",
                "url": values.text(url).map(|url| format!("{url:.300}")),
            }),
        };
        file["name"] = json!(format!("{name:.100}"));
        file["mime_type"] = json!(mime_type.map(|mime_type| format!("{mime_type:.80}")));
        files.push(file);
    }
    result["files"] = json!(files);
    if all.len().saturating_sub(offset) > FILES_PER_CALL {
        result["next_file_offset"] = json!(offset + FILES_PER_CALL);
    }
    Ok(())
}

fn save(link: &Link, file: &NodeId, name: &str) -> Result<Saved> {
    let artifact = Artifact::create(link, KIND, name)?;
    opcua::read_file(link, file, &artifact)?;
    artifact.finish()
}

/// The extension comes from the list above, so that a server cannot make a file that runs when it is opened.
fn split<'a>(name: &'a str, mime_type: Option<&str>) -> (&'a str, &'static str) {
    let essence = mime_type.and_then(|mime_type| mime_type.split(';').next()).unwrap_or_default().trim();
    let (stem, own) = name.rsplit_once('.').unwrap_or((name, ""));
    let by_name = EXTENSIONS.iter().find(|(_, known)| known.eq_ignore_ascii_case(own));
    let by_type = EXTENSIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(essence));
    by_name.map_or((name, by_type.map_or("bin", |known| known.1)), |known| (stem, known.1))
}

/// A name that is safe on every system, made from two that come from the server.
pub fn file_name(owner: &str, name: &str, extension: &str) -> String {
    let safe = |text: &str| -> String {
        text.chars().take(48).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
    };
    format!("{}-{}.{extension}", safe(owner), safe(name))
}
