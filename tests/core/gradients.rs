//! Every gradient against finite differences.

use gemmnet::Init;
use gemmnet::layer::{
    Activation, Add, BatchNorm, Concat, Constant, Dropout, Embedding, L2Normalize, Layer,
    LayerNorm, Linear, LogSoftmax, MatMul, Mean, Mul, Reshape, Scale, Softmax,
};
use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Huber, Loss, Mae, Mse, Poisson};
use gemmnet::ndarray::{Array2, Ix2, array};

use crate::common::{ACTIVATIONS, random};
use crate::core::differences::{away_from_zero, check_graph, check_slopes};

/// Once alone, where the layer overwrites its gradients, and once applied twice, where it adds.
fn check_layer(layer: impl Layer + Clone, shapes: &[&[usize]]) {
    let case = format!("{} of {shapes:?}", layer.kind());
    check_graph(&case, shapes, |graph, x| graph.add(layer.clone(), x));
    check_graph(&format!("{case}, twice"), shapes, |graph, x| {
        let first = graph.add(layer.clone(), x);
        let second = graph.reuse(first, x);
        let second = graph.add(Scale::new(0.5), &[second]);
        graph.add(Add::new(), &[first, second])
    });
}

#[test]
fn layers_of_one_input() {
    for shape in [&[5, 3][..], &[2, 3, 3]] {
        let x = &[shape];
        ACTIVATIONS.into_iter().for_each(|activation| check_layer(activation, x));
        check_layer(Linear::new(3, 4), x);
        check_layer(Linear::new(3, 1).no_bias(), x);
        check_layer(Softmax::new(), x);
        check_layer(LogSoftmax::new(), x);
        check_layer(Dropout::new(0.4), x);
        check_layer(LayerNorm::new(3).epsilon(0.1), x);
        check_layer(BatchNorm::new(3), x);
        check_layer(L2Normalize::new(), x);
        check_layer(Scale::new(-2.5), x);
        check_layer(Reshape::new(&[shape[1..].iter().product(), 1]), x);
        (0..shape.len()).for_each(|axis| check_layer(Mean::new(axis), x));
    }
    check_layer(Linear::new(3, 4), &[&[1, 3]]);
    check_graph("a constant", &[&[4, 2, 3]], |graph, x| {
        let constant = graph.add(Constant::new(&[2, 3], Init::He), &[]);
        graph.add(Mul::new(), &[x[0], constant])
    });
}

#[test]
fn sums_products_and_joins() {
    let pairs: [[&[usize]; 2]; 6] = [
        [&[2, 3, 4], &[2, 3, 4]],
        [&[2, 3, 4], &[4]],
        [&[3, 4], &[2, 3, 4]],
        [&[2, 1, 4], &[1, 3, 1]],
        [&[1, 3], &[3]],
        [&[], &[2, 3]],
    ];
    for shapes in &pairs {
        check_layer(Add::new(), shapes);
        check_layer(Mul::new(), shapes);
    }
    check_layer(Concat::new(0), &[&[2, 3], &[1, 3]]);
    check_layer(Concat::new(1), &[&[2, 3, 2], &[2, 1, 2], &[2, 2, 2]]);
    check_layer(Concat::new(2), &[&[2, 3, 1], &[2, 3, 4]]);
}

#[test]
fn matmul_with_batch_axes_broadcasting_and_every_flag() {
    for (x, y) in crate::core::products::OPERANDS {
        for (matmul, [x, y]) in crate::core::products::flagged(x, y) {
            check_layer(matmul, &[&x, &y]);
        }
    }
}

#[test]
fn one_node_as_both_operands() {
    let twice = |case, shape: &[usize], matmul| {
        check_graph(case, &[shape], |graph, x| graph.add(matmul, &[x[0], x[0]]));
    };
    twice("X·X", &[2, 3, 3], MatMul::new());
    twice("X·Xᵀ", &[3, 4], MatMul::new().transpose_right());
    twice("Xᵀ·X", &[2, 3, 4], MatMul::new().transpose_left());
    check_graph("x + x", &[&[2, 3]], |graph, x| graph.add(Add::new(), &[x[0], x[0]]));
    check_graph("x · x", &[&[2, 3]], |graph, x| graph.add(Mul::new(), &[x[0], x[0]]));
    check_graph("x, x", &[&[2, 3]], |graph, x| graph.add(Concat::new(1), &[x[0], x[0]]));
}

#[test]
fn matmul_of_permuted_batch_axes() {
    let permuted = |x: &gemmnet::ndarray::ArrayD<f32>| x.clone().permuted_axes(&[1, 0, 2, 3][..]);
    let stored = [away_from_zero(&[3, 2, 4, 5], 1), away_from_zero(&[3, 2, 5, 6], 2)];
    let ([x, y], dz) = (stored.each_ref().map(permuted), random((2, 3, 4, 6), 3).into_dyn());
    let found = MatMul::new().gradients(&[&x, &y], &dz).unwrap().inputs;
    for (index, found) in found.iter().enumerate() {
        check_slopes("permuted", found.view(), |place, by| {
            let mut operands = [x.clone(), y.clone()];
            *operands[index].iter_mut().nth(place).unwrap() += by;
            let z = MatMul::new().apply(&[&operands[0], &operands[1]]).unwrap();
            (z * &dz).mapv(f64::from).sum()
        });
    }
}

#[test]
fn fused_activations_and_a_residual_from_before_them() {
    for activation in [Activation::Tanh, Activation::Gelu, Activation::Softplus] {
        check_graph("residual", &[&[4, 3]], |graph, x| {
            let z = graph.add(Linear::new(3, 3), x);
            let a = graph.add(activation, &[z]);
            let gated = graph.add(Mul::new(), &[a, z]);
            graph.add(Add::new(), &[gated, x[0]])
        });
    }
}

#[test]
fn an_embedding_with_repeated_indices() {
    let (embedding, indices) = (Embedding::new(5, 3).seeded(1).unwrap(), array![[4, 0], [4, 4]]);
    let direction = random((2, 2, 3), 2).into_dyn();
    let found = embedding.gradients(&[&indices], &direction).unwrap().params.remove(0);
    check_slopes("embedding", found.view().into_dyn(), |place, by| {
        let mut embedding = embedding.clone();
        embedding.params_mut()[0].value_mut().as_slice_mut().unwrap()[place] += by;
        (embedding.apply(&[&indices]).unwrap() * &direction).mapv(f64::from).sum()
    });
}

#[test]
fn weighted_losses() {
    let output = away_from_zero(&[3, 4], 1).into_dimensionality::<Ix2>().unwrap();
    let (labels, shares) = (array![[3.0], [0.0], [1.0]], random((3, 4), 2).mapv(f32::abs));
    let entropy = CrossEntropy::new().label_smoothing(0.1).class_weights(&[1.0, 2.0, 0.5, 3.0]);
    let cases: [(&str, &dyn Loss, &Array2<f32>); 8] = [
        ("labels", &CrossEntropy::new(), &labels),
        ("smoothed labels", &entropy, &labels),
        ("soft targets", &entropy, &shares),
        ("binary", &BinaryCrossEntropy::new(), &shares),
        ("MSE", &Mse::new(), &shares),
        ("MAE", &Mae::new(), &Array2::zeros((3, 4))),
        ("Huber", &Huber::new().delta(0.7), &shares),
        ("Poisson", &Poisson::new(), &shares),
    ];
    for (case, loss, targets) in cases {
        let mean = |z: &Array2<f32>| loss.mean(z.view(), targets, Some(&[1.0, 0.5, 2.0])).unwrap();
        check_slopes(case, mean(&output).1.view().into_dyn(), |place, by| {
            let mut output = output.clone();
            output.as_slice_mut().unwrap()[place] += by;
            mean(&output).0
        });
    }
}
