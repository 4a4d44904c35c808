//! The binary encoding (OPC 10000-6) of the few structures that LADS uses.

use labgate_sdk::Structure;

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

/// The name of an Argument.
pub fn argument_name(body: &[u8]) -> Option<String> {
    Reader(body).string()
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
