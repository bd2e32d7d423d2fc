//! An OpenBLAS that would abort, hang or give wrong results is refused with an error that names it.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod fallback;
#[path = "../serving/own_process.rs"]
mod own_process;
mod stand_in;

use std::ffi::{CStr, c_int};
use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, thread};

use gemmnet::blas::Transpose::NoTrans;
use gemmnet::blas::{gemm, info};
use gemmnet::ndarray::Array2;
use gemmnet::{Init, Network, Result};

use own_process::in_own_process;

unsafe extern "C" {
    safe fn openblas_set_num_threads(threads: c_int);
}

/// Multiplies matrices that are large enough to need one of OpenBLAS's buffers.
fn multiply() -> Result<Array2<f32>> {
    let (ones, mut product) = (Array2::ones((200, 200)), Array2::zeros((200, 200)));
    gemm(NoTrans, NoTrans, 1.0, ones.view(), ones.view(), 0.0, product.view_mut())?;
    Ok(product)
}

/// Asserts that a product, a prediction and a LAPACK call all fail with these words.
fn assert_refused(words: &str) {
    let predict = || Network::mlp(&[3, 2]).build()?.predict(&Array2::<f32>::ones((4, 3))).map(drop);
    let orthogonal = Network::mlp(&[3, 2]).init(Init::Orthogonal(1.0)).build().map(drop);
    for outcome in [multiply().map(drop), predict(), orthogonal] {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(words) && message.contains(&info().to_string()), "{message}");
    }
}

#[test]
fn a_build_with_64_bit_integers_is_refused() {
    in_own_process(|| {
        stand_in::CONFIG.set(c"OpenBLAS 0.3.21  USE64BITINT Zen MAX_THREADS=64").unwrap();
        assert_refused("64-bit integers");
    });
}

macro_rules! wrong_products {
    ($($test:ident: $flags:expr => $words:literal),*) => {$(
        #[test]
        fn $test() {
            in_own_process(|| {
                stand_in::BROKEN_FLAGS.set($flags).unwrap();
                assert_refused($words);
            });
        }
    )*};
}

wrong_products!(
    a_wrong_untransposed_product_is_refused: [false, false] => "sgemm NN",
    a_wrong_product_with_b_transposed_is_refused: [false, true] => "sgemm NT",
    a_wrong_product_with_a_transposed_is_refused: [true, false] => "sgemm TN",
    a_wrong_product_with_both_transposed_is_refused: [true, true] => "sgemm TT"
);

#[test]
fn an_openmp_build_whose_runtime_is_not_found_is_refused_unless_it_has_one_thread() {
    in_own_process(|| {
        // SAFETY: the name is NUL-terminated.
        let runtime = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"omp_set_num_threads".as_ptr()) };
        stand_in::PARALLEL.set(2).unwrap();
        openblas_set_num_threads(2);
        // Only a pthreads build lacks the runtime and still has a count.
        if runtime.is_null() && library_has_threads() {
            assert_refused("OMP_NUM_THREADS=1");
        }
        openblas_set_num_threads(1);
        assert_eq!(multiply().unwrap()[[0, 0]], 200.0);
    });
}

fn library_has_threads() -> bool {
    unsafe extern "C" {
        safe fn openblas_get_num_threads() -> c_int;
    }
    openblas_get_num_threads() > 1
}

/// Has four threads multiply at once, and returns how many were inside OpenBLAS together.
fn most_callers_at_once() -> usize {
    multiply().unwrap();
    stand_in::DELAY.set(Duration::from_millis(100)).unwrap();
    let start = Barrier::new(4);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (start.wait(), multiply().unwrap()));
        }
    });
    stand_in::MOST_AT_ONCE.load(SeqCst)
}

fn act_as_serial(config: &'static CStr) {
    stand_in::CONFIG.set(config).unwrap();
    stand_in::PARALLEL.set(0).unwrap();
}

#[test]
fn a_serial_build_gets_one_caller_at_a_time() {
    in_own_process(|| {
        act_as_serial(c"OpenBLAS 0.3.28 Zen SINGLE_THREADED");
        assert_eq!(most_callers_at_once(), 1);
    });
}

#[test]
fn a_serial_build_with_locks_gets_several_callers_at_once() {
    in_own_process(|| {
        act_as_serial(c"OpenBLAS 0.3.28 USE_LOCKING Zen SINGLE_THREADED");
        assert!(most_callers_at_once() > 1);
    });
}

/// Limits the address space to what the process has now and this much more.
fn leave_address_space(megabytes: u64) {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    let kilobytes: u64 = size.trim_end_matches("kB").trim().parse().unwrap();
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives both calls.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_AS, &mut limit), 0);
        limit.rlim_cur = (kilobytes << 10) + (megabytes << 20);
        assert_eq!(libc::setrlimit(libc::RLIMIT_AS, &limit), 0);
    }
}

/// Runs `test` in a process whose OpenBLAS starts no threads, which map buffers in their own time.
fn without_openblas_threads(test: impl FnOnce()) {
    own_process::launched_by(&["env", "OPENBLAS_NUM_THREADS=1", "MALLOC_ARENA_MAX=1"], test);
}

#[test]
fn too_little_address_space_for_a_buffer_is_an_error_until_there_is_more() {
    without_openblas_threads(|| {
        leave_address_space(60);
        assert_refused("ulimit -v");
        leave_address_space(2000);
        assert_eq!(multiply().unwrap()[[0, 0]], 200.0);
    });
}

#[test]
fn with_room_for_one_buffer_callers_take_turns() {
    without_openblas_threads(|| {
        leave_address_space(200);
        assert_eq!(most_callers_at_once(), 1);
    });
}

#[test]
fn a_generous_limit_leaves_a_caller_for_each_core() {
    without_openblas_threads(|| {
        leave_address_space(2000);
        let is_serial = info().threading == gemmnet::blas::Threading::Serial;
        let has_cores = thread::available_parallelism().unwrap().get() > 1;
        assert!(most_callers_at_once() > 1 || is_serial || !has_cores);
    });
}
