//! The only code that sends a change to an OPC UA server.

use opcua::types::{self as ua, AttributeId, CallMethodRequest, NodeId, StatusCode, WriteValue};

use super::convert;
use super::link::Link;
use super::status::{is_refusal, is_undecided, status_name};
use labgate_model::opcua::Operation;
use labgate_model::{StepOutcome, StepStatus};

enum Change {
    Write(Box<WriteValue>),
    Call(CallMethodRequest),
}

impl Link {
    /// Sends the operation once.
    pub(super) async fn send(&mut self, operation: &Operation) -> StepOutcome {
        let change = match Change::of(operation) {
            Ok(_) if !self.is_usable() => {
                return StepOutcome::new(StepStatus::NotSent, "the connection was lost before this step");
            }
            Ok(change) => change,
            Err(why) => return StepOutcome::new(StepStatus::NotSent, why),
        };
        let session = self.session.clone();
        let reply = self.exchange(async {
            Ok(match change {
                Change::Write(write) => session.write(&[*write]).await?.pop().map(|status| (status, None)),
                Change::Call(call) => {
                    session.call(vec![call]).await?.pop().map(|result| (result.status_code, result.output_arguments))
                }
            })
        });
        match reply.await {
            Ok(Some((status, outputs))) => self.answered(status, &outputs.unwrap_or_default()),
            Ok(None) => StepOutcome::new(StepStatus::Unknown, "the server's reply holds no result"),
            Err(status) if is_refusal(status) => StepOutcome::new(StepStatus::Rejected, status_name(status)),
            Err(status) => StepOutcome::new(StepStatus::Unknown, self.fault("the step", status).message),
        }
    }

    fn answered(&self, status: StatusCode, outputs: &[ua::Variant]) -> StepOutcome {
        let step_status = if status.is_good() {
            StepStatus::Done
        } else if status.is_bad() && !is_undecided(status) {
            StepStatus::Rejected
        } else {
            StepStatus::Unknown
        };
        let encoding = self.session.encoding_context().read();
        let outputs = outputs.iter().map(|output| convert::from_wire(output, &encoding.context())).collect();
        StepOutcome { outputs, ..StepOutcome::new(step_status, status_name(status)) }
    }
}

impl Change {
    fn of(operation: &Operation) -> Result<Self, String> {
        let node_id = |text: &str| -> Result<NodeId, String> { convert::node_id(text).map_err(|error| error.message) };
        let values = operation.values.iter().map(convert::to_wire).collect::<Result<Vec<_>, _>>();
        let values = values.map_err(|why| format!("a value {why}"))?;
        match (&operation.method, &values[..]) {
            (Some(method), _) => Ok(Self::Call(CallMethodRequest {
                object_id: node_id(&operation.node)?,
                method_id: node_id(&method.node)?,
                input_arguments: Some(values),
            })),
            // Many servers refuse a write that carries a timestamp or a status.
            (None, [value]) => Ok(Self::Write(Box::new(WriteValue {
                node_id: node_id(&operation.node)?,
                attribute_id: AttributeId::Value as u32,
                value: ua::DataValue::value_only(value.clone()),
                ..WriteValue::default()
            }))),
            (None, _) => Err("a write takes exactly one value".to_owned()),
        }
    }
}
