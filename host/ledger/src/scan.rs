//! The quick way to check a line: one pass over its bytes, with no tree built.
//!
//! It never names damage. It gives up on whatever it is unsure of, and [`Record::parse_strictly`] then decides.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::{Damage, MAX_RECORD_BYTES, Phase, Record};

/// Well within what the JSON parser reads.
const MAX_DEPTH: usize = 64;
/// Two decimals of at most this many digits are never the same float, so each is its own shortest form.
const EXACT_DIGITS: usize = 15;
const HASH_MEMBER: &str = ",\"sha256_hex\":\"";

/// What the chain needs to know of an intact record.
#[derive(Debug, PartialEq)]
pub(super) struct Link {
    pub ledger_id: String,
    pub seq: u64,
    pub prev_sha256: String,
    pub sha256: String,
    pub is_acknowledgement: bool,
}

impl Link {
    /// Checks a line as [`Record::parse_strictly`] does. An unchained record is `None`.
    pub fn read(line: &[u8]) -> Result<Option<Self>, Damage> {
        Self::quickly(line).map_or_else(|| Self::slowly(line), |link| Ok(Some(link)))
    }

    pub fn quickly(line: &[u8]) -> Option<Self> {
        let Scanned { link, hash_at } = Scanned::of(line)?;
        (hash_around(line, &hash_at) == link.sha256.as_bytes()).then_some(link)
    }

    pub fn slowly(line: &[u8]) -> Result<Option<Self>, Damage> {
        let record = Record::parse_strictly(line)?;
        Ok(record.place().map(|place| Self {
            ledger_id: place.ledger_id.to_owned(),
            seq: place.seq,
            prev_sha256: place.prev_sha256.to_owned(),
            sha256: record.sha256().to_owned(),
            is_acknowledgement: record.phase() == Some(Phase::Acknowledged),
        }))
    }
}

/// A canonical line with all the keys of the chain. Its hash is not yet checked.
pub(super) struct Scanned {
    link: Link,
    /// The digits of `sha256_hex`.
    pub hash_at: Range<usize>,
}

impl Scanned {
    pub fn of(line: &[u8]) -> Option<Self> {
        // `min` has no early exit, so it is vectorised.
        if line.len() > MAX_RECORD_BYTES || line.iter().copied().fold(u8::MAX, u8::min) < b' ' {
            return None;
        }
        let text = str::from_utf8(line).ok()?;
        let [mut format, mut id, mut seq, mut previous, mut hash, mut phase] = [const { 0..0 }; 6];
        let end = object(line, 0, 0, |key, value| match key {
            b"format" => format = value,
            b"ledger_id" => id = value,
            b"seq" => seq = value,
            b"prev_sha256" => previous = value,
            b"sha256_hex" => hash = value,
            b"phase" => phase = value,
            _ => {}
        })?;
        let plain = |at: Range<usize>| {
            text[at].strip_prefix('"')?.strip_suffix('"').filter(|it| !it.contains('\\')).map(str::to_owned)
        };
        let link = Link {
            ledger_id: plain(id)?,
            seq: text[seq].parse().ok().filter(|seq| (1..1 << 53).contains(seq))?,
            prev_sha256: plain(previous)?,
            sha256: plain(hash.clone())?,
            is_acknowledgement: text[phase.clone()] == *"\"acknowledged\"",
        };
        let is_usual = end == line.len() && text[format] == *"1" && text[phase].starts_with('"');
        is_usual.then(|| Self { link, hash_at: hash.start + 1..hash.end - 1 })
    }
}

/// The hash, in hex, of a line without its `sha256_hex` member. That is never the first, as `format` sorts before it.
pub(super) fn hash_around(line: &[u8], digits: &Range<usize>) -> [u8; 64] {
    let (before, after) = (&line[..digits.start - HASH_MEMBER.len()], &line[digits.end + 1..]);
    let hash = Sha256::new().chain_update(before).chain_update(after).finalize();
    std::array::from_fn(|at| b"0123456789abcdef"[usize::from(hash[at / 2] >> (4 - at % 2 * 4) & 15)])
}

/// This and the functions below give the end of the canonical value that starts at `at`.
fn value(line: &[u8], at: usize, depth: usize) -> Option<usize> {
    let word = |word: &[u8]| line[at..].starts_with(word).then_some(at + word.len());
    match line.get(at)? {
        b'"' => string(line, at),
        b'{' if depth < MAX_DEPTH => word(b"{}").or_else(|| object(line, at, depth + 1, |_, _| {})),
        b'[' if depth < MAX_DEPTH => word(b"[]").or_else(|| array(line, at, depth + 1)),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        b'n' => word(b"null"),
        _ => number(line, at),
    }
}

fn object(line: &[u8], mut at: usize, depth: usize, mut member: impl FnMut(&[u8], Range<usize>)) -> Option<usize> {
    let (mut opener, mut previous) = (b'{', &line[..0]);
    while *line.get(at)? == opener && *line.get(at + 1)? == b'"' {
        // Only keys of plain ASCII are sure to sort by bytes as they do by UTF-16.
        let rest = &line[at + 2..];
        let (key, rest) = rest.split_at(rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | 0x80..))?);
        if !rest.starts_with(b"\":") || key.iter().le(previous) {
            return None;
        }
        let start = at + key.len() + 4;
        at = value(line, start, depth)?;
        member(key, start..at);
        if *line.get(at)? == b'}' {
            return Some(at + 1);
        }
        (opener, previous) = (b',', key);
    }
    None
}

fn array(line: &[u8], mut at: usize, depth: usize) -> Option<usize> {
    loop {
        at = value(line, at + 1, depth)?;
        match line.get(at)? {
            b',' => {}
            b']' => return Some(at + 1),
            _ => return None,
        }
    }
}

fn string(line: &[u8], mut at: usize) -> Option<usize> {
    at += 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', &line[at..])?;
        at += match line[at..] {
            [b'"', ..] => return Some(at + 1),
            [_, b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            // Those controls that have no short escape.
            [_, b'u', b'0', b'0', b'0', b'0'..=b'7' | b'b' | b'e' | b'f', ..]
            | [_, b'u', b'0', b'0', b'1', b'0'..=b'9' | b'a'..=b'f', ..] => 6,
            _ => return None,
        };
    }
}

fn number(line: &[u8], at: usize) -> Option<usize> {
    let end = at + line[at..].iter().position(|byte| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e'))?;
    let text = &line[at..end];
    let reprints_the_same = || {
        let number = serde_json::from_slice::<f64>(text);
        number.and_then(|number| serde_json_canonicalizer::to_vec(&number)).is_ok_and(|printed| printed == text)
    };
    (text == b"0" || is_short_decimal(text.strip_prefix(b"-").unwrap_or(text)) || reprints_the_same()).then_some(end)
}

/// Whether this is a positive number that is canonical on the face of it. Below 1e-6, an exponent is due.
fn is_short_decimal(text: &[u8]) -> bool {
    let (whole, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    text.len() <= EXACT_DIGITS
        && match (whole, rest) {
            ([b'1'..=b'9', ..], []) => true,
            ([b'0'] | [b'1'..=b'9', ..], [b'.', fraction @ .., b'1'..=b'9']) => {
                fraction.iter().all(u8::is_ascii_digit) && !text.starts_with(b"0.000000")
            }
            _ => false,
        }
}
