//! Writing a new project, from the examples, the WIT and the SDK that are part of the binary.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use include_dir::{Dir, DirEntry, include_dir};

use crate::plugin::bundled;
use labgate_model::text::excerpt;

/// What the examples call themselves.
const EXAMPLE_NAME: &str = "example-plugin";

static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/wit");
static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/plugins/sdk/src");
const SDK_MANIFEST: &str = include_str!("templates/manifest-sdk.toml");
/// The SDK looks for `wit/` three folders above its manifest.
const SDK_FOLDER: &str = "vendor/labgate/sdk";

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    Rule,
    /// A rule that watches live channels
    Watch,
    Driver,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    Rust,
    Python,
}

/// A path in the project, and its content.
type File = (&'static str, &'static str);

macro_rules! from {
    ($folder:literal, $path:literal) => {
        ($path, include_str!(concat!("../../../", $folder, $path)))
    };
}

/// The files that are the author's to edit.
fn templates(kind: Kind, language: Language) -> Vec<File> {
    let example: &[File] = match (kind, language) {
        (Kind::Rule, Language::Rust) => {
            &[from!("examples/plugins/rule/", "src/lib.rs"), from!("examples/plugins/rule/", "cases.toml")]
        }
        (Kind::Rule, Language::Python) => &[
            from!("examples/plugins/rule/", "rule_app.py"),
            ("cases.toml", include_str!("../../../examples/plugins/rule/python-cases.toml")),
        ],
        (Kind::Watch, Language::Rust) => {
            &[from!("examples/plugins/watch/", "src/lib.rs"), from!("examples/plugins/watch/", "cases.toml")]
        }
        (Kind::Watch, Language::Python) => {
            &[from!("examples/plugins/watch/", "watch_app.py"), from!("examples/plugins/watch/", "cases.toml")]
        }
        (Kind::Driver, Language::Rust) => {
            &[from!("examples/plugins/driver/", "src/lib.rs"), from!("examples/plugins/driver/", "cases.toml")]
        }
        (Kind::Driver, Language::Python) => &[
            from!("examples/plugins/driver/", "driver_app.py"),
            from!("examples/plugins/driver/", "cases.toml"),
            from!("examples/plugins/driver/", "manifest.json"),
        ],
    };
    // `cargo package` leaves out any folder that holds a Cargo.toml, hence the templates' names.
    let project = match language {
        Language::Rust => [
            ("Cargo.toml", include_str!("templates/manifest-rust.toml")),
            ("README.md", include_str!("templates/readme-rust.md")),
        ],
        Language::Python => [
            ("pyproject.toml", include_str!("templates/manifest-python.toml")),
            ("README.md", include_str!("templates/readme-python.md")),
        ],
    };
    [&project[..], example, &[(".gitignore", include_str!("templates/gitignore"))]].concat()
}

/// labgate's own files, which a project gets unchanged.
fn copies(language: Language) -> Vec<(PathBuf, &'static [u8])> {
    let mut copies = files_in(&WIT, Path::new("wit"));
    if matches!(language, Language::Rust) {
        let folder = Path::new(SDK_FOLDER);
        copies.push((folder.join("Cargo.toml"), SDK_MANIFEST.as_bytes()));
        copies.push((folder.join("LICENSE"), include_bytes!("../../../LICENSE")));
        copies.extend(files_in(&SDK, &folder.join("src")));
    }
    copies
}

fn files_in(embedded: &Dir<'static>, destination: &Path) -> Vec<(PathBuf, &'static [u8])> {
    let files = |entry: &'static DirEntry| match entry {
        DirEntry::Dir(inner) => files_in(inner, destination),
        DirEntry::File(file) => vec![(destination.join(file.path()), file.contents())],
    };
    embedded.entries().iter().flat_map(files).collect()
}

/// Narrower than what a manifest may say, since the name is also that of a Cargo or Python package.
pub fn check_name(name: &str) -> anyhow::Result<()> {
    let is_plain = name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'));
    let has_ends = name.starts_with(char::is_alphabetic) && name.ends_with(char::is_alphanumeric);
    ensure!(
        is_plain && has_ends && name.len() <= 40,
        "`{}` cannot name a plugin: use up to 40 of a-z and 0-9, a letter first, with `-` or `_` between words",
        excerpt(name, 60)
    );
    ensure!(bundled::find(name).is_none(), "`{name}` is the name of a bundled plugin; choose another");
    Ok(())
}

/// Writes the folder `name`, and gives the paths in it.
pub fn scaffold(name: &str, kind: Kind, language: Language) -> anyhow::Result<Vec<PathBuf>> {
    match std::fs::create_dir(name) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            bail!("`{name}` already exists here; choose another name or another folder")
        }
        created => created.with_context(|| format!("cannot create the folder {name}"))?,
    }
    let (word, world) = match kind {
        Kind::Rule => ("rule", "rule"),
        Kind::Watch => ("watch", "watching-rule"),
        Kind::Driver => ("driver", "driver"),
    };
    let mut paths = Vec::new();
    let mut write = |path: PathBuf, content: &[u8]| {
        let file = Path::new(name).join(&path);
        paths.push(path);
        let written =
            file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&file, content));
        written.with_context(|| format!("cannot write {}", file.display()))
    };
    for (path, template) in templates(kind, language) {
        let content = template
            .replace(EXAMPLE_NAME, name)
            .replace("{kind}", word)
            .replace("{world}", world)
            .replace("{crate}", &name.replace('-', "_"));
        write(path.into(), content.as_bytes())?;
    }
    for (path, content) in copies(language) {
        write(path, content)?;
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use toml::{Table, Value};

    use super::SDK_MANIFEST;

    /// A section of the SDK's manifest, with what it takes from the workspace written out.
    fn resolved(section: &str) -> Table {
        let read = |text: &str| Value::Table(text.parse().unwrap());
        let root = read(include_str!("../../../Cargo.toml"));
        let own = read(include_str!("../../../plugins/sdk/package/Cargo.toml"));
        let resolve = |(key, value): (&String, &Value)| match value.get("workspace") {
            Some(_) => (key.clone(), root["workspace"][section][key].clone()),
            None => (key.clone(), value.clone()),
        };
        own[section].as_table().unwrap().iter().map(resolve).collect()
    }

    #[test]
    fn a_project_gets_the_sdks_own_version_and_dependencies() {
        let written: Table = SDK_MANIFEST.parse().unwrap();
        for section in ["package", "dependencies"] {
            assert_eq!(written[section].as_table(), Some(&resolved(section)), "mend templates/manifest-sdk.toml");
        }
    }
}
