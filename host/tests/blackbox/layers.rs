//! The direction of the host's imports, read from its sources.

use std::collections::BTreeSet;
use std::path::Path;

/// Each may use only those after it.
const LAYERS: [&str; 7] = ["cli", "mcp", "bench", "link", "gate", "plugin", "plan"];

/// Each file's top-level module, and its code without comments. Unit tests may use anything.
fn sources(folder: &Path, above: &[String]) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module = if name == "mod" { above.to_vec() } else { [above, std::slice::from_ref(&name)].concat() };
        if path.is_dir() {
            found.extend(sources(&path, &module));
        } else if path.extension().is_some_and(|it| it == "rs") && !name.ends_with("tests") {
            let text = std::fs::read_to_string(path).unwrap();
            let code: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            found.push((module[0].clone(), code.join("\n").replace(&"super::".repeat(module.len()), "crate::")));
        }
    }
    found
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// The other modules that one uses, directly or through others.
fn reach<'a>(sources: &'a [(String, String)], start: &'a str) -> BTreeSet<&'a str> {
    let (mut reached, mut waiting) = (BTreeSet::from([start]), vec![start]);
    while let Some(module) = waiting.pop() {
        for path in sources.iter().filter(|it| it.0 == module).flat_map(|it| it.1.split("crate::").skip(1)) {
            let named = words(path.split(';').next().unwrap()).take(if path.starts_with('{') { usize::MAX } else { 1 });
            waiting.extend(named.filter(|name| sources.iter().any(|it| it.0 == *name) && reached.insert(name)));
        }
    }
    reached.remove(start);
    reached
}

#[test]
fn imports_point_one_way() {
    let sources = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("host/src"), &[]);
    for (index, layer) in LAYERS.into_iter().enumerate() {
        let reached = reach(&sources, layer);
        assert!(LAYERS[..index].iter().all(|above| !reached.contains(above)), "{layer} reaches {reached:?}");
    }
    assert!(LAYERS[1..].iter().all(|below| reach(&sources, "cli").contains(below)), "imports are not being read");
    assert_eq!(reach(&sources, "witness"), BTreeSet::new());
    for (one, other) in [("sim", "plan"), ("sim", "link"), ("plan", "sim"), ("link", "sim")] {
        assert!(!reach(&sources, one).contains(other), "{one} reaches {other}");
    }
    for (library, owner) in [("wasmtime", "plugin"), ("rmcp", "mcp")] {
        let naming = sources.iter().filter(|it| words(&it.1).any(|word| word.starts_with(library)));
        assert_eq!(naming.map(|it| &it.0[..]).collect::<BTreeSet<_>>(), [owner].into(), "naming {library}");
    }
}
