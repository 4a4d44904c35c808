//! Caps on a store as a whole. wasmtime's own apply to each memory and each table.

use wasmtime::{ResourceLimiter, Result, bail};

// The counts leave room for components that carry an interpreter, as those written in Python do.
const TABLE_ELEMENTS: usize = 100_000;
const INSTANCES: usize = 100;
const TABLES: usize = 8;
const MEMORIES: usize = 2;

pub struct Limiter {
    max_bytes: usize,
    bytes: usize,
    elements: usize,
}

impl Limiter {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, bytes: 0, elements: 0 }
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.bytes = self.bytes.saturating_add(desired.saturating_sub(current));
        if self.bytes > self.max_bytes {
            bail!("it asked for more than {} MiB of memory", self.max_bytes >> 20);
        }
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.elements = self.elements.saturating_add(desired.saturating_sub(current));
        if self.elements > TABLE_ELEMENTS {
            bail!("it asked for more than {TABLE_ELEMENTS} table elements");
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        INSTANCES
    }

    fn tables(&self) -> usize {
        TABLES
    }

    fn memories(&self) -> usize {
        MEMORIES
    }
}
