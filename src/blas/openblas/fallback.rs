//! On a CPU that it does not know, OpenBLAS falls back to kernels from before AVX.

use std::io::{self, Write};

use super::Info;

/// These kernels have nothing newer than SSE. The usual fallback is Prescott.
const BEFORE_AVX: [&str; 12] = [
    "Atom",
    "Barcelona",
    "Bobcat",
    "Core2",
    "Dunnington",
    "Katmai",
    "Nano",
    "Nehalem",
    "Opteron",
    "Opteron_SSE3",
    "Penryn",
    "Prescott",
];

/// Returns the best kernels that the CPU can run, if those of this name are several times slower.
pub(super) fn faster_than(kernel: &str) -> Option<&'static str> {
    let is_old = BEFORE_AVX.iter().any(|old| old.eq_ignore_ascii_case(kernel));
    if is_old { best_with_avx() } else { None }
}

#[cfg(target_arch = "x86_64")]
fn best_with_avx() -> Option<&'static str> {
    use std::arch::is_x86_feature_detected as has;

    if has!("avx512vl") && has!("avx512bw") && has!("avx512dq") {
        Some("SkylakeX")
    } else if has!("avx2") && has!("fma") {
        Some("Haswell")
    } else {
        has!("avx").then_some("Sandybridge")
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn best_with_avx() -> Option<&'static str> {
    None
}

/// Writes one line to standard error if the library is on slow kernels. A prediction has no other
/// way to say so.
pub fn tell_of_slow_kernels(info: &Info) {
    let Some(faster) = info.faster_kernel() else { return };
    // A closed stream is no reason to fail a product.
    let _ = writeln!(
        io::stderr(),
        "gemmnet: the library ({info}) is several times slower than this CPU allows; start the \
         program with OPENBLAS_CORETYPE={faster}, or install a newer OpenBLAS with DYNAMIC_ARCH"
    );
}
