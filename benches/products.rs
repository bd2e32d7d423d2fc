//! Each product of the MNIST network's training step, computed in four ways on one thread.

mod common;

use approx::assert_abs_diff_eq;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

use common::product::{Product, on_one_thread};

fn products(criterion: &mut Criterion) {
    let mnist = common::workload("mnist-b32-sgd");
    for mut product in Product::of_step(&mnist.widths, mnist.batch) {
        product.naive();
        let truth = product.result().clone();
        let mut group = criterion.benchmark_group(format!("product {product}"));
        // An element is one operation, so Gelem/s reads as GFLOP/s.
        group.throughput(Throughput::Elements(product.flops()));
        let mut bench = |name, way: fn(&mut Product)| {
            way(&mut product);
            assert_abs_diff_eq!(product.result(), &truth, epsilon = 1e-2);
            group.bench_function(name, |bencher| bencher.iter(|| way(&mut product)));
        };
        bench("gemmnet", Product::wrapper);
        on_one_thread(|| bench("cblas_sgemm", Product::cblas_sgemm));
        bench("matrixmultiply", Product::matrixmultiply);
        bench("naive", Product::naive);
    }
}

criterion_group!(name = benches; config = common::criterion(); targets = products);
criterion_main!(benches);
