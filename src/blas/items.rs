//! Independent items of work that call OpenBLAS, run on several threads under one permit.
//!
//! An item is a tile of a product, a matrix of a batch, or anything else that writes its own part of
//! the outputs. It may finish that part, with a bias or an activation, while it is still in cache.

use std::cell::RefCell;
use std::ops::Range;

use super::checks::check_library;
use super::guard::{CallGuard, Permit};
use super::matrix::MatrixMut;
use super::tiling::Grid;
use crate::error::Result;
use crate::memory::Buffer;
use crate::threads::{Divide, FirstFailure, Threads};

/// The description of some items of work.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Items {
    pub count: usize,
    /// The multiplications of all items together, which decide how many threads take part.
    pub work: usize,
    /// The number of values of scratch memory that one item needs.
    pub scratch: usize,
}

/// One item, on the thread that runs it.
pub(crate) struct Item<'a> {
    pub index: usize,
    /// This thread's own memory. It holds whatever the item before left in it.
    pub scratch: &'a mut [f32],
    pub caller: Caller<'a>,
}

/// The right of the current thread to call OpenBLAS.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a>(pub(super) &'a CallGuard<'a>);

impl Caller<'_> {
    /// Runs a single item on this thread. It fails only if OpenBLAS is unfit for use.
    #[inline]
    pub(super) fn alone(task: impl FnOnce(Caller<'_>)) -> Result<()> {
        check_library()?;
        let permit = Permit::acquire(Threads::ONE);
        task(Caller(&permit.enter()));
        Ok(())
    }
}

impl Items {
    /// Calls `task` once for each item, with that item's part of `outputs`. It fails only if
    /// OpenBLAS is unfit for use, or there is no memory for the scratch.
    #[inline]
    pub fn run<A: Divide>(
        self,
        threads: Threads,
        outputs: A,
        task: impl Fn(Item<'_>, A::Part) + Sync,
    ) -> Result<()> {
        thread_local!(static SCRATCH: RefCell<Buffer> = RefCell::default());
        check_library()?;
        let permit = Permit::acquire(threads.for_work(self.work).at_most(self.count));
        let failure = FirstFailure::default();
        permit.threads().for_items(self.count, outputs, |parts| {
            let guard = permit.enter();
            let run = |scratch: &mut [f32]| {
                for (index, part) in parts {
                    task(Item { index, scratch, caller: Caller(&guard) }, part);
                }
            };
            if self.scratch == 0 {
                return run(&mut []);
            }
            SCRATCH.with_borrow_mut(|scratch| {
                failure.note(0, scratch.resize(self.scratch, "a thread's scratch").map(run));
            });
        });
        failure.into_result()
    }
}

/// A matrix of which item number `i` gets tile number `i`.
pub(crate) struct Tiled<'a> {
    matrix: MatrixMut<'a>,
    grid: &'a Grid,
}

impl<'a> Tiled<'a> {
    #[inline]
    pub fn new(matrix: MatrixMut<'a>, grid: &'a Grid) -> Self {
        assert!(matrix.dim() == grid.matrix());
        Self { matrix, grid }
    }
}

impl<'a> Divide for Tiled<'a> {
    type Handle = Self;
    type Part = MatrixMut<'a>;

    #[inline]
    fn into_handle(self, items: usize) -> Self {
        assert!(items == self.grid.len());
        self
    }

    #[inline]
    unsafe fn part(whole: &Self, items: Range<usize>) -> MatrixMut<'a> {
        assert!(items.len() == 1);
        // SAFETY: a grid's tiles are disjoint, and the caller takes each only once.
        unsafe { whole.matrix.tile_unchecked(&whole.grid.tile(items.start)) }
    }
}
