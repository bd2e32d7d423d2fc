//! The count of the threads that are inside OpenBLAS.

use std::ffi::c_int;
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};

use super::OpenMp;
use crate::blas::openblas::{Threading, info, openblas_get_num_threads, openblas_set_num_threads};
use crate::threads::Threads;

/// Every build has at least 50 buffers; this leaves half of them to the host.
const CALLERS_ANY_BUILD_FITS: usize = 24;

struct Callers {
    cap: usize,
    inside: usize,
    /// This many threads wait for [`CALLER_LEFT`] in order to enter.
    waiting: usize,
    /// This many threads wait to fork, and nobody enters until they have.
    forking: usize,
    /// OpenBLAS's global thread count returns to this when the last caller leaves.
    host_threads: Option<c_int>,
}

static CALLERS: LazyLock<Mutex<Callers>> = LazyLock::new(|| {
    #[cfg(unix)]
    fork::register_handlers();
    let info = info();
    let cap = match info.threading {
        Threading::Serial if !info.has_option("USE_LOCKING") => 1,
        // There are 2 × MAX_THREADS buffers, of which OpenBLAS's own pool may hold half.
        _ => CALLERS_ANY_BUILD_FITS.max(info.max_threads().unwrap_or(0) / 2),
    };
    Mutex::new(Callers { cap, inside: 0, waiting: 0, forking: 0, host_threads: None })
});
static CALLER_LEFT: Condvar = Condvar::new();

type Locked = MutexGuard<'static, Callers>;

#[inline]
fn lock() -> Locked {
    CALLERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wait(callers: Locked) -> Locked {
    CALLER_LEFT.wait(callers).unwrap_or_else(PoisonError::into_inner)
}

/// Returns how many threads may be inside OpenBLAS at once.
#[cfg(target_os = "linux")]
pub fn max_callers() -> usize {
    lock().cap
}

/// Lets at most `cap` threads into OpenBLAS at once from now on.
#[cfg(target_os = "linux")]
pub fn limit_callers(cap: usize) {
    let mut callers = lock();
    callers.cap = callers.cap.min(cap);
}

/// Waits for room for one thread, and admits as many of those wanted as there is room for.
pub(super) fn enter(wanted: Threads) -> Threads {
    let mut callers = lock();
    while callers.inside >= callers.cap || callers.forking > 0 {
        callers.waiting += 1;
        callers = wait(callers);
        callers.waiting -= 1;
    }
    // Every caller looks, since the host may have set a count after the first one came in.
    if let Some(host_threads) = global_count().filter(|&count| count != 1) {
        callers.host_threads = Some(host_threads);
        set_global_count(1);
    }
    let threads = wanted.at_most(callers.cap - callers.inside);
    callers.inside += threads.count();
    threads
}

/// Gives back the room that [`enter`] granted.
pub(super) fn leave(threads: Threads) {
    let mut callers = lock();
    callers.inside -= threads.count();
    if callers.inside == 0
        && let Some(host_threads) = callers.host_threads.take()
    {
        set_global_count(host_threads);
    }
    if callers.forking > 0 {
        CALLER_LEFT.notify_all();
    } else {
        (0..callers.waiting.min(threads.count())).for_each(|_| CALLER_LEFT.notify_one());
    }
}

/// Returns OpenBLAS's global thread count, if one is in force and can be set safely.
#[inline]
fn global_count() -> Option<c_int> {
    match info().threading {
        Threading::Serial => None,
        Threading::Pthreads => Some(openblas_get_num_threads()),
        Threading::OpenMp => OpenMp::in_use()?.global_count(),
    }
}

/// Sets the count that [`global_count`] has returned.
#[inline]
fn set_global_count(count: c_int) {
    match OpenMp::in_use() {
        Some(openmp) => openmp.set_global_count(count),
        None => openblas_set_num_threads(count),
    }
}

/// Makes `fork` wait until no caller is inside, so that the child finds every lock free.
#[cfg(unix)]
mod fork {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;

    use super::{CALLER_LEFT, Locked, lock, wait};
    use crate::blas::guard::IS_INSIDE;

    thread_local! {
        /// The forking thread keeps the lock here from one handler to the next.
        static HELD: Cell<Option<ManuallyDrop<Locked>>> = const { Cell::new(None) };
    }

    /// Registers the handlers. The first runs before OpenBLAS's own, which was registered earlier.
    pub fn register_handlers() {
        // SAFETY: the handlers are plain functions that do not unwind.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }

    extern "C" fn before() {
        let mut callers = lock();
        callers.forking += 1;
        // A thread that is inside would wait for itself.
        while callers.inside > 0 && !IS_INSIDE.get() {
            callers = wait(callers);
        }
        HELD.set(Some(ManuallyDrop::new(callers)));
    }

    extern "C" fn in_parent() {
        if let Some(mut callers) = HELD.take().map(ManuallyDrop::into_inner) {
            callers.forking -= 1;
            CALLER_LEFT.notify_all();
        }
    }

    extern "C" fn in_child() {
        if let Some(mut callers) = HELD.take().map(ManuallyDrop::into_inner) {
            callers.forking = 0;
            callers.waiting = 0;
        }
    }
}
