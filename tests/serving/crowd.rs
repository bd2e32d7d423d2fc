//! Hundreds of callers at once.

use std::ffi::c_int;
use std::sync::{Arc, Barrier};
use std::thread;

use gemmnet::blas::{Threading, info};
use gemmnet::{Network, Workspace};

use crate::common::{assert_close, random};

unsafe extern "C" {
    safe fn openblas_get_num_threads() -> c_int;
    safe fn openblas_set_num_threads(threads: c_int);
}

/// The count that the host's next product on this thread would use.
fn host_threads() -> c_int {
    #[cfg(unix)]
    if info().threading == Threading::OpenMp {
        // SAFETY: this build has loaded OpenMP, whose standard fixes the signature.
        let get: Option<extern "C" fn() -> c_int> = unsafe {
            std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"omp_get_max_threads".as_ptr()))
        };
        return get.unwrap()();
    }
    openblas_get_num_threads()
}

/// The only test of this process that uses OpenBLAS, whose thread count is global.
#[test]
fn one_network_serves_200_threads_while_the_host_multiplies() {
    const SERVERS: usize = 200;
    // A count that no machine's default or quota would restore by chance.
    openblas_set_num_threads(3);
    let before = host_threads();
    let network = Arc::new(Network::mlp(&[200, 300, 10]).build().unwrap());
    let (start, hosts) = (Arc::new(Barrier::new(SERVERS)), 2);

    let serve = |seed: u64| {
        let x = random(([1, 7, 64][seed as usize % 3], 200), seed);
        let expected = network.predict(&x).unwrap();
        let (network, start) = (Arc::clone(&network), Arc::clone(&start));
        thread::spawn(move || {
            let mut workspace = Workspace::new().threads(1 + seed as usize % 2);
            start.wait();
            for _ in 0..10 {
                assert_eq!(network.predict_with(&mut workspace, &x).unwrap(), expected);
            }
        })
    };
    let (a, b) = (random((96, 128), 1), random((128, 96), 2));
    let product = a.mapv(f64::from).dot(&b.mapv(f64::from));
    let servers: Vec<_> = (0..SERVERS as u64).map(serve).collect();

    let multiply = || {
        while servers.iter().any(|server| !server.is_finished()) {
            assert_close("the host's product", &a.dot(&b), &product, 1e-5);
        }
    };
    // A serial OpenBLAS has no locks, so nothing can make the host's own calls safe.
    if info().threading != Threading::Serial {
        thread::scope(|scope| (0..hosts).for_each(|_| drop(scope.spawn(multiply))));
    }
    servers.into_iter().for_each(|server| server.join().unwrap());
    assert_eq!(host_threads(), before);
}
