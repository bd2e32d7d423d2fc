//! Single-threaded OpenBLAS calls from many threads, without harm to the host program.
//!
//! | build | hazard | policy |
//! |---|---|---|
//! | pthreads | the thread count is global | callers set it to 1, and the last one out restores it |
//! | OpenMP | `openblas_set_num_threads` corrupts products in flight | see [`openmp`] |
//! | serial, without `USE_LOCKING` | concurrent callers get wrong products | one caller at a time |
//! | any | too many callers exhaust its buffers and crash | a cap on callers |
//! | any | a child of `fork` inherits locks that nobody will release | `fork` waits for the callers |
//!
//! A thread that holds a guard may ask for further permits, which share its own. It must not wait
//! for another thread that needs a permit of its own.

mod callers;
mod openmp;

use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;

#[cfg(target_os = "linux")]
pub(super) use callers::{limit_callers, max_callers};
pub(super) use openmp::OpenMp;

use crate::threads::Threads;

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// The right of some threads to be inside OpenBLAS or its LAPACK.
pub(crate) struct Permit {
    threads: Threads,
    /// A nested permit shares the one that its thread already has, and is not counted.
    is_nested: bool,
}

impl Permit {
    /// Runs `work` with a permit and a guard for this thread alone.
    ///
    /// Inside `work`, [`Self::acquire`] and [`Self::enter`] cost one thread-local read and give one
    /// thread. Other callers and `fork` may wait for `work`, so it must not run the user's code.
    #[inline]
    pub fn hold<R>(work: impl FnOnce() -> R) -> R {
        let permit = Self::acquire(Threads::ONE);
        let _guard = permit.enter();
        work()
    }

    /// Waits until one thread may enter, and admits as many more of those wanted as there is room for.
    #[inline]
    pub(super) fn acquire(wanted: Threads) -> Self {
        let is_nested = IS_INSIDE.get();
        Self { threads: if is_nested { Threads::ONE } else { callers::enter(wanted) }, is_nested }
    }

    /// Returns how many threads may enter at once.
    pub(super) fn threads(&self) -> Threads {
        self.threads
    }

    /// Prepares the current thread for calls into OpenBLAS.
    #[inline]
    pub(super) fn enter(&self) -> CallGuard<'_> {
        let is_nested = IS_INSIDE.get();
        let mut restore = None;
        if !is_nested {
            IS_INSIDE.set(true);
            restore = OpenMp::in_use().map(|openmp| (openmp, openmp.confine_thread()));
        }
        CallGuard { is_nested, restore, _permit_and_thread: PhantomData }
    }
}

impl Drop for Permit {
    #[inline]
    fn drop(&mut self) {
        if !self.is_nested {
            callers::leave(self.threads);
        }
    }
}

/// Proof that a call from this thread is permitted and will stay on this thread.
pub(super) struct CallGuard<'a> {
    is_nested: bool,
    /// On an OpenMP build, the thread gets this count back.
    restore: Option<(&'static OpenMp, c_int)>,
    _permit_and_thread: PhantomData<(&'a Permit, *const ())>,
}

impl Drop for CallGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_nested {
            IS_INSIDE.set(false);
        }
        if let Some((openmp, host_threads)) = self.restore {
            openmp.release_thread(host_threads);
        }
    }
}
