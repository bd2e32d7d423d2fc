//! Whether the linked OpenBLAS is fit for use.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, PoisonError};

use super::guard::{OpenMp, Permit};
#[cfg(target_os = "linux")]
use super::guard::{limit_callers, max_callers};
#[cfg(target_os = "linux")]
use super::openblas::buffers;
use super::openblas::{Threading, fallback, info, openblas_get_num_threads, self_test};
use crate::error::{Error, Result};

/// Refuses an OpenBLAS that would abort, hang or give wrong results, with an error that names it.
///
/// Call it before any product or LAPACK call. Once it has passed, it costs one load. A failure is
/// not remembered, since a lack of memory may pass.
#[inline]
pub(crate) fn check_library() -> Result<()> {
    if HAS_PASSED.load(Acquire) { Ok(()) } else { run_checks() }
}

static HAS_PASSED: AtomicBool = AtomicBool::new(false);

#[cold]
fn run_checks() -> Result<()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    // The permit comes first, so that `fork` never copies the lock while it is held.
    Permit::hold(|| {
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        if !HAS_PASSED.load(Acquire) {
            let refuse = |problem| Error::invalid(format!("the library ({}) {problem}", info()));
            check_build().map_err(refuse)?;
            #[cfg(target_os = "linux")]
            if let Some(limit) = buffers::reserve(max_callers()).map_err(refuse)? {
                limit_callers(limit);
            }
            self_test::check_products().map_err(refuse)?;
            fallback::tell_of_slow_kernels(info());
            HAS_PASSED.store(true, Release);
        }
        Ok(())
    })
}

/// Says what is wrong with the options that the library was built with.
fn check_build() -> Result<(), String> {
    if info().has_option("USE64BITINT") {
        return Err("was built with 64-bit integers (INTERFACE64); \
                    link a build with 32-bit integers, which is the default"
            .to_owned());
    }
    let is_unconfined = info().threading == Threading::OpenMp && OpenMp::in_use().is_none();
    if is_unconfined && openblas_get_num_threads() > 1 {
        return Err("uses an OpenMP runtime whose `omp_set_num_threads` cannot be found, so its \
                    threads cannot be turned off; set OMP_NUM_THREADS=1, or link a pthreads build"
            .to_owned());
    }
    Ok(())
}
