//! One HTML page that needs nothing else. All text goes in through the template's escaping.

mod entry;
mod files;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::ensure;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::entry::Entry;
use self::files::Files;
use super::{Damaged, Filter, Gist, Query};
use crate::home::Home;
use labgate_ledger::{Cursor, Found, Ledger, Phase};
use labgate_model::text::excerpt;

const MAX_RECORDS: usize = 5000;

#[derive(Default, Serialize)]
struct Report {
    entries: Vec<Entry>,
    records: usize,
    simulated: usize,
    /// For a job or a sample: how often its instruments were changed meanwhile for something else.
    other_changes: usize,
    /// Alias, vendor, model, serial, firmware and address.
    instruments: BTreeSet<(Vec<String>, bool)>,
    samples: BTreeSet<String>,
    jobs: BTreeSet<String>,
    people: BTreeSet<String>,
    /// Each part that judged a plan, with every hash that it has had.
    software: BTreeMap<String, BTreeSet<String>>,
    files: Files,
    damaged: Damaged,
    /// The entry of each `accepted` record, by its hash.
    #[serde(skip)]
    changes: HashMap<String, usize>,
}

/// The page, and an error if the ledger is not sound, which the page says too.
pub fn render(
    home: &Home,
    ledger: &Ledger,
    query: &Query,
    is_demo: bool,
) -> anyhow::Result<(String, anyhow::Result<()>)> {
    let mut report = Report::default();
    for found in ledger.search_forwards(query)? {
        if let Some(found) = report.damaged.unless(found) {
            report.add(home, found)?;
        }
    }
    ensure!(report.records > 0 || !report.damaged.is_none(), "no record in {} matches", ledger.dir().display());
    if query.filter.job_id.is_some() || query.filter.sample_id.is_some() {
        report.add_meanwhile(home, ledger)?;
    }
    let verification = ledger.verify()?;
    let shown = |time: jiff::Timestamp| time.strftime("%F %T").to_string();
    let filter = json!(Filter { since: None, until: None, time_zone: None, ..query.filter.clone() });
    let given = filter.as_object().into_iter().flatten();
    let given = given.filter_map(|(key, value)| Some((key.trim_end_matches("_id"), excerpt(value.as_str()?, 200))));
    let times = [("from", query.since), ("before", query.before)].into_iter();
    let times = times.filter_map(|(word, time)| Some((word, shown(time?) + " UTC")));
    let context = json!({
        "report": report,
        "selection": given.chain(times).collect::<Vec<_>>(),
        "verification": verification,
        "folder": ledger.dir().display().to_string(),
        "is_demo": is_demo,
        "hash_of_nothing": hex::encode(Sha256::digest("")),
        "made": shown(jiff::Timestamp::now()),
        "version": env!("CARGO_PKG_VERSION"),
    });
    // The ending of the name switches escaping on.
    let page = minijinja::Environment::new().render_named_str(
        "report.html",
        include_str!("report.html"),
        minijinja::value::Serde(context),
    )?;
    let soundness = match verification.ok {
        true => report.damaged.into_result(),
        false => Err(anyhow::anyhow!("the ledger does not verify, as the report says; run `labgate witness verify`")),
    };
    Ok((page, soundness))
}

impl Report {
    fn add(&mut self, home: &Home, Found { record, cursor, .. }: Found) -> anyhow::Result<()> {
        self.records += 1;
        ensure!(
            self.records <= MAX_RECORDS,
            "more than {MAX_RECORDS} records match, which is the limit of a report; narrow it with --since, --until, \
             --job-id or --sample-id, or use `labgate witness export`"
        );
        let gist = Gist(&record);
        self.take_stock(gist);
        gist.items("artifacts").for_each(|saved| self.files.add(home, saved, gist));
        let is_outcome = record.phase().is_some_and(Phase::is_outcome);
        match self.changes.get(gist.text("accepted_sha256")).filter(|_| is_outcome) {
            Some(change) => self.entries[*change].conclude(gist),
            None => {
                if record.phase() == Some(Phase::Accepted) {
                    self.changes.insert(record.sha256().into(), self.entries.len());
                }
                self.entries.push(Entry::new(gist, cursor));
            }
        }
        Ok(())
    }

    fn take_stock(&mut self, gist: Gist) {
        let short = |text: &str| excerpt(text, 200);
        let (alias, simulated) = (gist.text("node_alias"), gist.is_simulated());
        self.simulated += usize::from(simulated);
        let [vendor, model, serial, firmware] = ["vendor", "model", "serial", "firmware"].map(|it| gist.identity(it));
        // One that has not answered yet is known only by its alias, and gives way to the same alias with a name.
        if !alias.is_empty() && (!serial.is_empty() || self.instruments.iter().all(|(known, _)| known[0] != alias)) {
            self.instruments.retain(|(known, _)| known[0] != alias || !known[3].is_empty());
            let row = [alias, vendor, model, serial, firmware, gist.text("server_url")];
            self.instruments.insert((row.map(short).into(), simulated));
        }
        self.samples.extend(gist.sample_ids().into_iter().map(short));
        self.jobs.extend(gist.job_ids().into_iter().map(short));
        let roles = [("operator", "operator"), ("os_user", "OS user"), ("initiator", "client")];
        let people =
            roles.into_iter().filter(|(key, _)| !matches!((*key, gist.text(key)), (_, "") | ("initiator", "labgate")));
        self.people.extend(people.map(|(key, role)| format!("{} ({role})", short(gist.text(key)))));
        let hashes = gist.at(&["hashes"]);
        let rules =
            hashes["rules"].as_object().into_iter().flatten().map(|(name, hash)| (format!("rule {name}"), hash));
        let own = [
            ("labgate", "labgate version".into()),
            ("configuration", "configuration".into()),
            ("driver", format!("driver of {alias}")),
        ];
        for (part, hash) in own.into_iter().map(|(key, part)| (part, &hashes[key])).chain(rules) {
            if let Value::String(hash) = hash {
                self.software.entry(short(&part)).or_default().insert(short(hash));
            }
        }
    }

    /// A stop, an edit of the rules and another job's change name neither this job nor this sample, yet bear on them.
    fn add_meanwhile(&mut self, home: &Home, ledger: &Ledger) -> anyhow::Result<()> {
        let own: BTreeSet<Cursor> = self.entries.iter().map(|entry| entry.cursor.clone()).collect();
        let (Some(first), Some(last)) = (own.first(), own.last()) else { return Ok(()) };
        let since = self.entries.iter().filter_map(|entry| entry.instant).min();
        let aliases: BTreeSet<String> = self.instruments.iter().map(|(row, _)| row[0].clone()).collect();
        for phase in ["accepted", "stopped", "reloaded"] {
            let filter = Filter { phase: Some(phase.into()), ..Filter::default() };
            let mut query = Query::new(filter).map_err(anyhow::Error::msg)?;
            query.since = since;
            let found = ledger.search_forwards(&query)?.flatten().take_while(|it| it.cursor < *last);
            for found in found.filter(|it| it.cursor > *first && !own.contains(&it.cursor)) {
                match phase {
                    "accepted" => {
                        self.other_changes += usize::from(aliases.contains(Gist(&found.record).text("node_alias")));
                    }
                    _ => self.add(home, found)?,
                }
            }
        }
        self.entries.sort_by(|a, b| a.cursor.cmp(&b.cursor));
        Ok(())
    }
}
