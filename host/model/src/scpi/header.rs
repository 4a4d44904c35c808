//! Headers as callers write them, and the patterns in manuals that they match.

use std::fmt;
use std::str::FromStr;

/// An absolute header, in upper case. A common command is one node that starts with `*`.
#[derive(Debug, Clone, PartialEq)]
pub struct Header {
    pub nodes: Vec<String>,
    pub query: bool,
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.nodes.join(":");
        write!(f, "{}{path}{}", if path.starts_with('*') { "" } else { ":" }, if self.query { "?" } else { "" })
    }
}

/// Whether upper-case `word` is the long or the short form of a mnemonic such as `CONDuctance` or `CHANnel1`.
pub fn is_form_of(word: &str, mnemonic: &str) -> bool {
    word.eq_ignore_ascii_case(mnemonic) || word.bytes().eq(mnemonic.bytes().filter(|byte| !byte.is_ascii_lowercase()))
}

/// A header as a manual gives it: `[SOURce<n>:]VOLTage[:LEVel]?`.
#[derive(Debug, Clone)]
pub struct Pattern {
    nodes: Vec<Node>,
    pub query: bool,
}

#[derive(Debug, Clone)]
struct Node {
    mnemonic: String,
    optional: bool,
    numbered: bool,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("`{text}` is not a header pattern such as `[SOURce<n>:]VOLTage[:LEVel]`");
        let path = text.trim().replace("[<n>]", "<n>").replace("[n]", "<n>").replace("[:", ":[").replace(":]", "]:");
        let (path, query) = path.strip_suffix('?').map_or((&path[..], false), |path| (path, true));
        let mut nodes = Vec::new();
        for part in path.split(':').filter(|part| !part.is_empty()) {
            let bracketed = part.strip_prefix('[').and_then(|part| part.strip_suffix(']'));
            let name = bracketed.unwrap_or(part);
            let mnemonic = name.strip_suffix("<n>").unwrap_or(name);
            let letters = mnemonic.strip_prefix('*').unwrap_or(mnemonic);
            if !letters.starts_with(|c: char| c.is_ascii_uppercase())
                || !letters.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            {
                return Err(malformed());
            }
            nodes.push(Node { mnemonic: mnemonic.into(), optional: bracketed.is_some(), numbered: name != mnemonic });
        }
        let misplaced_star = nodes.len() > 1 && path.contains('*');
        if nodes.iter().all(|node| node.optional) || nodes.len() > 16 || misplaced_star {
            return Err(malformed());
        }
        Ok(Self { nodes, query })
    }
}

impl Pattern {
    /// If the header matches, its numeric suffixes: one for each `<n>`.
    pub fn matches(&self, header: &Header) -> Option<Vec<Option<u32>>> {
        if self.query == header.query { suffixes(&self.nodes, &header.nodes) } else { None }
    }

    /// The one spelling that is sent: long forms, and an optional node only where it carries a suffix.
    pub fn spell(&self, suffixes: &[Option<u32>]) -> String {
        let mut suffixes = suffixes.iter();
        let nodes = self.nodes.iter().filter_map(|node| {
            match if node.numbered { suffixes.next().copied().flatten() } else { None } {
                Some(suffix) => Some(format!("{}{suffix}", node.mnemonic)),
                None => (!node.optional).then(|| node.mnemonic.clone()),
            }
        });
        Header { nodes: nodes.collect(), query: self.query }.to_string()
    }
}

fn suffixes(pattern: &[Node], words: &[String]) -> Option<Vec<Option<u32>>> {
    let Some((node, pattern)) = pattern.split_first() else {
        return words.is_empty().then(Vec::new);
    };
    let present = words.split_first().and_then(|(word, words)| Some((node.suffix(word)?, suffixes(pattern, words)?)));
    let (suffix, mut rest) = match present {
        None if node.optional => (None, suffixes(pattern, words)?),
        present => present?,
    };
    if node.numbered {
        rest.insert(0, suffix);
    }
    Some(rest)
}

impl Node {
    /// None if `word` is not this node.
    fn suffix(&self, word: &str) -> Option<Option<u32>> {
        if is_form_of(word, &self.mnemonic) {
            return Some(None);
        }
        let name = word.trim_end_matches(|c: char| c.is_ascii_digit());
        (self.numbered && is_form_of(name, &self.mnemonic)).then(|| word[name.len()..].parse().ok())?.map(Some)
    }
}
