//! `labgate witness verify`.

use crate::cli::{Exit, output};
use crate::witness::{Ledger, Verification};

pub fn verify(ledger: &Ledger, as_json: bool) -> Result<(), Exit> {
    let verification = ledger.verify()?;
    if as_json {
        output::json(&verification)?;
    } else {
        describe(ledger, &verification);
    }
    if verification.ok { Ok(()) } else { Err(Exit::Reported) }
}

fn describe(ledger: &Ledger, Verification { records, unchained, head, first_bad, .. }: &Verification) {
    let dir = ledger.dir();
    match first_bad {
        Some(bad) => {
            output::line(&format!("Damaged: {}, line {}: {}", dir.join(&bad.file).display(), bad.line, bad.problem));
            output::line(&format!("Intact records before that line: {records}"));
        }
        None if *records == 0 => output::line(&format!("No records to verify in {}", dir.display())),
        None => output::line(&format!("Verified: every record in {} is intact ({records} in all)", dir.display())),
    }
    if *unchained > 0 {
        output::line(&format!("Of these, unchained and so checked by their own hash alone: {unchained}"));
    }
    if let Some(head) = head {
        output::line(&format!("Last verified link: seq {}, {}", head.seq, head.sha256));
    }
}
