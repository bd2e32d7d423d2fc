//! The wrapper against an f64 loop, under every tile plan.

use ndarray::{Array2, ArrayView2, ShapeBuilder, s};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Transpose::{NoTrans, Trans};
use super::tiling::{Kernels, Tiling};
use super::{Factor, Matrix, MatrixMut, Narrow, Panels, Precision, Product, Threads, gemm_with};
use crate::memory::as_matrix;

const FAMILIES: [Kernels; 2] = [Kernels::Packing, Kernels::SmallMatrix];
const LAYOUTS: usize = 6;

/// Storage for a matrix of `dim` in the given layout; [`view`] cuts the matrix out of it.
fn storage(rng: &mut impl Rng, layout: usize, dim: (usize, usize)) -> Array2<f32> {
    let (m, n) = dim;
    let shape = match layout {
        1 => (m, n).f(),
        2 => (m + 2, n + 3).set_f(rng.random()),
        4 => (2 * m, 2 * n).set_f(false),
        5 => (1, n).set_f(false),
        _ => (m, n).set_f(false),
    };
    Array2::from_shape_simple_fn(shape, || rng.random_range(-1.0..1.0))
}

macro_rules! cut {
    ($matrix:expr, $layout:expr, $dim:expr) => {
        match $layout {
            2 => $matrix.slice_move(s![1..$dim.0 + 1, 2..$dim.1 + 2]),
            3 => $matrix.slice_move(s![..;-1, ..]),
            4 => $matrix.slice_move(s![..;2, ..;2]),
            _ => $matrix,
        }
    };
}

fn view(storage: &Array2<f32>, layout: usize, dim: (usize, usize)) -> ArrayView2<'_, f32> {
    match layout {
        5 => storage.broadcast(dim).unwrap(),
        _ => cut!(storage.view(), layout, dim),
    }
}

fn check_against_f64(rng: &mut impl Rng, kernels: Kernels, sizes: [usize; 3], flags: [bool; 2]) {
    let [m, n, k] = sizes;
    let stored = |dim: (usize, usize), flip| if flip { (dim.1, dim.0) } else { dim };
    let a_dim = stored((m, k), flags[0]);
    let b_dim = stored((k, n), flags[1]);
    let [in_a, in_b, in_c] = [LAYOUTS, LAYOUTS, LAYOUTS - 1].map(|n| rng.random_range(0..n));
    let a = storage(rng, in_a, a_dim);
    let b = storage(rng, in_b, b_dim);
    let a = if flags[0] { view(&a, in_a, a_dim).reversed_axes() } else { view(&a, in_a, a_dim) };
    let b = if flags[1] { view(&b, in_b, b_dim).reversed_axes() } else { view(&b, in_b, b_dim) };
    let (alpha, beta) = [(1.0, 0.0), (1.0, 1.0), (-0.5, 2.0), (0.0, 0.0)][rng.random_range(0..4)];

    let mut whole = storage(rng, in_c, (m, n));
    let before = whole.clone();
    let mut c = cut!(whole.view_mut(), in_c, (m, n));
    if beta == 0.0 {
        c.fill(f32::NAN);
    }
    gemm_with(kernels, alpha, a, b, beta, c.view_mut()).unwrap();

    let old = view(&before, in_c, (m, n));
    let case = format!("{kernels:?} {m}×{n}×{k} {flags:?} layouts {in_a} {in_b} {in_c}");
    for ((i, j), &found) in c.indexed_iter() {
        let terms = (0..k).map(|p| f64::from(a[[i, p]]) * f64::from(b[[p, j]]));
        let expected = f64::from(alpha) * terms.sum::<f64>() + f64::from(beta * old[[i, j]]);
        let error = (f64::from(found) - expected).abs();
        assert!(error <= 1e-6 * (k + 4) as f64, "{case}: {found} for {expected}");
    }
    c.assign(&old);
    assert_eq!(whole, before, "{case}: wrote outside C");
}

fn every_plan_and_flag_pair(mut check: impl FnMut(Kernels, [bool; 2])) {
    for kernels in FAMILIES {
        for flags in [[false, false], [false, true], [true, false], [true, true]] {
            check(kernels, flags);
        }
    }
}

#[test]
fn small_and_empty_products_match_f64() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    every_plan_and_flag_pair(|kernels, flags| {
        for _ in 0..400 {
            let sizes = [(); 3].map(|()| [0, 1, 1, 2, 3, 7, 8, 17, 33][rng.random_range(0..9)]);
            check_against_f64(&mut rng, kernels, sizes, flags);
        }
    });
}

#[test]
fn products_on_both_sides_of_a_million_multiplications_match_f64() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    let sizes = [
        [100, 100, 99],
        [100, 100, 100],
        [100, 101, 100],
        [33, 130, 785],
        [259, 787, 9],
        [37, 35, 1_030],
        [1, 301, 700],
        [2, 301, 700],
        [3, 1_100, 90],
        [900, 1, 1_200],
        [131, 133, 135],
    ];
    every_plan_and_flag_pair(|kernels, flags| {
        for sizes in sizes.iter().cycle().take(2 * sizes.len()) {
            check_against_f64(&mut rng, kernels, *sizes, flags);
        }
    });
}

#[test]
fn tiles_cover_the_output_exactly_once() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    every_plan_and_flag_pair(|kernels, flags| {
        let [a, b] = flags.map(|flip| if flip { Trans } else { NoTrans });
        for _ in 0..100 {
            let sizes = [(); 3].map(|()| rng.random_range(0..1_100) >> rng.random_range(0..8));
            let grid = Tiling::plan(kernels, (a, b), sizes).grid;
            let mut hits = Array2::<u8>::zeros(grid.matrix());
            for tile in (0..grid.len()).map(|index| grid.tile(index)) {
                hits.slice_mut(s![tile.rows, tile.columns]).mapv_inplace(|n| n + 1);
            }
            assert!(hits.iter().all(|&n| n == 1), "{grid:?}");
        }
    });
}

#[test]
fn avx512_tiles_of_the_mnist_network_fit_the_small_kernels() {
    let kernels = Kernels::named("Cooperlake");
    for (flags, sizes, expected) in [
        ((NoTrans, Trans), [32, 256, 784], (8, 128)),
        ((Trans, NoTrans), [256, 784, 32], (12, 784)),
        ((NoTrans, NoTrans), [32, 256, 128], (32, 128)),
    ] {
        assert_eq!(Tiling::plan(kernels, flags, sizes).grid.tile(0).dim(), expected);
    }
    assert_eq!(Kernels::named("Haswell"), Kernels::Packing);
}

#[test]
fn large_products_have_tiles_for_many_cores() {
    // The forward product, the input's gradient and the weight's gradient of a square Linear.
    let tiles = |kernels, batch, width| {
        let data = [batch, width, width];
        [
            ((NoTrans, Trans), data),
            ((NoTrans, NoTrans), data),
            ((Trans, NoTrans), [width, width, batch]),
        ]
        .map(|(flags, sizes)| Tiling::plan(kernels, flags, sizes).grid.len())
    };
    assert_eq!(tiles(Kernels::Packing, 256, 1_024), [16, 16, 16]);
    // The kernel for dot products takes this forward product in tiles of 8 × 64.
    assert_eq!(tiles(Kernels::SmallMatrix, 256, 1_024), [512, 16, 16]);
    for kernels in [Kernels::Packing, Kernels::SmallMatrix] {
        assert_eq!(tiles(kernels, 1_024, 1_024), [16, 16, 16]);
        assert_eq!(tiles(kernels, 4_096, 1_024), [64, 64, 16]);
        assert_eq!(tiles(kernels, 2_048, 2_048), [64, 64, 64]);
    }
}

#[test]
fn neither_threads_nor_streaming_change_a_bit_under_any_plan() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(4);
    let dz = storage(&mut rng, 0, (40, 250));
    let a = storage(&mut rng, 0, (40, 790));
    for kernels in FAMILIES {
        let [dz, a] = [dz.t(), a.view()].map(|view| Matrix::from_view(view).unwrap());
        let product = Product::with_kernels(kernels, 1.0, dz, a);
        let mut alone = vec![0.0; 250 * 790];
        let mut streamed = vec![0.0; 250 * 790];
        product.write(Threads::ONE, 0.0, &mut alone).unwrap();
        let threads = Threads::new(5).unwrap();
        let streaming = product.stream(threads, &mut streamed, [], |tile, to, []| {
            as_matrix(tile, to.dim()).assign_to(to.into_view());
        });
        streaming.unwrap();
        assert_eq!(alone, streamed);
    }
}

#[test]
fn long_sums_of_a_small_output_are_shared_and_match_f64_on_any_threads() {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(7);
    let [m, n, k] = [9, 17, 7_001];
    assert!(Kernels::Packing.shared_depth((NoTrans, NoTrans), [m, n, k]).is_some());
    let a = storage(rng, 0, (m, k));
    let b = storage(rng, 0, (k, n));
    let operands = [a.view(), b.view()].map(|view| Matrix::from_view(view).unwrap());
    let product = Product::with_kernels(Kernels::Packing, 1.0, operands[0], operands[1]);
    let [alone, shared] = [1, 3].map(|threads| {
        let mut c = Array2::from_elem((m, n), f32::NAN);
        let whole = MatrixMut::from_view(c.view_mut()).unwrap();
        let threads = Threads::new(threads).unwrap();
        product.for_tiles(threads, whole, None, |tile, c, _| tile.write(0.0, c)).unwrap();
        c
    });
    assert_eq!(alone, shared);
    for ((row, column), &found) in alone.indexed_iter() {
        let terms = (0..k).map(|at| f64::from(a[[row, at]]) * f64::from(b[[at, column]]));
        let size: f64 = terms.clone().map(f64::abs).sum();
        assert!((f64::from(found) - terms.sum::<f64>()).abs() <= 1e-6 * size);
    }
}

/// Checks a product with a weight in another form, whose values are those of `plain`.
fn check_factor(rng: &mut impl Rng, rows: usize, factor: Factor<'_>, plain: ArrayView2<'_, f32>) {
    let a = storage(rng, 0, (rows, plain.nrows()));
    let term = |row, column, k| f64::from(a[[row, k]]) * f64::from(plain[[k, column]]);
    let expected = Array2::from_shape_fn((rows, plain.ncols()), |(row, column)| {
        (0..plain.nrows()).map(|k| term(row, column, k)).sum::<f64>()
    });
    let largest = expected.fold(0.0, |largest, value| value.abs().max(largest));
    for kernels in FAMILIES {
        let a = Matrix::from_view(a.view()).unwrap();
        let product = Product::with_kernels(kernels, 1.0, a, factor);
        let mut found = vec![f32::NAN; expected.len()];
        product.write(Threads::new(3).unwrap(), 0.0, &mut found).unwrap();
        for (&found, expected) in found.iter().zip(&expected) {
            assert!((f64::from(found) - expected).abs() <= 1e-5 * largest, "{kernels:?} {rows}");
        }
        let mut alone = vec![0.0; expected.len()];
        product.write(Threads::ONE, 1.0, &mut alone).unwrap();
        assert_eq!(alone, found);
    }
}

#[test]
fn a_weight_in_panels_gives_both_its_products_under_any_plan() {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(5);
    for [rows, inputs, outputs] in [[1, 1, 1], [1, 900, 200], [37, 385, 64], [300, 70, 129]] {
        let weight = storage(rng, 0, (outputs, inputs));
        let panels = Panels::of(weight.view()).unwrap();
        check_factor(rng, rows, Factor::TransposedPanels(&panels), weight.t());
        check_factor(rng, rows, Factor::Panels(&panels), weight.view());
    }
}

#[test]
fn a_narrow_weight_gives_both_its_products_under_any_plan() {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(6);
    let sizes = [[1, 64, 1], [1, 1_700, 203], [3, 65, 701], [13, 576, 70], [530, 130, 270]];
    for [rows, inputs, outputs] in sizes {
        for precision in [Precision::Bf16, Precision::F16, Precision::Int8] {
            // Each precision holds these multiples of a power of two exactly.
            let weight = Array2::from_shape_fn((outputs, inputs), |(row, column)| {
                let integer = if column == 5 { -127 } else { rng.random_range(-127..=127) };
                integer as f32 / (1 << (row % 4)) as f32
            });
            let mut narrow = Narrow::zeros(weight.dim(), precision).unwrap();
            for (row, values) in weight.outer_iter().enumerate() {
                narrow.set_row(row, values.as_slice().unwrap());
            }
            check_factor(rng, rows, Factor::TransposedNarrow(&narrow), weight.t());
            check_factor(rng, rows, Factor::Narrow(&narrow), weight.view());
        }
    }
}

#[test]
fn an_output_with_rows_far_apart_is_right() {
    // Zeroed pages that are never touched cost no memory.
    let far = i32::MAX as usize / 16 + 1;
    let mut wide = Array2::<f32>::zeros((2, far));
    let a = ndarray::array![[1.0], [2.0]];
    let b = ndarray::array![[3.0, 4.0]];
    let c = wide.slice_mut(s![.., ..2]);
    gemm_with(Kernels::in_use(), 1.0, a.view(), b.view(), 0.0, c).unwrap();
    assert_eq!(wide.slice(s![.., ..2]), ndarray::array![[3.0, 4.0], [6.0, 8.0]]);
}
