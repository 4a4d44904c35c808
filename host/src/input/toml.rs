//! Measuring TOML before a tree is built of it. The parser limits brackets and dotted keys apart, but not their product.

use std::ops::Range;

use toml_parser::decoder::Encoding;
use toml_parser::parser::{EventReceiver, parse_document};
use toml_parser::{ErrorSink, Source, Span};

const MAX_DEPTH: usize = 32;
const MAX_ITEMS: usize = 50_000;

/// The offset at which the text first passes a limit, and which limit that is.
pub fn excess(text: &str) -> Option<(usize, String)> {
    Shape::of(text).excess
}

/// The text with blanks inside each bracket that is too deep, so that the rest can be read, each part at its offset.
pub fn pruned(text: &str) -> String {
    let mut pruned = String::with_capacity(text.len());
    for Range { start, end } in Shape::of(text).too_deep {
        pruned.push_str(&text[pruned.len()..start]);
        pruned.push_str(&" ".repeat(end.min(text.len()) - start));
    }
    let rest = &text[pruned.len()..];
    pruned + rest
}

#[derive(Default)]
struct Shape {
    /// The depth of the last `[header]`.
    table: usize,
    /// The depth inside each bracket that is open.
    open: Vec<usize>,
    /// The parts of the key that is being read.
    parts: usize,
    items: usize,
    excess: Option<(usize, String)>,
    too_deep: Vec<Range<usize>>,
}

impl Shape {
    fn of(text: &str) -> Self {
        let mut shape = Self::default();
        parse_document(&Source::new(text).lex().into_vec(), &mut shape, &mut ());
        shape
    }

    fn depth(&self) -> usize {
        self.open.last().unwrap_or(&self.table) + self.parts
    }

    /// Counts a key or a value.
    fn count(&mut self, span: Span) {
        self.items += 1;
        if self.excess.is_some() {
            return;
        }
        if self.depth() > MAX_DEPTH {
            let why = format!("it is nested deeper than the limit of {MAX_DEPTH} levels, counting each part of a key");
            self.excess = Some((span.start(), why));
        } else if self.items > MAX_ITEMS {
            self.excess = Some((span.start(), format!("it has more than the limit of {MAX_ITEMS} keys and values")));
        }
    }

    /// False has the parser skip to the closing bracket.
    fn enter(&mut self, span: Span, levels: usize) -> bool {
        self.open.push(self.depth() + levels);
        self.parts = 0;
        self.count(span);
        let fits = self.depth() <= MAX_DEPTH && self.open.len() <= MAX_DEPTH;
        if !fits && self.too_deep.last().is_none_or(|last| last.end <= span.start()) {
            self.too_deep.push(span.end()..usize::MAX);
        }
        fits
    }

    fn leave(&mut self, span: Span) {
        if let Some(skipped) = self.too_deep.last_mut().filter(|last| last.end == usize::MAX) {
            skipped.end = span.start().max(skipped.start);
        }
        self.open.pop();
        self.parts = 0;
    }

    fn begin_header(&mut self) {
        self.table = 0;
        self.parts = 0;
    }
}

impl EventReceiver for Shape {
    fn std_table_open(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.begin_header();
    }

    fn array_table_open(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.begin_header();
    }

    fn std_table_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.table = std::mem::take(&mut self.parts);
    }

    fn array_table_close(&mut self, _: Span, _: &mut dyn ErrorSink) {
        self.table = std::mem::take(&mut self.parts) + 1;
    }

    fn inline_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.enter(span, 0)
    }

    fn array_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.enter(span, 1)
    }

    fn inline_table_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.leave(span);
    }

    fn array_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.leave(span);
    }

    fn simple_key(&mut self, span: Span, _: Option<Encoding>, _: &mut dyn ErrorSink) {
        self.parts += 1;
        self.count(span);
    }

    fn scalar(&mut self, span: Span, _: Option<Encoding>, _: &mut dyn ErrorSink) {
        self.count(span);
        self.parts = 0;
    }

    fn newline(&mut self, _: Span, _: &mut dyn ErrorSink) {
        if self.open.is_empty() {
            self.parts = 0;
        }
    }
}
