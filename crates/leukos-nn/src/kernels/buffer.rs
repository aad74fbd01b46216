//! Floats that start on a cache line.

use std::ops::{Deref, DerefMut};

const LINE_BYTES: usize = 64;

/// A growable `[f32]` whose vectors never straddle cache lines.
#[derive(Default)]
pub struct Buffer {
    memory: Vec<f32>,
    /// The first aligned float in the memory.
    start: usize,
    len: usize,
}

impl Buffer {
    /// Sets the length. The values are left over from earlier use, or zero if memory had to grow.
    pub fn resized(&mut self, len: usize) -> &mut [f32] {
        if self.start + len > self.memory.len() {
            self.memory = vec![0.0; len + LINE_BYTES / size_of::<f32>()];
            self.start = self.memory.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<f32>();
        }
        self.len = len;
        self
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.resized(self.len).copy_from_slice(self);
        copy
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "[f32; {}]", self.len)
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.memory[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.memory[self.start..][..self.len]
    }
}
