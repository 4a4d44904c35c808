//! The results of a unit's runs. A result exists from the moment its run starts.

use std::collections::BTreeMap;

use labgate_sdk::driver::{Link, Result};
use labgate_sdk::{NodeId, Scalar};
use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{Server, Unit};
use crate::page::MAX_BYTES;
use crate::structure::{self, decode_strings};
use crate::tools::{Listing, Sample};
use crate::ua::{self, Tree, Values};

/// A unit's results, newest first.
pub struct Index {
    pub tree: Tree,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub name: String,
    /// Its DeviceProgramRunId, where that is not its name.
    pub run_id: Option<String>,
    pub node: NodeId,
    pub started: Option<String>,
}

/// A field is none where the server has nothing, or nothing readable.
#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    template: Option<String>,
    pub started: Option<String>,
    pub stopped: Option<String>,
    pub properties: Option<BTreeMap<String, String>>,
    samples: Option<Vec<Sample>>,
    supervisory_job_id: String,
    supervisory_task_id: String,
}

pub fn list(server: &Server, listing: &Listing) -> Result<Value> {
    let index = Index::read(server.link, server.unit(&listing.at)?)?;
    let summaries = index.summaries(server.link, listing.window(&index.entries))?;
    Ok(listing.page("results", summaries.into_iter().map(|summary| summary.fitted(MAX_BYTES)), index.entries.len()))
}

/// The template that a running unit is working on, if the server tells.
pub fn running_template(link: &Link, unit: &Unit) -> Result<Option<String>> {
    if let Some(active) = &unit.active_program {
        let current = Tree::of(link, [active])?.find(active, "CurrentProgramTemplate");
        let name = Values::read(link, [&current])?.body(&current).and_then(structure::node_name);
        if name.as_ref().is_some_and(|name| !name.is_empty()) {
            return Ok(name);
        }
    }
    let index = Index::read(link, unit)?;
    let newest = index.summaries(link, index.entries.get(..1).unwrap_or_default())?.pop();
    Ok(newest.filter(|run| run.stopped.is_none()).and_then(|run| run.template))
}

impl Entry {
    /// What the run is known by.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.run_id.as_deref().into_iter().chain([self.name.as_str()])
    }
}

impl Index {
    pub fn read(link: &Link, unit: &Unit) -> Result<Self> {
        let (members, tree) = ua::members(link, &unit.result_set)?;
        let fields =
            members.iter().map(|member| ["Started", "DeviceProgramRunId"].map(|it| tree.find(&member.node, it)));
        let fields: Vec<_> = fields.collect();
        let values = Values::read(link, fields.iter().flatten())?;
        let entries = members.iter().zip(&fields).map(|(member, [started, run_id])| Entry {
            name: member.browse_name.clone(),
            run_id: values.text(run_id).filter(|id| *id != member.browse_name).map(|id| format!("{id:.500}")),
            node: member.node.clone(),
            started: values.text(started).map(str::to_owned),
        });
        let mut entries: Vec<_> = entries.collect();
        // The host writes every time in UTC and at one width, so the texts sort as the times do.
        entries.sort_by(|a, b| (&b.started, &b.name).cmp(&(&a.started, &a.name)));
        Ok(Self { tree, entries })
    }

    pub fn summaries(&self, link: &Link, entries: &[Entry]) -> Result<Vec<Summary>> {
        const FIELDS: [&str; 5] = ["Stopped", "Properties", "Samples", "SupervisoryJobId", "SupervisoryTaskId"];
        let templates: Vec<_> = entries.iter().map(|entry| self.tree.find(&entry.node, "ProgramTemplate")).collect();
        let below = Tree::of(link, templates.iter().flatten())?;
        let ids: Vec<_> = templates.iter().map(|template| below.find(template.as_ref()?, "DeviceTemplateId")).collect();
        let fields: Vec<_> = entries.iter().map(|entry| FIELDS.map(|name| self.tree.find(&entry.node, name))).collect();
        let values = Values::read(link, fields.iter().flatten().chain(&ids))?;

        let text = |node| values.text(node).map(str::to_owned);
        let summaries =
            entries.iter().zip(&ids).zip(&fields).map(|((entry, template), fields)| {
                let [stopped, properties, samples, job_id, task_id] = fields;
                Summary {
                    name: entry.name.clone(),
                    run_id: entry.run_id.clone(),
                    template: text(template),
                    started: entry.started.clone(),
                    stopped: text(stopped),
                    properties: decoded(values.elements(properties), |[key, value]| (key, value)),
                    samples: decoded(values.elements(samples), |[container_id, sample_id, position, custom_data]| {
                        Sample { container_id, sample_id, position, custom_data }
                    }),
                    supervisory_job_id: text(job_id).unwrap_or_default(),
                    supervisory_task_id: text(task_id).unwrap_or_default(),
                }
            });
        Ok(summaries.collect())
    }
}

/// An array of structures of strings; none if any is something else.
fn decoded<const N: usize, T, C: FromIterator<T>>(
    elements: Option<&[Scalar]>,
    build: impl Fn([String; N]) -> T,
) -> Option<C> {
    elements?.iter().filter_map(ua::body_of).map(|body| decode_strings(body).map(&build)).collect()
}

impl Summary {
    /// Leaves out samples, and then properties, until the entry is no larger than this.
    pub fn fitted(mut self, max_bytes: usize) -> Value {
        let size = |summary: &Self| json!(summary).to_string().len();
        let (mut samples_omitted, mut properties_omitted) = (0, 0);
        while size(&self) > max_bytes {
            if let Some(samples) = self.samples.as_mut().filter(|samples| !samples.is_empty()) {
                samples_omitted += samples.split_off(samples.len() * 3 / 4).len();
            } else if let Some(properties) = self.properties.take() {
                properties_omitted = properties.len();
            } else {
                break;
            }
        }
        let mut entry = json!(self);
        for (key, count) in [("samples_omitted", samples_omitted), ("properties_omitted", properties_omitted)] {
            if count > 0 {
                entry[key] = json!(count);
            }
        }
        entry
    }
}
