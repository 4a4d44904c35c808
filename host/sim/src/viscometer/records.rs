//! What the viscometer remembers: result files, the history of its sensors, and events that are yet to be sent.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use opcua::nodes::BaseEventType;
use opcua::server::ContinuationPoint;
use opcua::server::node_manager::HistoryNode;
use opcua::types::{
    Argument, ByteString, DataTypeId, DataValue, DateTime, Guid, HistoryData, ObjectTypeId, ReadRawModifiedDetails,
    StatusCode, Variant,
};
use serde_json::json;

use super::lads::{self, LADS, VENDOR};
use super::model::{UNIT_STATE, sensor_unit};
use super::tree::{Tree, node, path};

const SAMPLE_PERIOD: Duration = Duration::from_millis(200);
/// About ten minutes.
const SAMPLES_KEPT: usize = 3000;
const SAMPLES_PER_PAGE: usize = 500;
const MAX_OPEN_FILES: usize = 100;

/// A step's name, and what each sensor read at its end.
pub type Step = (String, [(&'static str, f64); 6]);

#[derive(Default)]
pub struct Records {
    pub events: Vec<BaseEventType>,
    files: BTreeMap<String, Vec<u8>>,
    /// For each handle, its file and its position.
    open: BTreeMap<u32, (String, usize)>,
    last_handle: u32,
    history: BTreeMap<String, (Instant, VecDeque<DataValue>)>,
}

impl Records {
    pub fn announce(&mut self, severity: u16, message: String) {
        let id = ByteString::from(Guid::new().to_string().into_bytes());
        let mut event = BaseEventType::new_now(ObjectTypeId::BaseEventType, id, message);
        (event.source_node, event.source_name, event.severity) = (node(UNIT_STATE), "ViscometerUnit".into(), severity);
        self.events.push(event);
    }

    pub fn sample(&mut self, variable: &str, value: &DataValue) {
        let (due, values) = self.history.entry(variable.into()).or_insert_with(|| (Instant::now(), VecDeque::new()));
        if Instant::now() >= *due {
            *due = Instant::now() + SAMPLE_PERIOD;
            values.push_back(value.clone());
            values.drain(..values.len().saturating_sub(SAMPLES_KEPT));
        }
    }

    pub fn read_history(&self, details: &ReadRawModifiedDetails, request: &mut HistoryNode) {
        let Some((_, values)) = self.history.get(&path(request.node_id())) else {
            return request.set_status(StatusCode::BadHistoryOperationUnsupported);
        };
        let resumed = request.continuation_point().and_then(|point| point.get::<DateTime>());
        let span = resumed.copied().unwrap_or(details.start_time)..details.end_time;
        let mut wanted = values.iter().filter(|value| value.source_timestamp.is_some_and(|time| span.contains(&time)));
        let asked = Some(details.num_values_per_node as usize).filter(|asked| *asked > 0).unwrap_or(usize::MAX);
        let page = wanted.by_ref().take(asked.min(SAMPLES_PER_PAGE)).cloned().collect();
        let next = wanted.next().and_then(|value| value.source_timestamp);
        request.set_next_continuation_point(next.map(|time| ContinuationPoint::new(Box::new(time))));
        request.set_result(HistoryData { data_values: Some(page) });
        request.set_status(StatusCode::Good);
    }

    pub fn add_files(&mut self, tree: &mut Tree, result: &str, steps: &[Step]) {
        let mut table = "step,quantity,value,unit\n".to_owned();
        for (step, values) in steps {
            table.extend(values.map(|(name, value)| format!("{step},{name},{value},{}\n", sensor_unit(name).0)));
        }
        let steps = steps.iter().map(|(step, values)| json!({"step": step, "values": BTreeMap::from(*values)}));
        let report = json!({ "steps": steps.collect::<Vec<_>>() }).to_string();
        self.add_file(tree, result, "steps.csv", "text/csv", table);
        self.add_file(tree, result, "report.json", "application/json", report);
    }

    fn add_file(&mut self, tree: &mut Tree, result: &str, name: &str, mime_type: &str, content: String) {
        let entry = tree.object(&format!("{result}/FileSet"), (VENDOR, name), lads::RESULT_FILE);
        tree.text(&entry, (LADS, "Name"), name);
        tree.text(&entry, (LADS, "MimeType"), mime_type);
        let file = tree.object(&entry, (LADS, "File"), ObjectTypeId::FileType);
        tree.property(&file, (0, "Size"), DataTypeId::UInt64, content.len() as u64);
        let argument = |name: &str, data_type: DataTypeId| Argument {
            name: name.into(),
            data_type: data_type.into(),
            value_rank: -1,
            ..Default::default()
        };
        let handle = || argument("FileHandle", DataTypeId::UInt32);
        let (length, data) = (argument("Length", DataTypeId::Int32), argument("Data", DataTypeId::ByteString));
        tree.method(&file, (0, "Open"), true, &[argument("Mode", DataTypeId::Byte)], &[handle()]);
        tree.method(&file, (0, "Read"), true, &[handle(), length], &[data]);
        tree.method(&file, (0, "Close"), true, &[handle()], &[]);
        self.files.insert(file, content.into_bytes());
    }

    /// None if the object is no file.
    pub fn call(&mut self, file: &str, method: &str, inputs: &[Variant]) -> Option<Result<Vec<Variant>, StatusCode>> {
        let content = self.files.get(file)?;
        Some(match (method.strip_prefix(file), inputs) {
            (Some("/Open"), [Variant::Byte(1)]) => {
                // Handles are not tied to sessions, so the oldest gives way.
                if self.open.len() == MAX_OPEN_FILES {
                    self.open.pop_first();
                }
                self.last_handle += 1;
                self.open.insert(self.last_handle, (file.into(), 0));
                Ok(vec![self.last_handle.into()])
            }
            (Some("/Open"), [Variant::Byte(_)]) => Err(StatusCode::BadNotWritable),
            (Some("/Read"), [Variant::UInt32(handle), Variant::Int32(length @ 1..)]) => {
                let opened = self.open.get_mut(handle).filter(|(opened, _)| opened == file);
                opened.ok_or(StatusCode::BadInvalidArgument).map(|(_, position)| {
                    let piece: Vec<u8> = content.iter().skip(*position).take(*length as usize).copied().collect();
                    *position += piece.len();
                    vec![ByteString::from(piece).into()]
                })
            }
            (Some("/Close"), [Variant::UInt32(handle)]) => {
                self.open.remove(handle).map(|_| Vec::new()).ok_or(StatusCode::BadInvalidArgument)
            }
            _ => Err(StatusCode::BadInvalidArgument),
        })
    }

    pub fn open_files(&self) -> usize {
        self.open.len()
    }
}
