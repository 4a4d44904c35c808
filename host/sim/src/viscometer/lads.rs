//! The part of the DI and LADS type systems that the viscometer uses, with the ids of the official NodeSets.

use opcua::server::address_space::{
    AddressSpace, DataTypeBuilder, ObjectBuilder, ObjectTypeBuilder, ReferenceDirection,
};
use opcua::types::type_loader::ByteStringBody;
use opcua::types::{
    DataTypeDefinition, DataTypeId, NodeId, ObjectId, ObjectTypeId, QualifiedName, ReferenceTypeId, StatusCode,
    StructureDefinition, StructureField, StructureType, Variant,
};

/// They follow the two namespaces that every server has, in this order.
pub const NAMESPACES: [&str; 3] =
    ["http://opcfoundation.org/UA/DI/", "http://opcfoundation.org/UA/LADS/", "urn:labgate:sim:viscometer:model"];
pub const DI: u16 = 2;
pub const LADS: u16 = 3;
pub const VENDOR: u16 = 4;

/// A numeric node id that can be a constant.
#[derive(Clone, Copy)]
pub struct Id(u16, u32);

impl From<Id> for NodeId {
    fn from(Id(namespace, number): Id) -> Self {
        Self::new(namespace, number)
    }
}

const OBJECT: Id = Id(0, ObjectTypeId::BaseObjectType as u32);
const FOLDER: Id = Id(0, ObjectTypeId::FolderType as u32);
const STATE_MACHINE: Id = Id(0, ObjectTypeId::FiniteStateMachineType as u32);
pub const DEVICE_SET: Id = Id(DI, 5001);

/// Declares a constant for each type, and the table of their names and supertypes.
macro_rules! object_types {
    ($($constant:ident = $namespace:ident $number:literal $name:literal : $supertype:ident,)*) => {
        $(pub const $constant: Id = Id($namespace, $number);)*
        const OBJECT_TYPES: &[(Id, &str, Id)] = &[$(($constant, $name, $supertype)),*];
    };
}

object_types! {
    TOPOLOGY_ELEMENT = DI 1001 "TopologyElementType": OBJECT,
    COMPONENT = DI 15063 "ComponentType": TOPOLOGY_ELEMENT,
    DI_DEVICE = DI 1002 "DeviceType": COMPONENT,
    FUNCTIONAL_GROUP = DI 1005 "FunctionalGroupType": FOLDER,
    DEVICE = LADS 1002 "LADSDeviceType": DI_DEVICE,
    UNIT = LADS 1003 "FunctionalUnitType": TOPOLOGY_ELEMENT,
    FUNCTION = LADS 1004 "FunctionType": TOPOLOGY_ELEMENT,
    SENSOR = LADS 1005 "BaseSensorFunctionType": FUNCTION,
    ANALOG_SENSOR = LADS 1046 "AnalogSensorFunctionType": SENSOR,
    SCALAR_SENSOR = LADS 1016 "AnalogScalarSensorFunctionType": ANALOG_SENSOR,
    CONTROL = LADS 1007 "BaseControlFunctionType": FUNCTION,
    ANALOG_CONTROL = LADS 1009 "AnalogControlFunctionType": CONTROL,
    PROGRAM_MANAGER = LADS 1006 "ProgramManagerType": TOPOLOGY_ELEMENT,
    TEMPLATE = LADS 1018 "ProgramTemplateType": OBJECT,
    RESULT = LADS 1021 "ResultType": OBJECT,
    RESULT_FILE = LADS 1001 "ResultFileType": OBJECT,
    ACTIVE_PROGRAM = LADS 1040 "ActiveProgramType": OBJECT,
    SET = LADS 61 "SetType": FOLDER,
    TEMPLATE_SET = LADS 1019 "ProgramTemplateSetType": SET,
    RESULT_SET = LADS 1020 "ResultSetType": SET,
    FILE_SET = LADS 1022 "ResultFileSetType": SET,
    UNIT_SET = LADS 1023 "FunctionalUnitSetType": SET,
    FUNCTION_SET = LADS 1026 "FunctionSetType": SET,
    VARIABLE_SET = LADS 1041 "VariableSetType": SET,
    DEVICE_STATE = LADS 1039 "LADSDeviceStateMachineType": STATE_MACHINE,
    FUNCTIONAL_STATE = LADS 1038 "FunctionalStateMachineType": STATE_MACHINE,
    UNIT_STATE = LADS 1043 "FunctionalUnitStateMachineType": FUNCTIONAL_STATE,
    CONTROL_STATE = LADS 1044 "ControlFunctionStateMachineType": FUNCTIONAL_STATE,
    VISCOMETER = VENDOR 1001 "ViscometerDeviceType": DEVICE,
    VISCOMETER_UNIT = VENDOR 1002 "ViscometerUnitType": UNIT,
}

#[derive(Clone, Copy)]
pub struct State {
    pub name: &'static str,
    pub id: Id,
    machine: Id,
}

pub const STOPPED: State = State { name: "Stopped", id: Id(LADS, 5085), machine: FUNCTIONAL_STATE };
pub const RUNNING: State = State { name: "Running", id: Id(LADS, 5099), machine: FUNCTIONAL_STATE };
pub const OPERATE: State = State { name: "Operate", id: Id(LADS, 5178), machine: DEVICE_STATE };

/// A structure whose fields are all strings.
pub struct Structure {
    name: &'static str,
    pub id: Id,
    encoding: Id,
    fields: &'static [&'static str],
}

pub const KEY_VALUE: Structure =
    Structure { name: "KeyValueType", id: Id(LADS, 3003), encoding: Id(LADS, 5045), fields: &["Key", "Value"] };
pub const SAMPLE_INFO: Structure = Structure {
    name: "SampleInfoType",
    id: Id(LADS, 3002),
    encoding: Id(LADS, 5042),
    fields: &["ContainerId", "SampleId", "Position", "CustomData"],
};

pub fn add_types(space: &mut AddressSpace) {
    for &(id, name, supertype) in OBJECT_TYPES {
        ObjectTypeBuilder::new(&id.into(), QualifiedName::new(id.0, name), name).subtype_of(supertype).insert(space);
    }
    for State { name, id, machine } in [STOPPED, RUNNING, OPERATE] {
        object(id, (LADS, name), ObjectTypeId::StateType).component_of(machine).insert(space);
    }
    KEY_VALUE.add(space);
    SAMPLE_INFO.add(space);
    object(DEVICE_SET, (DI, "DeviceSet"), OBJECT).organized_by(ObjectId::ObjectsFolder).insert(space);
    object(Id(DI, 15034), (DI, "DeviceFeatures"), OBJECT).organized_by(DEVICE_SET).insert(space);
}

pub fn object(id: impl Into<NodeId>, (namespace, name): (u16, &str), of_type: impl Into<NodeId>) -> ObjectBuilder {
    ObjectBuilder::new(&id.into(), QualifiedName::new(namespace, name), name).has_type_definition(of_type)
}

impl Structure {
    fn add(&self, space: &mut AddressSpace) {
        let field = |name: &&str| StructureField {
            name: (*name).into(),
            data_type: DataTypeId::String.into(),
            value_rank: -1,
            ..Default::default()
        };
        DataTypeBuilder::new(&self.id.into(), QualifiedName::new(LADS, self.name), self.name)
            .subtype_of(DataTypeId::Structure)
            .data_type_definition(DataTypeDefinition::Structure(StructureDefinition {
                default_encoding_id: self.encoding.into(),
                base_data_type: DataTypeId::Structure.into(),
                structure_type: StructureType::Structure,
                fields: Some(self.fields.iter().map(field).collect()),
            }))
            .insert(space);
        object(self.encoding, (0, "Default Binary"), ObjectTypeId::DataTypeEncodingType)
            .reference(self.id, ReferenceTypeId::HasEncoding, ReferenceDirection::Inverse)
            .insert(space);
    }

    /// The fields of each element of an array of this structure. A null array counts as empty.
    pub fn decode_array(&self, value: &Variant) -> Result<Vec<Vec<String>>, StatusCode> {
        match value {
            Variant::Empty => Some(Vec::new()),
            Variant::Array(array) => array.values.iter().map(|element| self.decode(element)).collect(),
            _ => None,
        }
        .ok_or(StatusCode::BadTypeMismatch)
    }

    fn decode(&self, value: &Variant) -> Option<Vec<String>> {
        let Variant::ExtensionObject(object) = value else { return None };
        let body = object.inner_as::<ByteStringBody>().filter(|it| *it.encoding_id() == NodeId::from(self.encoding))?;
        let mut rest: &[u8] = body.raw_body().as_ref();
        let mut fields = Vec::new();
        for _ in self.fields {
            let (length, after) = rest.split_first_chunk()?;
            // A null string has the length -1.
            let (text, after) = after.split_at_checked(i32::from_le_bytes(*length).try_into().unwrap_or(0))?;
            fields.push(str::from_utf8(text).ok()?.to_owned());
            rest = after;
        }
        rest.is_empty().then_some(fields)
    }
}
