//! The binary encoding (OPC 10000-6) of the few structures that LADS uses.

use labgate_sdk::{NodeId, Structure};

/// A structure whose fields are all strings, such as KeyValueType and SampleInfoType.
pub fn encode_strings(encoding: &str, fields: &[&str]) -> Structure {
    let mut body = Vec::new();
    for field in fields {
        body.extend((field.len() as u32).to_le_bytes());
        body.extend(field.as_bytes());
    }
    Structure { encoding: encoding.into(), body }
}

/// None unless the body is exactly that many strings.
pub fn decode_strings<const N: usize>(body: &[u8]) -> Option<[String; N]> {
    let mut reader = Reader(body);
    let fields = (0..N).map(|_| reader.string()).collect::<Option<Vec<_>>>()?;
    fields.try_into().ok().filter(|_| reader.0.is_empty())
}

/// The ends of a Range. Servers leave one that is not set as 0 to 0.
pub fn range(body: &[u8]) -> Option<(f64, f64)> {
    let mut reader = Reader(body);
    let (low, high) = (f64::from_le_bytes(reader.take()?), f64::from_le_bytes(reader.take()?));
    (low < high).then_some((low, high))
}

/// The display name of an EUInformation, which follows its namespace URI and unit id.
pub fn unit_symbol(body: &[u8]) -> Option<String> {
    let mut reader = Reader(body);
    reader.string()?;
    reader.take::<4>()?;
    reader.localized_text()
}

/// What a method declares of one input or output.
pub struct Argument {
    pub name: String,
    pub data_type: NodeId,
    /// -1 for a single value; 0 or more for an array.
    pub rank: i32,
    pub description: String,
}

pub fn argument(body: &[u8]) -> Option<Argument> {
    let mut reader = Reader(body);
    let (name, data_type, rank) = (reader.string()?, reader.node_id()?, i32::from_le_bytes(reader.take()?));
    for _dimension in 0..i32::from_le_bytes(reader.take()?) {
        reader.take::<4>()?;
    }
    Some(Argument { name, data_type, rank, description: reader.localized_text()? })
}

/// The name of a NameNodeIdDataType.
pub fn node_name(body: &[u8]) -> Option<String> {
    Reader(body).localized_text()
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (taken, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*taken)
    }

    fn string(&mut self) -> Option<String> {
        // A null string has the length -1.
        let length = usize::try_from(i32::from_le_bytes(self.take()?)).unwrap_or(0);
        let (text, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        Some(String::from_utf8_lossy(text).into_owned())
    }

    /// An id that is a GUID or bytes comes back as the null id.
    fn node_id(&mut self) -> Option<NodeId> {
        let [form] = self.take()?;
        let namespace = match form {
            0 => 0,
            1 => u8::from_le_bytes(self.take()?).into(),
            _ => u16::from_le_bytes(self.take()?),
        };
        let id = match form {
            0 => format!("i={}", u8::from_le_bytes(self.take()?)),
            1 => format!("i={}", u16::from_le_bytes(self.take()?)),
            2 => format!("i={}", u32::from_le_bytes(self.take()?)),
            3 => format!("s={}", self.string()?),
            4 => return self.take::<16>().map(|_| "i=0".into()),
            _ => return self.string().map(|_| "i=0".into()),
        };
        Some(if namespace == 0 { id } else { format!("ns={namespace};{id}") })
    }

    fn localized_text(&mut self) -> Option<String> {
        const HAS_LOCALE: u8 = 1;
        const HAS_TEXT: u8 = 2;
        let [mask] = self.take()?;
        if mask & HAS_LOCALE != 0 {
            self.string()?;
        }
        if mask & HAS_TEXT != 0 { self.string() } else { Some(String::new()) }
    }
}
