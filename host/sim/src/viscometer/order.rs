//! What a client asks of a run.

use opcua::types::{StatusCode, Variant};
use serde::Serialize;

use super::lads::{KEY_VALUE, SAMPLE_INFO};

/// The arguments of `StartProgram`.
#[derive(Serialize)]
pub struct Order {
    pub template: String,
    pub job_id: String,
    pub task_id: String,
    properties: Vec<Vec<String>>,
    pub samples: Vec<Vec<String>>,
    #[serde(skip)]
    pub raw_properties: Variant,
    #[serde(skip)]
    pub raw_samples: Variant,
}

impl Order {
    pub fn decode(arguments: &[Variant]) -> Result<Self, StatusCode> {
        let [template, properties, job_id, task_id, samples] = arguments else {
            return Err(StatusCode::BadArgumentsMissing);
        };
        let text = |value: &Variant| match value {
            Variant::String(text) => Ok(text.as_ref().to_owned()),
            _ => Err(StatusCode::BadTypeMismatch),
        };
        Ok(Self {
            template: text(template)?,
            job_id: text(job_id)?,
            task_id: text(task_id)?,
            properties: KEY_VALUE.decode_array(properties)?,
            samples: SAMPLE_INFO.decode_array(samples)?,
            raw_properties: flat(properties),
            raw_samples: flat(samples),
        })
    }
}

/// The library gives an empty array an empty list of dimensions, which it then writes but cannot read.
fn flat(array: &Variant) -> Variant {
    let mut array = array.clone();
    if let Variant::Array(array) = &mut array {
        array.dimensions = None;
    }
    array
}
