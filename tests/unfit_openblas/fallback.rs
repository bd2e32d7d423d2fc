//! An OpenBLAS that does not know the CPU starts on its Prescott kernels.

use std::env;

use gemmnet::blas::info;

use crate::multiply;
use crate::own_process::{launched_by, standard_error_of};

const CORETYPE: &str = "OPENBLAS_CORETYPE";
/// A process that is launched so starts as it would on a CPU that OpenBLAS does not know.
const ON_AN_UNKNOWN_CPU: [&str; 3] =
    ["env", "OPENBLAS_CORETYPE=Prescott", "GEMMNET_TEST_UNKNOWN_CPU=1"];

/// The loader calls this after OpenBLAS has chosen its kernels, and before gemmnet looks at them.
#[used]
#[unsafe(link_section = ".init_array.00200")]
static AT_START: extern "C" fn() = hide_why_prescott_was_chosen;

extern "C" fn hide_why_prescott_was_chosen() {
    if env::var_os("GEMMNET_TEST_UNKNOWN_CPU").is_some() {
        // SAFETY: the only other threads are OpenBLAS's, which have no more use for the environment.
        unsafe { env::remove_var(CORETYPE) };
    }
}

/// Returns the best kernels for this CPU, unless it is too old to have better ones than Prescott's.
fn best_kernels() -> Option<&'static str> {
    if is_x86_feature_detected!("avx512bw") {
        Some("SkylakeX")
    } else if is_x86_feature_detected!("avx2") {
        Some("Haswell")
    } else {
        is_x86_feature_detected!("avx").then_some("Sandybridge")
    }
}

/// Asserts that a process stays on Prescott's kernels, and says so once with the remedy.
fn assert_one_notice(launcher: &[&str]) {
    let Some(best) = best_kernels() else { return };
    let errors = standard_error_of(launcher, || {
        multiply().unwrap();
        multiply().unwrap();
        assert_eq!(info().kernel, "Prescott");
    });
    if let Some(errors) = errors {
        assert_eq!(errors.lines().count(), 1, "{errors}");
        assert!(errors.contains(&format!("{CORETYPE}={best}")), "{errors}");
    }
}

#[test]
fn a_fallback_is_replaced_by_the_best_kernels_without_a_trace() {
    launched_by(&ON_AN_UNKNOWN_CPU, || {
        assert_eq!(info().kernel, best_kernels().unwrap_or("Prescott"));
        assert_eq!(info().faster_kernel(), None);
        assert!(multiply().unwrap().iter().all(|&sum| sum == 200.0));
        assert_eq!(env::var_os(CORETYPE), None);
    });
}

#[test]
fn slow_kernels_that_the_user_names_stay_with_one_notice() {
    assert_one_notice(&["env", "OPENBLAS_CORETYPE=Prescott"]);
}

#[test]
fn under_a_memory_limit_a_fallback_stays_with_one_notice() {
    let limited = ["sh", "-c", "ulimit -v 1000000000 && exec \"$@\"", "sh"];
    assert_one_notice(&[&limited[..], &ON_AN_UNKNOWN_CPU].concat());
}
