//! Loops over a pixel's channels, which are too few for the compiler's own vector loops.

/// The number of values that a loop takes at once.
pub(crate) const LANES: usize = 8;

/// Yields the starts of chunks of `N` values that cover `len ≥ N` values. The last chunk overlaps the
/// one before instead of being short, so a loop over them may overwrite its results but not add to
/// them.
#[inline(always)]
pub(crate) fn chunk_starts<const N: usize>(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(N)).map(move |chunk| (chunk * N).min(len - N))
}

/// Copies the `N` values from `start` on.
#[inline(always)]
pub(crate) fn load<const N: usize>(values: &[f32], start: usize) -> [f32; N] {
    let mut chunk = [0.0; N];
    chunk.copy_from_slice(&values[start..start + N]);
    chunk
}

/// Adds `factor · values` to `sums`.
#[inline(always)]
pub(crate) fn add_scaled<const N: usize>(sums: &mut [f32; N], factor: f32, values: &[f32; N]) {
    for lane in 0..N {
        sums[lane] += factor * values[lane];
    }
}

/// Adds `values` to the equally long `sums`.
#[inline(always)]
pub(crate) fn add_run(sums: &mut [f32], values: &[f32]) {
    let (sums, last_sums) = sums.as_chunks_mut::<LANES>();
    let (values, last_values) = values.as_chunks::<LANES>();
    for (sums, values) in sums.iter_mut().zip(values) {
        let mut chunk = *sums;
        add_scaled(&mut chunk, 1.0, values);
        *sums = chunk;
    }
    last_sums.iter_mut().zip(last_values).for_each(|(sum, value)| *sum += value);
}
