//! The SIMD kernels. `docs/kernels.md` explains how they fit together.

use fearless_simd::Level;

mod buffer;
mod convolution;
mod depthwise;
mod direct;
mod fixed;
mod gemm;
mod geometry;
mod layout;
mod orthogonal;
mod pairs;
mod tail;
mod unfolded;
mod vector;
mod winograd;

pub use buffer::Buffer;
pub use convolution::{Convolution, Workspace};
pub use fixed::is_faster as fixed_point_is_faster;
pub use geometry::Geometry;
pub use layout::Positions;
pub use orthogonal::orthogonalise;
pub use pairs::are_faster as pairs_are_faster;
pub use tail::{Tail, route_gradient};
pub use vector::{add, add_moments, blend, sum_rows};

/// Channels in one vector: one AVX-512 register, two of AVX2 or four of NEON.
pub const LANES: usize = 16;

/// The instruction sets that this processor runs, by name, the widest first.
pub fn levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    let mut levels = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(best.as_avx512().map(|simd| ("avx512", Level::Avx512(simd))));
        levels.extend(best.as_avx2().map(|simd| ("avx2", Level::Avx2(simd))));
    }
    #[cfg(target_arch = "aarch64")]
    levels.extend(best.as_neon().map(|simd| ("neon", Level::Neon(simd))));
    levels.push(("portable", if levels.is_empty() { best } else { Level::baseline() }));
    levels
}

fn chosen() -> (&'static str, Level) {
    let levels = levels();
    let wanted = std::env::var("LEUKOS_SIMD").unwrap_or_default();
    *levels.iter().find(|(name, _)| *name == wanted).unwrap_or(&levels[0])
}

pub fn level() -> Level {
    chosen().1
}

/// The instruction set that networks run with: the widest, or the one that `LEUKOS_SIMD` names
/// (`avx512`, `avx2`, `neon`, `portable`) if the processor has it.
pub fn instruction_set() -> &'static str {
    chosen().0
}
