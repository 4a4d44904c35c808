//! The viscometer's nodes.

use opcua::types::{
    Argument, DataTypeId, DateTime, EUInformation, ExtensionObject, LocalizedText, NodeId, ObjectTypeId, Range,
    ReferenceTypeId, VariableTypeId, Variant,
};

use super::lads::{self, DI, Id, LADS, State, VENDOR};
use super::order::Order;
use super::process::{TEMPLATES, Template};
use super::tree::{Tree, node};

pub const APPLICATION_URI: &str = "urn:labgate:sim:viscometer";
pub const MODEL: &str = "Viscometer";
const DEVICE: &str = "myViscometer";
pub const UNIT_STATE: &str = "myViscometer/FunctionalUnitSet/ViscometerUnit/FunctionalUnitState";
pub const FUNCTIONS: &str = "myViscometer/FunctionalUnitSet/ViscometerUnit/FunctionSet";
pub const PROGRAMS: &str = "myViscometer/FunctionalUnitSet/ViscometerUnit/ProgramManager";

/// A symbol, and its UNECE code if it has one.
type Unit = (&'static str, Option<&'static str>);
type Span = Option<(f64, f64)>;

const CELSIUS: Unit = ("°C", Some("CEL"));

/// Name, unit, the range of the target and that of the current value.
const CONTROLLERS: [(&str, Unit, Span, Span); 2] = [
    ("TemperatureController", CELSIUS, Some((20.0, 200.0)), Some((0.0, 200.0))),
    ("SpeedController", ("r/min", Some("M46")), Some((0.0, 200.0)), Some((0.0, 200.0))),
];

const SENSORS: [(&str, Unit, Span); 6] = [
    ("Viscosity", ("mPa·s", Some("C24")), Some((0.0, 200_000.0))),
    ("Temperature", CELSIUS, Some((-100.0, 300.0))),
    ("Torque", ("mN·m", Some("D83")), Some((-10.0, 1000.0))),
    ("RelativeTorque", ("%", Some("P1")), Some((-10.0, 100.0))),
    ("ShearRate", ("s⁻¹", Some("C97")), None),
    ("ShearStress", ("dyn/cm²", None), None),
];

pub fn add_device(tree: &mut Tree, serial: &str) {
    lads::object(node(DEVICE), (VENDOR, DEVICE), lads::VISCOMETER).component_of(lads::DEVICE_SET).insert(tree.space);
    let group = tree.object_by(ReferenceTypeId::HasAddIn, DEVICE, (DI, "Identification"), lads::FUNCTIONAL_GROUP);
    for parent in [DEVICE, &group] {
        localized(tree, parent, (DI, "Manufacturer"), "labgate");
        localized(tree, parent, (DI, "Model"), MODEL);
        tree.text(parent, (DI, "SerialNumber"), serial);
        tree.text(parent, (DI, "SoftwareRevision"), env!("CARGO_PKG_VERSION"));
    }
    state_machine(tree, DEVICE, "DeviceState", lads::DEVICE_STATE, lads::OPERATE);

    let units = set(tree, DEVICE, "FunctionalUnitSet", lads::UNIT_SET);
    let unit = member(tree, &units, "ViscometerUnit", lads::VISCOMETER_UNIT);
    add_unit_state(tree, &unit);
    add_functions(tree, &unit);
    add_program_manager(tree, &unit);
}

fn add_unit_state(tree: &mut Tree, unit: &str) {
    let argument = |name: &str, data_type: NodeId, value_rank| Argument {
        name: name.into(),
        data_type,
        value_rank,
        // The library cannot encode an array argument without one length per dimension; 0 means any.
        array_dimensions: (value_rank == 1).then(|| vec![0]),
        description: LocalizedText::null(),
    };
    let text = |name| argument(name, DataTypeId::String.into(), -1);
    let inputs = [
        text("ProgramTemplateId"),
        argument("Properties", lads::KEY_VALUE.id.into(), 1),
        text("SupervisoryJobId"),
        text("SupervisoryTaskId"),
        argument("Samples", lads::SAMPLE_INFO.id.into(), 1),
    ];
    let machine = state_machine(tree, unit, "FunctionalUnitState", lads::UNIT_STATE, lads::STOPPED);
    tree.method(&machine, (LADS, "Start"), false, &[argument("Properties", DataTypeId::KeyValuePair.into(), 1)], &[]);
    tree.method(&machine, (LADS, "StartProgram"), true, &inputs, &[text("DeviceProgramRunId")]);
    tree.method(&machine, (LADS, "Stop"), true, &[], &[]);
}

fn add_functions(tree: &mut Tree, unit: &str) {
    let functions = set(tree, unit, "FunctionSet", lads::FUNCTION_SET);
    let function = |tree: &mut Tree, name, of_type| {
        let function = member(tree, &functions, name, of_type);
        tree.property(&function, (LADS, "IsEnabled"), DataTypeId::Boolean, true);
        function
    };
    for (name, unit, target, current) in CONTROLLERS {
        let controller = function(tree, name, lads::ANALOG_CONTROL);
        analog(tree, &controller, "TargetValue", unit, target);
        analog(tree, &controller, "CurrentValue", unit, current);
        let machine = state_machine(tree, &controller, "ControlFunctionState", lads::CONTROL_STATE, lads::STOPPED);
        tree.method(&machine, (LADS, "Start"), true, &[], &[]);
        tree.method(&machine, (LADS, "Stop"), true, &[], &[]);
    }
    for (name, unit, span) in SENSORS {
        let sensor = function(tree, name, lads::SCALAR_SENSOR);
        analog(tree, &sensor, "SensorValue", unit, span);
    }
}

fn add_program_manager(tree: &mut Tree, unit: &str) {
    let manager = tree.object(unit, (LADS, "ProgramManager"), lads::PROGRAM_MANAGER);
    let templates = set(tree, &manager, "ProgramTemplateSet", lads::TEMPLATE_SET);
    for template in &TEMPLATES {
        add_template(tree, &templates, (VENDOR, template.name), template);
    }
    let active = tree.object(&manager, (LADS, "ActiveProgram"), lads::ACTIVE_PROGRAM);
    tree.text(&active, (LADS, "DeviceProgramRunId"), "");
    localized(tree, &active, (LADS, "CurrentStepName"), "");
    for name in ["CurrentStepNumber", "EstimatedStepNumbers"] {
        tree.property(&active, (LADS, name), DataTypeId::UInt32, 0_u32);
    }
    for name in ["CurrentRuntime", "EstimatedRuntime"] {
        tree.property(&active, (LADS, name), DataTypeId::Duration, 0.0);
    }
    set(tree, &manager, "ResultSet", lads::RESULT_SET);
}

fn add_template(tree: &mut Tree, parent: &str, name: (u16, &str), template: &Template) {
    let Template { rpm, temperatures, .. } = template;
    let temperatures: Vec<String> = temperatures.iter().map(|celsius| format!("{celsius} °C")).collect();
    let description =
        format!("Measures viscosity at {rpm} r/min and {}. Takes {} s.", temperatures.join(", "), template.seconds());
    let path = tree.object(parent, name, lads::TEMPLATE);
    tree.text(&path, (LADS, "DeviceTemplateId"), template.name);
    tree.text(&path, (LADS, "Author"), "labgate");
    tree.text(&path, (LADS, "Version"), "1");
    localized(tree, &path, (LADS, "Description"), &description);
    for name in ["Created", "Modified"] {
        tree.property(&path, (LADS, name), DataTypeId::DateTime, DateTime::ymd(2026, 1, 1));
    }
}

/// A result exists from the start of its run, with a null `Stopped` until the end.
pub fn add_result(tree: &mut Tree, run_id: &str, template: &Template, order: &Order, user: &str) -> String {
    let results = format!("{PROGRAMS}/ResultSet");
    let result = tree.object(&results, (VENDOR, run_id), lads::RESULT);
    tree.set(&format!("{results}/NodeVersion"), run_id);
    for (name, value) in [
        ("ApplicationUri", APPLICATION_URI),
        ("DeviceProgramRunId", run_id),
        ("SupervisoryJobId", &order.job_id),
        ("SupervisoryTaskId", &order.task_id),
        ("User", user),
    ] {
        tree.text(&result, (LADS, name), value);
    }
    localized(tree, &result, (LADS, "Description"), &format!("A run of {}", template.name));
    tree.property(&result, (LADS, "Started"), DataTypeId::DateTime, DateTime::now());
    tree.property(&result, (LADS, "Stopped"), DataTypeId::DateTime, DateTime::null());
    tree.property(&result, (LADS, "Properties"), lads::KEY_VALUE.id, order.raw_properties.clone());
    tree.property(&result, (LADS, "Samples"), lads::SAMPLE_INFO.id, order.raw_samples.clone());
    add_template(tree, &result, (LADS, "ProgramTemplate"), template);
    set(tree, &result, "VariableSet", lads::VARIABLE_SET);
    set(tree, &result, "FileSet", lads::FILE_SET);
    result
}

pub fn add_step_values(tree: &mut Tree, result: &str, step: &str, values: &[(&str, f64)]) {
    let step = tree.object(&format!("{result}/VariableSet"), (VENDOR, step), ObjectTypeId::BaseObjectType);
    for &(name, value) in values {
        let variable = tree.variable(&step, (VENDOR, name), VariableTypeId::AnalogUnitType, |it| {
            it.data_type(DataTypeId::Double).value(value)
        });
        add_unit(tree, &variable, sensor_unit(name));
    }
}

pub fn sensor_unit(name: &str) -> Unit {
    SENSORS.iter().find(|sensor| sensor.0 == name).expect("only sensors give values").1
}

pub fn show_state(tree: &mut Tree, machine: &str, running: bool) {
    let state = if running { lads::RUNNING } else { lads::STOPPED };
    tree.set(&format!("{machine}/CurrentState"), LocalizedText::from(state.name));
    tree.set(&format!("{machine}/CurrentState/Id"), NodeId::from(state.id));
}

fn state_machine(tree: &mut Tree, parent: &str, name: &str, of_type: Id, state: State) -> String {
    let machine = tree.object(parent, (LADS, name), of_type);
    let current = tree.variable(&machine, (0, "CurrentState"), VariableTypeId::FiniteStateVariableType, |it| {
        it.data_type(DataTypeId::LocalizedText).value(LocalizedText::from(state.name))
    });
    tree.property(&current, (0, "Id"), DataTypeId::NodeId, NodeId::from(state.id));
    machine
}

fn set(tree: &mut Tree, parent: &str, name: &str, of_type: Id) -> String {
    let set = tree.object(parent, (LADS, name), of_type);
    tree.text(&set, (0, "NodeVersion"), "");
    set
}

/// On real servers a hierarchical browse finds each unit and function twice, and so it does here.
fn member(tree: &mut Tree, set: &str, name: &str, of_type: Id) -> String {
    let member = tree.object(set, (VENDOR, name), of_type);
    tree.space.insert_reference(&node(set), &node(&member), ReferenceTypeId::HasNotifier);
    member
}

fn localized(tree: &mut Tree, parent: &str, name: (u16, &str), text: &str) {
    tree.property(parent, name, DataTypeId::LocalizedText, LocalizedText::from(text));
}

fn analog(tree: &mut Tree, function: &str, name: &str, unit: Unit, span: Span) {
    let value = tree.variable(function, (LADS, name), VariableTypeId::AnalogUnitRangeType, |it| {
        let it = it.data_type(DataTypeId::Double).value(0.0);
        if name == "TargetValue" { it.writable() } else { it.historizing(true).history_readable() }
    });
    let range = span.map_or_else(ExtensionObject::null, |(low, high)| ExtensionObject::new(Range { low, high }));
    add_unit(tree, &value, unit);
    tree.property(&value, (0, "EURange"), DataTypeId::Range, Variant::ExtensionObject(range));
}

fn add_unit(tree: &mut Tree, variable: &str, (symbol, code): Unit) {
    let units = EUInformation {
        namespace_uri: "http://www.opcfoundation.org/UA/units/un/cefact".into(),
        unit_id: code.map_or(-1, |code| code.bytes().fold(0, |id, byte| id << 8 | i32::from(byte))),
        display_name: symbol.into(),
        description: symbol.into(),
    };
    tree.property(variable, (0, "EngineeringUnits"), DataTypeId::EUInformation, units);
}
