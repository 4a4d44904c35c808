//! Program templates, and starting a run.

use labgate_sdk::driver::{Draft, Failure, Link, Result, StepOutcome, StepStatus};
use labgate_sdk::{NodeId, opcua};
use serde_json::{Value, json};

use crate::methods::{self, Methods, START_PROGRAM};
use crate::model::{Server, Unit};
use crate::place::refusal;
use crate::properties;
use crate::structure::encode_strings;
use crate::tools::{Listing, Sample, StartProgram};
use crate::ua::{self, HAS_ENCODING, Values};

/// The numbers of a data type and of its binary encoding in the LADS NodeSet.
const KEY_VALUE_TYPE: (u32, u32) = (3003, 5045);
const SAMPLE_INFO_TYPE: (u32, u32) = (3002, 5042);
const MAX_DESCRIPTION_CHARS: usize = 4000;

pub struct Template {
    /// The browse name.
    pub name: String,
    /// What StartProgram takes.
    pub id: String,
    pub description: String,
}

pub fn templates(link: &Link, unit: &Unit) -> Result<Vec<Template>> {
    let (members, tree) = ua::members(link, &unit.template_set)?;
    let nodes: Vec<_> = members
        .iter()
        .map(|member| ["DeviceTemplateId", "Description"].map(|name| tree.find(&member.node, name)))
        .collect();
    let values = Values::read(link, nodes.iter().flatten())?;
    let templates = members.iter().zip(&nodes).map(|(member, [id, description])| Template {
        name: member.browse_name.clone(),
        id: values.text(id).unwrap_or(&member.browse_name).to_owned(),
        description: values.text(description).unwrap_or_default().chars().take(MAX_DESCRIPTION_CHARS).collect(),
    });
    Ok(templates.collect())
}

pub fn list(server: &Server, listing: &Listing) -> Result<Value> {
    let all = templates(server.link, server.unit(&listing.at)?)?;
    let entry = |template: &Template| json!({ "name": template.name, "description": template.description });
    Ok(listing.page("templates", listing.window(&all).iter().map(entry), all.len()))
}

pub fn plan(server: &Server, start: &StartProgram) -> Result<Draft> {
    let samples = start.given_samples().map_or_else(|| vec![placeholder()], <[_]>::to_vec);
    server.label("template_name", json!(start.template_name));
    server.label("sample_context", json!(samples));
    let unit = server.unit(&start.at)?;
    let template = exact_template(server.link, unit, &start.template_name)?;
    let method = Methods::of(server.link, &unit.machine)?
        .find(START_PROGRAM)
        .map_err(|why| Failure::new(format!("{} {why}. See lads_get_state_machine_methods", unit.names.channel)))?;

    let [key_value, sample_info] = binary_encodings(server, [KEY_VALUE_TYPE, SAMPLE_INFO_TYPE])?;
    let properties = start.properties.iter().flatten().map(|(key, value)| encode_strings(&key_value, &[key, value]));
    let samples = samples.iter().map(|Sample { container_id, sample_id, position, custom_data }| {
        encode_strings(&sample_info, &[container_id, sample_id, position, custom_data])
    });
    let arguments = [
        ua::string(&template.id),
        ua::structures(properties),
        ua::string(start.supervisory_job_id.as_deref().unwrap_or_default()),
        ua::string(start.supervisory_task_id.as_deref().unwrap_or_default()),
        ua::structures(samples),
    ];
    let draft = Draft::new();
    draft.call(&method.object, &method.node, &arguments);
    Ok(draft)
}

pub fn finish(link: &Link, start: &StartProgram, outcome: &StepOutcome) -> Value {
    let mut result = methods::report(link, &start.at, START_PROGRAM, outcome);
    let run_id = outcome.outputs.first().and_then(|output| output.elements.first()).and_then(ua::text_of);
    result["invocation"]["run_id"] = json!(run_id);
    result["placeholder_sample"] = json!(start.given_samples().is_none());
    if outcome.status == StepStatus::Done
        && let Ok(undeclared) = undeclared_properties(link, start)
        && !undeclared.is_empty()
    {
        result["undeclared_properties"] = json!(undeclared);
        result["notes"] =
            json!(["The unit does not declare these properties. It may record them and still ignore them."]);
    }
    result
}

fn undeclared_properties(link: &Link, start: &StartProgram) -> Result<Vec<String>> {
    const MAX_LISTED: usize = 50;
    let declared = properties::supported(link, Server::on(link)?.unit(&start.at)?)?;
    let keys = start.properties.iter().flatten().map(|(key, _)| key);
    let undeclared = keys.filter(|key| declared.iter().all(|property| property.name != **key));
    Ok(undeclared.take(MAX_LISTED).map(|key| format!("{key:.80}")).collect())
}

/// Given any other name, real servers crash, or start whichever template contains it.
fn exact_template(link: &Link, unit: &Unit, name: &str) -> Result<Template> {
    let mut all = templates(link, unit)?;
    let position = all.iter().position(|template| template.name == name).ok_or_else(|| {
        let valid: Vec<_> = all.iter().map(|template| template.name.as_str()).collect();
        refusal(&format!("{} has no template named exactly `{name:.80}`", unit.names.channel), "template", &valid)
    })?;
    Ok(all.swap_remove(position))
}

impl StartProgram {
    fn given_samples(&self) -> Option<&[Sample]> {
        self.samples.as_deref().filter(|samples| !samples.is_empty())
    }
}

/// Without a sample, real servers crash or invent one.
fn placeholder() -> Sample {
    Sample {
        container_id: "placeholder".into(),
        sample_id: "placeholder".into(),
        position: String::new(),
        custom_data: "labgate sent this placeholder because no sample was given".into(),
    }
}

/// By reference, since some servers give the XML encoding as a data type's default.
fn binary_encodings<const N: usize>(server: &Server, types: [(u32, u32); N]) -> Result<[NodeId; N]> {
    let lads = server.model.lads;
    let mut found = opcua::browse(server.link, &types.map(|(id, _)| lads.node(id)), HAS_ENCODING, true)?.into_iter();
    Ok(types.map(|(_, standard)| {
        let binary = found.next().into_iter().flatten().find(|encoding| encoding.browse_name == "Default Binary");
        binary.map_or_else(|| lads.node(standard), |encoding| encoding.node)
    }))
}
