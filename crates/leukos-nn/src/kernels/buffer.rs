//! Floats that start on a cache line and, if there are many, lie in huge pages.

use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

const LINE_BYTES: usize = 64;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// From this size on, fewer misses in the page table are worth rounding up to a huge page.
const LARGE_BYTES: usize = 1 << 20;

enum Memory {
    Heap(Vec<f32>),
    Mapped(MmapMut),
}

/// A growable `[f32]` whose vectors never straddle cache lines.
pub struct Buffer {
    memory: Memory,
    /// The first aligned float in the memory.
    start: usize,
    len: usize,
}

impl Buffer {
    fn zeroed(len: usize) -> Self {
        let bytes = len * size_of::<f32>();
        let mapped = (bytes >= LARGE_BYTES)
            .then(|| MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES));
        let (memory, alignment) = match mapped {
            Some(Ok(pages)) => {
                // It is only advice: small pages work too.
                #[cfg(target_os = "linux")]
                let _ = pages.advise(memmap2::Advice::HugePage);
                (Memory::Mapped(pages), HUGE_PAGE_BYTES)
            }
            _ => (Memory::Heap(vec![0.0; len + LINE_BYTES / size_of::<f32>()]), LINE_BYTES),
        };
        let buffer = Self { memory, start: 0, len };
        Self { start: buffer.all().as_ptr().addr().wrapping_neg() % alignment / size_of::<f32>(), ..buffer }
    }

    /// Sets the length. The values are left over from earlier use, or zero if memory had to grow.
    pub fn resized(&mut self, len: usize) -> &mut [f32] {
        if self.start + len > self.all().len() {
            *self = Self::zeroed(len);
        }
        self.len = len;
        self
    }

    fn all(&self) -> &[f32] {
        match &self.memory {
            Memory::Heap(values) => values,
            Memory::Mapped(pages) => bytemuck::cast_slice(pages),
        }
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self { memory: Memory::Heap(Vec::new()), start: 0, len: 0 }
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
        &self.all()[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        let all = match &mut self.memory {
            Memory::Heap(values) => &mut values[..],
            Memory::Mapped(pages) => bytemuck::cast_slice_mut(pages),
        };
        &mut all[self.start..][..self.len]
    }
}
