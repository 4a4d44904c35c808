//! Running a plugin's cases on the offline bench. The operator's configuration plays no part.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::cases::{Case, Cases, Difference, Event};
use super::watching;
use crate::bench::Bench;
use crate::config::{Config, Setup};
use crate::gate::Gate;
use crate::home::Home;
use crate::offline::{Models, Offline, word_value};
use crate::plugin::{Plugin, RulePlugin};
use crate::schema::Problem;
use labgate_model::text::{excerpt, hint};
use labgate_model::{Effect, Failure, PastValue, Profile, Value, Verdict};

/// What a rule's settings call the instrument of a case.
const ALIAS: &str = "dut";
/// The host's own verdicts on a plan that never got an answer from the plugin.
const FAULTS: [&str; 3] = ["invalid-command", "driver-failed", "rule-failed"];

#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    pub ok: bool,
    pub differences: Vec<Difference>,
    pub verdict: Verdict,
    pub effects: Vec<Effect>,
}

/// An error is a mistake in the cases. `drivers` is a plugin folder for models that no bundled driver knows.
pub async fn run_cases(
    home: &Home,
    plugin: &Plugin,
    cases: &Cases,
    drivers: Option<&Path>,
) -> anyhow::Result<Vec<Outcome>> {
    let (home, _folder) = home.scratch()?;
    let bench = Bench::open(&Setup { plugins: drivers.map(Into::into), ..Setup::of(home) }, Config::default()).await?;
    let mut trial = Trial { bench: &bench, models: Models::new(&bench), plugin, cases };
    let mut outcomes = Vec::new();
    for (index, case) in cases.case.iter().enumerate() {
        outcomes.push(trial.run(case, &format!("/case/{index}")).await.map_err(|it| cases.source.explain(it))?);
    }
    Ok(outcomes)
}

struct Trial<'a> {
    bench: &'a Bench,
    models: Models<'a>,
    plugin: &'a Plugin,
    cases: &'a Cases,
}

impl<'a> Trial<'a> {
    async fn run(&mut self, case: &Case, place: &str) -> Result<Outcome, Problem> {
        let at = |key: &str, failure: Failure| Problem::new(format!("{place}/{key}"), failure.message);
        let Some(command) = &case.command else { return self.watch(case, place).await };
        let mut offline = self.bench_for(case, place).await?;
        let now = offline.time.as_duration().as_secs_f64();
        for (index, Event { ago_s, channel, quantity, value, certain }) in case.timeline.iter().enumerate() {
            let past = |value| PastValue { time: now - ago_s, value, certain: certain.unwrap_or(true) };
            let remembered = state_value(value).and_then(|value| offline.remember(channel, quantity, past(value)));
            remembered.map_err(|failure| at(&format!("timeline/{index}"), failure))?;
        }
        for (channel, quantities) in &case.state {
            for (quantity, value) in quantities {
                let assumed = state_value(value).and_then(|value| offline.assume(channel, quantity, value));
                assumed.map_err(|failure| at(&format!("state/{channel}/{quantity}"), failure))?;
            }
        }
        let findings = offline.check(&[command.trim()]).await.map_err(|failure| at("command", failure))?;
        let effects: Vec<&Effect> = findings.iter().flat_map(|it| &it.steps).flat_map(|it| &it.effects).collect();
        let is_fault = |verdict: &Verdict| FAULTS.contains(&&verdict.rule_id[..]);
        // What the host says of an opaque step is not the rule's verdict.
        let counts = |it: &&Verdict| it.rule.is_some() || is_fault(it) || matches!(self.plugin, Plugin::Driver(_));
        let verdict = findings.iter().flat_map(|finding| &finding.verdicts).find(counts);
        let verdict = verdict.cloned().unwrap_or_else(Verdict::no_rule_matched);
        let due = findings.iter().flat_map(|finding| &finding.deadlines).map(|deadline| deadline.due).min();
        let deadline_s = due.map(|due| due.as_duration().as_secs_f64() - now);
        let differences = case.differences(&verdict, is_fault(&verdict), &effects, deadline_s);
        let name = case.name.clone().unwrap_or_else(|| command.clone());
        Ok(Outcome {
            name,
            ok: differences.is_empty(),
            differences,
            verdict,
            effects: effects.into_iter().cloned().collect(),
        })
    }

    async fn watch(&mut self, case: &Case, place: &str) -> Result<Outcome, Problem> {
        let Plugin::Rule(rule) = self.plugin else { return Err(Problem::new(place, "a driver watches nothing")) };
        let profile = match self.cases.channels.is_empty() || case.model.is_some() {
            true => self.bench_for(case, place).await?.profile().clone(),
            false => watching::profile(ALIAS, &self.cases.channels),
        };
        let gate = self.gate_of(rule, case, place, &profile).await?;
        let moment = watching::moment(profile, case, state_value).map_err(|problem| problem.under(place))?;
        let verdict = watching::verdict(&gate, moment).await;
        let differences = case.differences(&verdict, FAULTS.contains(&&verdict.rule_id[..]), &[], None);
        let name = case.name.clone().unwrap_or_else(|| {
            format!("watching {}", case.live.iter().flatten().cloned().collect::<Vec<_>>().join(", "))
        });
        Ok(Outcome { name, ok: differences.is_empty(), differences, verdict, effects: Vec::new() })
    }

    async fn gate_of(
        &self,
        rule: &Arc<RulePlugin>,
        case: &Case,
        place: &str,
        profile: &Arc<Profile>,
    ) -> Result<Gate, Problem> {
        let name = &rule.about.name;
        let rules = BTreeMap::from([(name.clone(), rule.clone())]);
        let configured =
            BTreeMap::from([(name.clone(), case.settings.as_ref().unwrap_or(&self.cases.settings).clone())]);
        Gate::new(&rules, &configured, &[profile.clone()].into()).await.map_err(|Problem { path, message }| {
            let settings = format!("{}/settings", if case.settings.is_some() { place } else { "" });
            Problem::new(path.trim_start_matches(&format!("/rules/{name}")), message).under(&settings)
        })
    }

    /// A rule judges alone, on a known driver's effects. A driver's effects go before the bundled rules.
    async fn bench_for(&mut self, case: &Case, place: &str) -> Result<Offline, Problem> {
        let place_of = |key: &str, is_own: bool| format!("{}/{key}", if is_own { place } else { "" });
        let in_model = |message: String| Problem::new(place_of("model", case.model.is_some()), message);
        let in_settings = |problem: Problem| problem.under(&place_of("settings", case.settings.is_some()));
        let model = case.model.as_ref().or(self.cases.model.as_ref());
        let model =
            model.ok_or_else(|| Problem::new(place, "give a `model`, in this case or at the top of the file"))?;
        let settings = case.settings.as_ref().unwrap_or(&self.cases.settings);
        let unknown = |hint: String| in_model(format!("there is no SCPI model `{}`; {hint}", excerpt(model, 60)));
        match self.plugin {
            Plugin::Rule(rule) => {
                let found = self.models.find(model).await.map_err(|failure| in_model(failure.message))?;
                let offline = found.ok_or_else(|| unknown(hint(model, self.models.names())))?.alone_as(ALIAS);
                let gate = self.gate_of(rule, case, place, offline.profile()).await?;
                Ok(offline.judged_by(gate))
            }
            Plugin::Driver(driver) => {
                let settings = &driver.manifest.about.read_settings(settings.clone()).map_err(in_settings)?;
                let manifest = driver.describe(&serde_json::json!(settings).to_string()).await;
                let manifest = manifest.map_err(|error| in_settings(Problem::new("", format!("{error:#}"))))?;
                let offline = Offline::of_driver(self.bench, driver, &manifest, settings, model);
                offline.ok_or_else(|| unknown(hint(model, manifest.models.iter().map(|it| &it.model))))
            }
        }
    }
}

fn state_value(value: &serde_json::Value) -> Result<Value, Failure> {
    let value = serde_json::from_value(value.clone());
    Ok(match value.map_err(|_| Failure::new("a value is a number, true, false or a word"))? {
        Value::Text(word) => word_value(&word),
        value => value,
    })
}
