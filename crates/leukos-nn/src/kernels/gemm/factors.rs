//! What the lanes of a product's two matrices hold, and the instruction that multiplies each kind.

use fearless_simd::{f32x16, prelude::*};

pub trait Factors<S: Simd>: Copy {
    fn multiply_add(a: f32x16<S>, b: f32x16<S>, sum: f32x16<S>) -> f32x16<S>;

    /// A complete sum in a row of the product, as floats.
    #[inline(always)]
    fn finish(self, sum: f32x16<S>, _row: usize) -> f32x16<S> {
        sum
    }
}

#[derive(Clone, Copy)]
pub struct Floats;

impl<S: Simd> Factors<S> for Floats {
    #[inline(always)]
    fn multiply_add(a: f32x16<S>, b: f32x16<S>, sum: f32x16<S>) -> f32x16<S> {
        a.mul_add(b, sum)
    }
}

/// Pairs of 16-bit integers, whose sum is worth `values[row * step]` apiece.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub struct Units<'a> {
    pub values: &'a [f32],
    pub step: usize,
}

#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use fearless_simd::x86::{Avx2, Avx512};
    use fearless_simd::{f32x16, i32x16, prelude::*};

    use super::super::{Product, Tile};
    use super::{Factors, Units};

    impl Units<'_> {
        #[inline(always)]
        fn floats<S: Simd>(self, sum: f32x16<S>, row: usize) -> f32x16<S> {
            sum.bitcast::<i32x16<S>>().to_float::<f32x16<S>>() * self.values[row * self.step]
        }
    }

    impl Factors<Avx512> for Units<'_> {
        #[inline(always)]
        fn multiply_add(a: f32x16<Avx512>, b: f32x16<Avx512>, sum: f32x16<Avx512>) -> f32x16<Avx512> {
            // SAFETY: the vectors' level includes VNNI.
            unsafe {
                let [a, b, sums] = [
                    _mm512_castps_si512(a.into()),
                    _mm512_castps_si512(b.into()),
                    _mm512_castps_si512(sum.into()),
                ];
                _mm512_castsi512_ps(_mm512_dpwssd_epi32(sums, a, b)).simd_into(sum.simd)
            }
        }

        #[inline(always)]
        fn finish(self, sum: f32x16<Avx512>, row: usize) -> f32x16<Avx512> {
            self.floats(sum, row)
        }
    }

    impl Factors<Avx2> for Units<'_> {
        #[inline(always)]
        fn multiply_add(a: f32x16<Avx2>, b: f32x16<Avx2>, sum: f32x16<Avx2>) -> f32x16<Avx2> {
            // SAFETY: the vectors' level is AVX2, and any bits are valid in both types.
            unsafe {
                let halves = transmute::<f32x16<Avx2>, [__m256i; 2]>;
                let (a, b, sum) = (halves(a), halves(b), halves(sum));
                transmute::<[__m256i; 2], f32x16<Avx2>>([
                    _mm256_add_epi32(sum[0], _mm256_madd_epi16(a[0], b[0])),
                    _mm256_add_epi32(sum[1], _mm256_madd_epi16(a[1], b[1])),
                ])
            }
        }

        #[inline(always)]
        fn finish(self, sum: f32x16<Avx2>, row: usize) -> f32x16<Avx2> {
            self.floats(sum, row)
        }
    }

    /// Pairs of bfloat16.
    #[derive(Clone, Copy)]
    struct Pairs;

    impl Factors<Avx512> for Pairs {
        #[inline(always)]
        fn multiply_add(a: f32x16<Avx512>, b: f32x16<Avx512>, sum: f32x16<Avx512>) -> f32x16<Avx512> {
            // SAFETY: any bits are valid in both vector types, and only `in_pairs` below uses `Pairs`.
            unsafe {
                let pairs = transmute::<__m512, __m512bh>;
                _mm512_dpbf16_ps(sum.into(), pairs(a.into()), pairs(b.into())).simd_into(sum.simd)
            }
        }
    }

    /// The features are those that `simd` proves, without which its operations would not be inlined, and bfloat16.
    ///
    /// # Safety
    /// The processor must have AVX-512 BF16, and the pointers must be valid for the whole product.
    #[target_feature(enable = "adx,aes,avx512bitalg,avx512bw,avx512cd,avx512dq,avx512f,avx512ifma")]
    #[target_feature(
        enable = "avx512vbmi,avx512vbmi2,avx512vl,avx512vnni,avx512vpopcntdq,bmi1,bmi2,cmpxchg16b"
    )]
    #[target_feature(enable = "fma,fxsr,gfni,lzcnt,movbe,pclmulqdq,popcnt,rdrand")]
    #[target_feature(enable = "rdseed,sha,vaes,vpclmulqdq,xsave,xsavec,xsaveopt,xsaves")]
    #[target_feature(enable = "avx512bf16")]
    pub(in super::super) unsafe fn in_pairs(product: &Product, simd: Avx512, first: Tile) {
        // SAFETY: the caller vouches for the pointers.
        unsafe { product.all_panels((simd, Pairs), first, None) }
    }
}
