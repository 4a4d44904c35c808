//! What an agent is told about the bench before its first call.

use std::sync::Arc;

use super::{Bench, Instrument};
use crate::text::{excerpt, fitting};

const GENERAL: &str = "labgate operates real lab instruments. Every change passes the operator's safety rules and is \
    recorded in a ledger. A refusal says why and usually suggests a fix: follow it, or tell the user; do not look for a \
    way round. `dry_run` shows the verdicts without sending anything. If an outcome is unknown, read the instrument's \
    state before doing anything else.";

const INSTRUMENTS_BYTES: usize = 8_000;
const LIMITS_BYTES: usize = 14_000;

impl Bench {
    pub fn instructions(&self) -> String {
        let describe = |(alias, instrument): (&String, &Arc<Instrument>)| {
            let what = instrument.config.model.as_ref().unwrap_or(&instrument.config.driver);
            let description = instrument.config.description.as_ref().map(|it| format!(": {}", excerpt(it, 2000)));
            format!("{alias} ({what}){}", description.unwrap_or_default())
        };
        let instruments: Vec<String> = self.instruments.iter().map(describe).collect();
        let (listed, left_out) = instruments.split_at(fitting(&[&instruments], INSTRUMENTS_BYTES)[0]);
        let instruments = section("Instruments", listed, left_out.len());
        let rulebook = self.rulebook();
        let limits = rulebook.limits(LIMITS_BYTES);
        let listed = limits.iter().flat_map(|it| it.listed);
        [GENERAL, &instruments, &section("Limits", listed, limits.iter().map(|it| it.left_out).sum())].concat()
    }
}

fn section<'a>(title: &str, listed: impl IntoIterator<Item = &'a String>, left_out: usize) -> String {
    let more = (left_out > 0).then(|| format!("\n- and {left_out} more, for which there is no room here"));
    let lines: String = listed.into_iter().map(|line| format!("\n- {line}")).chain(more).collect();
    if lines.is_empty() { lines } else { format!("\n\n{title}:{lines}") }
}
