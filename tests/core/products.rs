//! Products against an f64 loop, and the layouts that other libraries got wrong.

use gemmnet::blas::Transpose::{NoTrans, Trans};
use gemmnet::blas::{gemm, info};
use gemmnet::layer::{Layer, Linear, MatMul};
use gemmnet::ndarray::{Array2, ArrayD, ArrayViewD, Dimension, array, s};

use crate::common::{assert_close, assert_refused, product_by_loops, random};

pub const OPERANDS: [(&[usize], &[usize]); 10] = [
    (&[3, 4], &[4, 5]),
    (&[2, 3, 4], &[4, 5]),
    (&[3, 4], &[2, 4, 5]),
    (&[2, 3, 4], &[2, 4, 5]),
    (&[2, 3, 4, 5], &[2, 3, 5, 6]),
    (&[1, 32, 32], &[32, 32, 32]),
    (&[2, 1, 3, 4], &[3, 4, 2]),
    (&[2, 3, 4], &[1, 1, 4, 5]),
    (&[2, 1, 4], &[2, 4, 1]),
    (&[2, 3, 1], &[1, 5]),
];

/// Each pair of flags, with the shapes in which it wants the operands of `x · y`.
pub fn flagged(x: &[usize], y: &[usize]) -> [(MatMul, [Vec<usize>; 2]); 4] {
    let flipped = |shape: &[usize]| {
        let mut shape = shape.to_vec();
        let last = shape.len() - 1;
        shape.swap(last - 1, last);
        shape
    };
    let plain = MatMul::new();
    [
        (plain, [x.to_vec(), y.to_vec()]),
        (plain.transpose_left(), [flipped(x), y.to_vec()]),
        (plain.transpose_right(), [x.to_vec(), flipped(y)]),
        (plain.transpose_left().transpose_right(), [flipped(x), flipped(y)]),
    ]
}

/// `numpy.matmul`, given the shape of its result.
fn by_loops(x: ArrayViewD<'_, f32>, y: ArrayViewD<'_, f32>, result: &[usize]) -> ArrayD<f64> {
    let (batch, &[m, n]) = result.split_last_chunk().unwrap();
    let k = x.shape()[x.ndim() - 1];
    let x = x.broadcast([batch, &[m, k]].concat()).unwrap();
    let y = y.broadcast([batch, &[k, n]].concat()).unwrap();
    ArrayD::from_shape_fn(result, |at| {
        let (item, &[i, j]) = at.slice().split_last_chunk().unwrap();
        let term = |p| x[&*[item, &[i, p]].concat()] * y[&*[item, &[p, j]].concat()];
        (0..k).map(term).map(f64::from).sum()
    })
}

#[test]
fn matmul_fills_every_item_as_numpy_does() {
    for (x_shape, y_shape) in OPERANDS {
        let (x, y) = (random(x_shape, 1), random(y_shape, 2));
        let plain = MatMul::new().apply(&[&x, &y]).unwrap();
        assert_eq!(plain.ndim(), x.ndim().max(y.ndim()));
        let expected = by_loops(x.view(), y.view(), plain.shape());
        for (index, (matmul, _)) in flagged(x_shape, y_shape).into_iter().enumerate() {
            let [mut x, mut y] = [x.view(), y.view()];
            for (operand, flipped) in [(&mut x, index % 2 == 1), (&mut y, index >= 2)] {
                if flipped {
                    operand.swap_axes(operand.ndim() - 2, operand.ndim() - 1);
                }
            }
            let case = format!("{matmul:?} of {x_shape:?} and {y_shape:?}");
            assert_close(&case, &matmul.apply(&[&x, &y]).unwrap(), &expected, 1e-5);
        }
    }
}

#[test]
fn an_operand_with_swapped_axes_reads_like_a_copy() {
    let (mut x, y) = (random((2, 3, 4, 5), 1), random((2, 4, 5, 6), 2));
    x.swap_axes(1, 2);
    let product = MatMul::new().apply(&[&x, &y]).unwrap();
    assert_eq!(product, MatMul::new().apply(&[&x.as_standard_layout(), &y]).unwrap());
    let expected = by_loops(x.view().into_dyn(), y.view().into_dyn(), &[2, 4, 3, 6]);
    assert_close("swapped", &product, &expected, 1e-5);
}

#[test]
fn batch_axes_or_inner_sizes_that_disagree_are_errors() {
    let product = |x: &[usize], y: &[usize]| MatMul::new().apply(&[&random(x, 1), &random(y, 2)]);
    assert_refused(
        product(&[3, 2, 4], &[2, 4, 5]),
        &["MatMul", "batch axes", "(3, 2, 4) and (2, 4, 5)"],
    );
    assert_refused(product(&[2, 4], &[3, 5]), &["MatMul", "(2, 4) and (3, 5)"]);
    assert_refused(product(&[4], &[4, 5]), &["MatMul", "two axes"]);
}

#[test]
fn empty_operands_give_zeros_or_nothing() {
    let (x, y) = (random((2, 3, 0), 1), random((0, 5), 2));
    assert_eq!(MatMul::new().apply(&[&x, &y]).unwrap(), ArrayD::<f32>::zeros(&[2, 3, 5][..]));
    let (x, y) = (random((0, 3, 4), 1), random((4, 5), 2));
    let gradients = MatMul::new().gradients(&[&x, &y], &random((0, 3, 5), 3)).unwrap();
    assert_eq!(gradients.inputs[1], ArrayD::<f32>::zeros(&[4, 5][..]));
}

#[test]
fn a_linear_alone_gives_its_three_products() {
    let linear = Linear::new(7, 4).seeded(1).unwrap();
    let (a, dz) = (random((5, 7), 2), random((5, 4), 3));
    let [w, b] = [0, 1].map(|index| linear.params()[index].value());
    let z = product_by_loops(a.view(), w.t()) + b.mapv(f64::from);
    assert_close("Z", &linear.apply(&[&a]).unwrap(), &z, 1e-5);
    let gradients = linear.gradients(&[&a], &dz).unwrap();
    assert_close("dW", &gradients.params[0], &product_by_loops(dz.t(), a.view()), 1e-5);
    assert_close("dA", &gradients.inputs[0], &product_by_loops(dz.view(), w), 1e-5);
    assert_refused(Linear::new(7, 4).apply(&[&a]), &["Linear", "no weights"]);
}

#[test]
fn odd_views_multiply_rightly_into_an_output_full_of_nan() {
    let (column, long, one) = (array![[1.0], [2.0]], random((16, 1), 1), array![[3.0]]);
    let (a, b) = (random((17, 9), 2), random((9, 19), 3));
    for (case, a, b) in [
        ("a transposed column", column.t(), column.view()),
        ("one value", one.view(), long.t()),
        ("reversed rows", a.slice(s![..;-1, ..]), b.view()),
        ("one row", a.slice(s![4..5, ..]), b.view()),
        ("17 × 19", a.view(), b.view()),
    ] {
        let mut c = Array2::from_elem((a.nrows(), b.ncols()), f32::NAN);
        gemm(NoTrans, NoTrans, 1.0, a, b, 0.0, c.view_mut()).unwrap();
        assert_close(case, &c, &product_by_loops(a, b), 1e-6);
    }
    let mut c = Array2::zeros((17, 18));
    let misfit = gemm(NoTrans, NoTrans, 1.0, a.view(), b.view(), 0.0, c.view_mut());
    assert_refused(misfit, &["gemm", "(9, 19)", "(17, 18)"]);
}

#[test]
fn gemm_takes_caffes_two_flags_alpha_and_beta() {
    let (a, b, old) = (random((3, 4), 1), random((4, 5), 2), random((3, 5), 3));
    let expected = 0.5 * product_by_loops(a.view(), b.view()) - 2.0 * old.mapv(f64::from);
    let stored =
        |x: &Array2<f32>| [(NoTrans, x.clone()), (Trans, x.t().as_standard_layout().into_owned())];
    for (trans_a, a) in stored(&a) {
        for (trans_b, b) in stored(&b) {
            let mut c = old.clone();
            gemm(trans_a, trans_b, 0.5, a.view(), b.view(), -2.0, c.view_mut()).unwrap();
            assert_close(&format!("{trans_a:?}, {trans_b:?}"), &c, &expected, 1e-6);
        }
    }
}

#[test]
fn the_report_names_a_supported_version_and_a_kernel() {
    let info = info();
    let numbers = info.version.split('.').take(3).map(|number| number.parse::<u32>().unwrap());
    assert!(numbers.ge([0, 3, 21]) && !info.kernel.is_empty(), "{info}");
    assert!(info.to_string().starts_with(&format!("OpenBLAS {}, {}", info.version, info.kernel)));
}
