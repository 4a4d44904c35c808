//! The plugins that are part of the binary.

macro_rules! bundled {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../../bundled/", $name, ".wasm")))),*]
    };
}

type Bundle = &'static [(&'static str, &'static [u8])];

#[rustfmt::skip]
pub const RULES: Bundle = bundled![
    "approval",
    "interlock",
    "kikusui-conductance",
    "lads-run-guard",
    "limits",
    "low-resistance",
    "time-budget",
];

#[rustfmt::skip]
pub const DRIVERS: Bundle = bundled![
    "kikusui-plz5w",
    "lads",
    "rigol-dl3000",
    "rigol-dp800",
    "rigol-scope",
    "scpi-generic",
];

pub fn all() -> impl Iterator<Item = (&'static str, &'static [u8])> {
    RULES.iter().chain(DRIVERS).copied()
}

pub fn find(name: &str) -> Option<&'static [u8]> {
    all().find(|(bundled, _)| *bundled == name).map(|(_, bytes)| bytes)
}
