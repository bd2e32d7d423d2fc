//! Moves OpenBLAS from its fallback to the best kernels that the CPU can run, before `main`.
//!
//! OpenBLAS chooses its kernels when it is loaded. A product that is in flight while they change
//! would mix two packings and be wrong, and gemmnet cannot see the host's own products. So the choice
//! is made again only while the program starts, when there can be none.

use std::env;
use std::ffi::c_void;
use std::mem::{MaybeUninit, transmute};

use super::{buffers, fallback, find_symbol, kernel_name};

const CORETYPE: &str = "OPENBLAS_CORETYPE";

type Procedure = unsafe extern "C" fn();

/// The loader calls this after it has started the libraries that the program needs.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = replace_slow_kernels;

extern "C" fn replace_slow_kernels() {
    let Some(faster) = fallback::faster_than(&kernel_name()) else { return };
    let is_users_choice = env::var_os(CORETYPE).is_some();
    // Under a memory limit, OpenBLAS may wait for ever for the buffer that is taken below.
    if is_users_choice || !is_in_main_program() || buffers::is_memory_limited() {
        return;
    }
    // A build for one CPU has neither function.
    let Some(forget_kernels) = find_symbol(c"gotoblas_dynamic_quit") else { return };
    let Some(choose_kernels) = find_symbol(c"gotoblas_dynamic_init") else { return };
    // Until a first buffer has been taken, each of OpenBLAS's threads may choose kernels as it starts.
    if buffers::map_buffers(1).is_none() {
        return;
    }
    // SAFETY: these are the signatures in OpenBLAS's dynamic.c. The program has no threads of its own
    // yet, and OpenBLAS's have no more use for the environment, nor for the kernels until a product.
    unsafe {
        env::set_var(CORETYPE, faster);
        transmute::<*mut c_void, Procedure>(forget_kernels)();
        transmute::<*mut c_void, Procedure>(choose_kernels)();
        // A job that this process starts may run on another CPU.
        env::remove_var(CORETYPE);
    }
}

/// Tells whether gemmnet is part of the executable. A shared library may be loaded at any time,
/// into a program that is already computing.
fn is_in_main_program() -> bool {
    // SAFETY: the call only reads what the kernel gave the process.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) } as *const c_void;
    let own_file = start_of_file_at(replace_slow_kernels as *const c_void);
    own_file.is_some() && own_file == start_of_file_at(program_headers)
}

/// Returns where the executable or the library that holds this address was loaded.
fn start_of_file_at(address: *const c_void) -> Option<*mut c_void> {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` does not read from the address, and it fills `found` unless it returns 0.
    unsafe {
        (libc::dladdr(address, found.as_mut_ptr()) != 0).then(|| found.assume_init().dli_fbase)
    }
}
