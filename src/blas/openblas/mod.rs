//! What the linked OpenBLAS says about itself.

#[cfg(target_os = "linux")]
pub(super) mod buffers;
pub(super) mod fallback;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod reselect;
pub(super) mod self_test;

use std::ffi::{CStr, c_char, c_int, c_void};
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
    /// The build has no threads. Unless it has `USE_LOCKING`, products run one at a time in the
    /// whole process.
    Serial,
    /// The build has a thread pool of its own.
    Pthreads,
    /// The build uses the OpenMP runtime's threads.
    OpenMp,
}

/// The OpenBLAS in use. It prints as `OpenBLAS 0.3.21, Haswell kernels, pthreads`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The library reports this version, such as `0.3.21`.
    pub version: String,
    /// The library chose these kernels for the CPU, such as `Haswell`.
    pub kernel: String,
    /// The library was built for this kind of threading.
    pub threading: Threading,
    /// The configuration lists the build's options as words.
    config: String,
}

/// Returns the version, kernel and threading of the OpenBLAS in use.
#[inline]
pub fn info() -> &'static Info {
    static INFO: OnceLock<Info> = OnceLock::new();
    INFO.get_or_init(|| {
        // SAFETY: it returns a NUL-terminated string in static storage, copied here at once.
        let config =
            unsafe { CStr::from_ptr(openblas_get_config()) }.to_string_lossy().into_owned();
        Info {
            version: config.split_whitespace().nth(1).unwrap_or("unknown").to_owned(),
            kernel: kernel_name(),
            threading: match openblas_get_parallel() {
                0 => Threading::Serial,
                1 => Threading::Pthreads,
                _ => Threading::OpenMp,
            },
            config,
        }
    })
}

fn kernel_name() -> String {
    // SAFETY: it returns a NUL-terminated string in static storage, copied here at once.
    unsafe { CStr::from_ptr(openblas_get_corename()) }.to_string_lossy().into_owned()
}

/// Looks a function or a variable up among the libraries that are loaded.
#[cfg(unix)]
pub(super) fn find_symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is NUL-terminated.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|at| !at.is_null())
}

/// Finds nothing, since only Unix has a lookup across all libraries.
#[cfg(not(unix))]
pub(super) fn find_symbol(_name: &CStr) -> Option<*mut c_void> {
    None
}

impl Info {
    /// Returns the kernels to name in `OPENBLAS_CORETYPE`, if those in use are several times slower
    /// than the CPU allows. That is rare, since gemmnet replaces such kernels where it safely can.
    pub fn faster_kernel(&self) -> Option<&'static str> {
        fallback::faster_than(&self.kernel)
    }

    pub(super) fn has_option(&self, option: &str) -> bool {
        self.config.split_whitespace().any(|word| word == option)
    }

    pub(super) fn max_threads(&self) -> Option<usize> {
        let mut words = self.config.split_whitespace();
        words.find_map(|word| word.strip_prefix("MAX_THREADS=")?.parse().ok())
    }

    pub(super) fn is_at_least(&self, version: [u32; 3]) -> bool {
        self.version.split('.').map_while(|number| number.parse::<u32>().ok()).ge(version)
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let threading = match self.threading {
            Threading::Serial => "serial",
            Threading::Pthreads => "pthreads",
            Threading::OpenMp => "OpenMP",
        };
        let version = &self.version;
        let kernel = &self.kernel;
        write!(f, "OpenBLAS {version}, {kernel} kernels, {threading}")
    }
}
