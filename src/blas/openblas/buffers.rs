//! OpenBLAS's work buffers, which are made ready before the first product.
//!
//! OpenBLAS maps a buffer for each concurrent caller and keeps it. Where a limit such as `ulimit -v`
//! refuses one, it tries again for ever. So the buffers are mapped beforehand, while a refusal can
//! still be an error, and under a limit no more callers are let in than there are buffers.

use std::ffi::{c_int, c_void};
use std::mem::{MaybeUninit, transmute};
use std::ptr::null_mut;

use super::find_symbol;
use crate::threads::Threads;

/// A buffer takes 128 MiB on x86-64, and a few pages more.
const BUFFER_BYTES: usize = 129 << 20;
/// A second or later buffer is mapped only if there is room for this many, since the user's data
/// needs the space more than a further thread does.
const ROOM_FOR_ANOTHER: usize = 4;
/// The panels of a small product, and what the kernels prefetch after them, lie within this.
const PREFETCHED_BYTES: usize = 1 << 20;
const SMALLEST_PAGE_BYTES: usize = 4_096;

type Allocate = unsafe extern "C" fn(c_int) -> *mut c_void;
type Free = unsafe extern "C" fn(*mut c_void);

/// Maps the buffers, or says why not even one fits. If memory is limited, it returns how many callers
/// they serve. The caller holds a permit.
pub fn reserve(max_callers: usize) -> Result<Option<usize>, String> {
    let wanted = Threads::available().at_most(max_callers).count();
    if !is_memory_limited() {
        map_buffers(wanted);
        return Ok(None);
    }
    if !has_room(BUFFER_BYTES) {
        return Err("needs 128 MiB of address space for a work buffer, and the process's memory \
                    limit leaves less; raise `ulimit -v` or `ulimit -d`, or set \
                    OPENBLAS_NUM_THREADS=1 so that its idle threads hold no buffers"
            .to_owned());
    }
    Ok(Some(map_buffers(wanted).unwrap_or(1)))
}

/// Takes up to `wanted` buffers at once, gives them back, and returns their number.
pub(super) fn map_buffers(wanted: usize) -> Option<usize> {
    let allocate = find_symbol(c"blas_memory_alloc")?;
    let free = find_symbol(c"blas_memory_free")?;
    // SAFETY: these are the signatures in OpenBLAS's common.h. Every build's buffers have several
    // MiB, and each is freed once.
    unsafe {
        let allocate = transmute::<*mut c_void, Allocate>(allocate);
        let free = transmute::<*mut c_void, Free>(free);
        let mut buffers = vec![allocate(0)];
        while buffers.len() < wanted && has_room(ROOM_FOR_ANOTHER * BUFFER_BYTES) {
            buffers.push(allocate(0));
        }
        buffers.retain(|buffer| !buffer.is_null());
        for &buffer in &buffers {
            touch_prefetched_pages(buffer.cast());
            free(buffer);
        }
        Some(buffers.len().max(1))
    }
}

/// Reads a byte of each page, which maps the system's shared page of zeros there.
///
/// The sgemm kernels prefetch past the panel that they have packed. If nothing has touched that
/// page, each prefetch walks the page tables again, and a product can take three times as long.
///
/// # Safety
///
/// The first [`PREFETCHED_BYTES`] of `buffer` are readable, and no other thread writes them.
unsafe fn touch_prefetched_pages(buffer: *const MaybeUninit<u8>) {
    for offset in (0..PREFETCHED_BYTES).step_by(SMALLEST_PAGE_BYTES) {
        // SAFETY: the caller vouches for this range.
        unsafe { buffer.add(offset).read_volatile() };
    }
}

pub(super) fn is_memory_limited() -> bool {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` outlives the call.
        unsafe { libc::getrlimit(resource, &mut limit) };
        limit.rlim_cur != libc::RLIM_INFINITY
    })
}

/// Tries a mapping of the kind that OpenBLAS makes, and touches none of its pages.
fn has_room(bytes: usize) -> bool {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the mapping is new, nothing refers to it, and it is removed at once.
    unsafe {
        let at = libc::mmap(null_mut(), bytes, access, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0);
        at != libc::MAP_FAILED && libc::munmap(at, bytes) == 0
    }
}
