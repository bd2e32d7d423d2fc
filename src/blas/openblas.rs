//! What the linked OpenBLAS says about itself.

use std::ffi::{CStr, c_char, c_int};
use std::fmt;
use std::sync::OnceLock;

unsafe extern "C" {
    fn openblas_get_config() -> *const c_char;
    fn openblas_get_corename() -> *const c_char;
    safe fn openblas_get_parallel() -> c_int;
    pub(super) safe fn openblas_get_num_threads() -> c_int;
    pub(super) safe fn openblas_set_num_threads(threads: c_int);
}

/// How OpenBLAS was built to use threads. gemmnet runs its own threads under all three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Threading {
    /// No threads and no locks: products run one at a time in the whole process.
    Serial,
    /// OpenBLAS's own pool.
    Pthreads,
    /// The OpenMP runtime's pool.
    OpenMp,
}

/// The OpenBLAS in use. It prints as `OpenBLAS 0.3.21, Haswell kernels, pthreads`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// Such as `0.3.21`.
    pub version: String,
    /// The kernels chosen for this CPU, such as `Haswell`.
    pub kernel: String,
    /// The threading build.
    pub threading: Threading,
    pub(super) max_threads: Option<usize>,
}

/// The version, kernel and threading of the OpenBLAS in use.
pub fn info() -> &'static Info {
    static INFO: OnceLock<Info> = OnceLock::new();
    INFO.get_or_init(|| {
        // SAFETY: both return a NUL-terminated string in static storage, copied here at once.
        let [config, kernel] = unsafe {
            [openblas_get_config(), openblas_get_corename()]
                .map(|text| CStr::from_ptr(text).to_string_lossy().into_owned())
        };
        let words = || config.split_whitespace();
        Info {
            version: words().nth(1).unwrap_or("unknown").to_owned(),
            kernel,
            threading: match openblas_get_parallel() {
                0 => Threading::Serial,
                1 => Threading::Pthreads,
                _ => Threading::OpenMp,
            },
            max_threads: words().find_map(|word| word.strip_prefix("MAX_THREADS=")?.parse().ok()),
        }
    })
}

impl Info {
    /// The kernels to name in `OPENBLAS_CORETYPE`, if this OpenBLAS does not know the CPU and has fallen
    /// back to ones that are several times slower. A newer OpenBLAS cures that too.
    pub fn faster_kernel(&self) -> Option<&'static str> {
        #[cfg(target_arch = "x86_64")]
        if self.kernel.eq_ignore_ascii_case("prescott") {
            use std::arch::is_x86_feature_detected as has;
            let choices =
                [(has!("avx512vl"), "SkylakeX"), (has!("avx2") && has!("fma"), "Haswell")];
            return choices.into_iter().find_map(|(fits, kernel)| fits.then_some(kernel));
        }
        None
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let threading = match self.threading {
            Threading::Serial => "serial",
            Threading::Pthreads => "pthreads",
            Threading::OpenMp => "OpenMP",
        };
        let (version, kernel) = (&self.version, &self.kernel);
        write!(f, "OpenBLAS {version}, {kernel} kernels, {threading}")
    }
}
