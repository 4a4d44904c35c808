//! What a faulty driver could ask of the link. The bundled one never does, so no tool call reaches these checks.

use std::collections::HashSet;
use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};

use super::connect::Options;
use super::link::Link;
use super::pki::{self, Pki};
use super::security::Security;
use labgate_model::StepStatus;
use labgate_model::opcua::{Request, Scalar, Variant};
use labgate_sim::{Bench, Model, control};

const UNIT: &str = "ns=4;s=myViscometer/FunctionalUnitSet/ViscometerUnit";
const DOUBLE: u8 = 11;

struct Rig {
    bench: Bench,
    link: Link,
    _pki: tempfile::TempDir,
}

impl Rig {
    async fn start() -> Self {
        let bench = Bench::start_with(&[Model::Viscometer], 0, &Default::default()).await.unwrap();
        let (url, pki) = (bench.instruments().remove(0).address, tempfile::tempdir().unwrap());
        let (security, timeout) = (Security::default(), Duration::from_secs(120));
        let options = Options { url, login: None, security, pki: Pki::in_home(pki.path()), timeout };
        Self { link: Link::connect(&options).await.unwrap(), bench, _pki: pki }
    }

    fn control(&self, command: Value) -> Value {
        control::answer(&self.bench, command.to_string().as_bytes())
    }

    fn changes(&self) -> Value {
        self.control(json!({"command": "report"}))["changes"].take()
    }
}

fn one(data_type: u8, element: Scalar) -> Variant {
    Variant { data_type, array: false, elements: vec![element] }
}

fn write(variable: &str, value: Variant) -> Request {
    Request::Write { node: format!("{UNIT}/FunctionSet/TemperatureController/{variable}"), value }
}

fn call(method: &str, arguments: Vec<Variant>) -> Request {
    Request::Call { object: format!("{UNIT}/FunctionalUnitState"), method: format!("{UNIT}/{method}"), arguments }
}

#[tokio::test]
async fn what_the_server_does_not_declare_is_refused() {
    let mut rig = Rig::start().await;
    let text = || one(12, Scalar::Text("x".into()));
    let list = |encoding: &str| {
        let structure = Scalar::Structure { encoding: encoding.into(), body: vec![0; 8] };
        Variant { array: true, ..one(22, structure) }
    };
    let start = |properties| {
        call("FunctionalUnitState/StartProgram", vec![text(), properties, text(), text(), list("ns=3;i=5042")])
    };
    for (request, cause) in [
        (write("Missing", one(DOUBLE, Scalar::Real(30.0))), "has no node"),
        (write("CurrentValue", one(DOUBLE, Scalar::Real(30.0))), "read-only"),
        (write("ControlFunctionState", one(DOUBLE, Scalar::Real(30.0))), "as a variable"),
        (write("TargetValue", one(DOUBLE, Scalar::Real(f64::NAN))), "not a finite number"),
        (write("TargetValue", one(DOUBLE, Scalar::Signed(30))), "not a valid Double"),
        (write("TargetValue", one(6, Scalar::Signed(30))), "has the type Int32, but the server declares Double"),
        (write("TargetValue", Variant::default()), "has no type"),
        (write("TargetValue", Variant { array: true, ..one(DOUBLE, Scalar::Real(30.0)) }), "is an array"),
        (call("FunctionSet/SpeedController/ControlFunctionState/Start", vec![]), "has no method"),
        (call("FunctionalUnitState/Start", vec![]), "not executable"),
        (call("FunctionalUnitState/Stop", vec![text()]), "`Stop()`"),
        (call("FunctionalUnitState/StartProgram", vec![]), "0 arguments"),
        (start(Variant { array: true, ..text() }), "the server declares KeyValueType"),
        (start(list("ns=3;i=5042")), "not one of KeyValueType"),
    ] {
        let refusal = rig.link.resolve(&request).await.unwrap_err().message;
        assert!(refusal.contains(cause), "{request:?}: {refusal}");
    }
    rig.link.resolve(&start(list("ns=3;i=5045"))).await.unwrap();
    assert_eq!(rig.changes(), json!([]));
}

#[tokio::test]
async fn a_write_carries_the_servers_names_and_arrives_once() {
    let mut rig = Rig::start().await;
    let operation = rig.link.resolve(&write("TargetValue", one(DOUBLE, Scalar::Real(37.5)))).await.unwrap();
    let path = "myViscometer/FunctionalUnitSet/ViscometerUnit/FunctionSet/TemperatureController/TargetValue";
    assert_eq!(operation.path.join("/"), format!("DeviceSet/{path}"));
    let outcome = rig.link.send(&operation).await;
    assert_eq!((outcome.status, outcome.message.as_str()), (StepStatus::Done, "Good"));
    assert_eq!(rig.changes(), json!([format!("write {path} = 37.5")]));
}

#[tokio::test]
async fn after_a_step_with_no_answer_the_link_sends_nothing_more() {
    let mut rig = Rig::start().await;
    let operation = rig.link.resolve(&write("TargetValue", one(DOUBLE, Scalar::Real(37.5)))).await.unwrap();
    rig.control(json!({"command": "fault", "fault": {"kind": "silence"}}));
    rig.link.timeout = Duration::from_millis(200);
    assert_eq!(rig.link.send(&operation).await.status, StepStatus::Unknown);
    assert!(!rig.link.is_usable());
    assert_eq!(rig.link.send(&operation).await.status, StepStatus::NotSent);
}

#[tokio::test]
async fn requests_past_the_servers_limits_are_split_and_continued() {
    let mut rig = Rig::start().await;
    // Every property of the standard's own model, which is more than the server returns at once.
    let found = rig.link.browse(&["i=68".into(), "i=999999".into()], "i=40", false).await.unwrap();
    let nodes: HashSet<_> = found[0].iter().map(|property| &property.node).collect();
    assert!(nodes.len() > 1000, "{}", nodes.len());
    assert_eq!((nodes.len(), found[1].len()), (found[0].len(), 0));

    rig.link.nodes_per_read = 300;
    let wanted: Vec<_> = found[0].iter().map(|property| (property.node.clone(), 1)).collect();
    let read = rig.link.read(&wanted).await.unwrap().into_iter().map(|id| id.value.elements);
    assert!(read.eq(wanted.into_iter().map(|(node, _)| vec![Scalar::Text(node)])));
}

#[tokio::test]
async fn a_session_that_gives_way_to_a_secure_one_is_ended_and_not_just_dropped() {
    let rig = Rig::start().await;
    pki::write(&rig.link.until_trusted[0], b"").unwrap();
    assert!(!rig.link.is_usable());
    let session = rig.link.session.clone();
    rig.link.close().await;
    assert_ne!(session.wait_for_connection().now_or_never(), Some(true));
}
