//! Writing a new project, from the examples and the WIT that are part of the binary.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;

use crate::plugin::bundled;
use labgate_model::text::excerpt;

/// What the examples call themselves.
const EXAMPLE_NAME: &str = "example-plugin";

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    Rule,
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

const COMMON: [File; 5] = [
    (".gitignore", include_str!("templates/gitignore")),
    from!("", "wit/driver.wit"),
    from!("", "wit/rule.wit"),
    from!("", "wit/types.wit"),
    from!("", "wit/worlds.wit"),
];

fn files(kind: Kind, language: Language) -> Vec<File> {
    let data: &[File] = match kind {
        Kind::Rule => &[from!("examples/plugins/rule/", "cases.toml")],
        Kind::Driver => {
            &[from!("examples/plugins/driver/", "cases.toml"), from!("examples/plugins/driver/", "manifest.json")]
        }
    };
    let source = match (kind, language) {
        (Kind::Rule, Language::Rust) => from!("examples/plugins/rule/", "src/lib.rs"),
        (Kind::Rule, Language::Python) => from!("examples/plugins/rule/", "rule_app.py"),
        (Kind::Driver, Language::Rust) => from!("examples/plugins/driver/", "src/lib.rs"),
        (Kind::Driver, Language::Python) => from!("examples/plugins/driver/", "driver_app.py"),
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
    [&project[..], &[source], data, &COMMON].concat()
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
pub fn scaffold(name: &str, kind: Kind, language: Language) -> anyhow::Result<Vec<&'static str>> {
    match std::fs::create_dir(name) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            bail!("`{name}` already exists here; choose another name or another folder")
        }
        created => created.with_context(|| format!("cannot create the folder {name}"))?,
    }
    let world = match kind {
        Kind::Rule => "rule",
        Kind::Driver => "driver",
    };
    let files = files(kind, language);
    for (path, content) in &files {
        let path = Path::new(name).join(path);
        let content =
            content.replace(EXAMPLE_NAME, name).replace("{kind}", world).replace("{crate}", &name.replace('-', "_"));
        let written =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}
