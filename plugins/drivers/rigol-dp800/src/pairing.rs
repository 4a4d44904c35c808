//! A DP900 or a DP2000 takes the DP800's commands, so it may be treated as one. But it can join CH1 and CH2 inside, in
//! series or in parallel. A command to either then moves both, and even `*RST` does not part them.

use labgate_sdk::Effect;
use labgate_sdk::driver::{Explanation, Link, Result};
use labgate_sdk::scpi::query_word;

/// Makes each step opaque that changes a joined channel, unless it switches off.
pub fn mark(link: &Link, explanations: &mut [Explanation]) -> Result<()> {
    let model = link.instrument().true_model().to_ascii_uppercase();
    let can_pair = model.starts_with("DP9") || model.starts_with("DP2");
    let is_affected = |effect: &Effect| effect.channel != "CH3" && !effect.switches_off();
    let mut affected = explanations.iter_mut().filter(|step| step.effects.iter().any(is_affected)).peekable();
    if !can_pair || link.is_offline() || affected.peek().is_none() {
        return Ok(());
    }
    let pairing = query_word(link, ":OUTPut:PAIR?", &["OFF", "SERIES", "PARALLEL"])?;
    if pairing != "OFF" {
        let why =
            format!("CH1 and CH2 are joined in {}, so both would change; part them first", pairing.to_lowercase());
        for step in affected {
            step.effects.extend(["CH1", "CH2"].map(|channel| Effect::opaque(channel, &why)));
        }
    }
    Ok(())
}
