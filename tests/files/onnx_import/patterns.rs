//! Layers that were exported in pieces become one again, and weights stay the file's.

use gemmnet::Network;
use gemmnet::ndarray::{ArrayD, array};

use super::cases::{difference, kinds};
use super::writer::{Model, scattered};

/// Checks the layers of a model, and that it computes what its operators do one by one.
#[track_caller]
fn assert_becomes(model: &Model, shape: &[usize], expected: &[&str]) {
    assert_eq!(kinds(&model.load().unwrap()), expected);
    // No pattern looks through a product with an input.
    let mut plain = model.clone().input("one", "");
    for mut node in std::mem::take(&mut plain.graph.node) {
        let output = std::mem::take(&mut node.output[0]);
        node.output[0] = format!("{output}_alone");
        let is_shape = node.op_type == "Shape";
        plain.graph.node.push(node);
        plain = plain.nodes(&match is_shape {
            true => format!("{output} = Identity({output}_alone)"),
            false => format!("{output} = Mul({output}_alone, one)"),
        });
    }
    let x = scattered(shape, 9);
    let one = ArrayD::<f32>::ones(Vec::new());
    let pieces = plain.load().unwrap().predict_named(&[("x", &x), ("one", &one)]).unwrap();
    assert!(difference(&model.run(x), &pieces["y"]) < 1e-5);
}

#[test]
fn a_product_and_a_sum_are_a_linear_with_the_initializers_names() {
    let model =
        Model::of("batch steps 3").weight("onnx::MatMul_7", &[3, 2]).weight("fc.bias", &[2]);
    let model = model.nodes("z = MatMul(x, onnx::MatMul_7); y = Add(fc.bias, z)");
    assert_becomes(&model, &[2, 5, 3], &["linear"]);

    let net = Network::from_bytes(&model.load().unwrap().to_bytes().unwrap()).unwrap();
    assert!(net.params().map(|(name, _)| name).eq(["onnx::MatMul_7", "fc.bias"]));
    assert_eq!(net.param("onnx::MatMul_7").unwrap().value().t().into_dyn(), scattered(&[3, 2], 0));
}

#[test]
fn activations_are_found_in_each_exporters_order() {
    let erf = "s = Div(x, 1.4142135); e = Erf(s); gate = Add(e, 1.0)";
    let tanh = "cube = Pow(x, 3.0); c = Mul(cube, 0.044715); s = Add(x, c); u = Mul(s, 0.7978846); t = Tanh(u); gate = Add(t, 1.0)";
    for (gate, kind) in [(erf, "gelu"), (tanh, "gelu_tanh")] {
        for product in ["z = Mul(x, gate); y = Mul(z, 0.5)", "z = Mul(0.5, x); y = Mul(z, gate)"] {
            assert_becomes(&Model::of("batch 8").nodes(gate).nodes(product), &[3, 8], &[kind]);
        }
    }
    assert_becomes(
        &Model::of("batch 8").nodes("s = Sigmoid(x); y = Mul(s, x)"),
        &[3, 8],
        &["silu"],
    );
    let near_miss = Model::of("batch 8").nodes(erf).nodes("z = Mul(x, gate); y = Mul(z, 0.501)");
    assert_becomes(&near_miss, &[3, 8], &["formula"]);
}

#[test]
fn normalisations_are_found_only_along_their_own_axes() {
    let layer_norm = |axis: i64| {
        Model::of("batch 4 4").weight("w", &[4]).weight("b", &[4]).nodes(&format!(
            "m = ReduceMean(x) axes=[{axis}]; d = Sub(x, m); p = Pow(d, 2.0); v = ReduceMean(p) axes=[{axis}];
             e = Add(v, 0.001); r = Sqrt(e); u = Div(d, r); z = Mul(u, w); y = Add(z, b)"
        ))
    };
    assert_becomes(&layer_norm(2), &[3, 4, 4], &["layer_norm"]);
    assert!(!kinds(&layer_norm(1).load().unwrap()).contains(&"layer_norm".to_owned()));

    let channels = Model::of("batch 2 3 3").weight("w", &[2, 1, 1]).weight("b", &[1, 2, 1, 1]);
    assert_becomes(
        &channels.clone().nodes("z = Mul(x, w); y = Add(z, b)"),
        &[3, 2, 3, 3],
        &["batch_norm"],
    );
    let full = channels.weight("mean", &[2, 1, 1]).floats("variance", array![[[0.5]], [[2.0]]]).nodes(
        "d = Sub(x, mean); e = Add(variance, 0.001); r = Sqrt(e); u = Div(d, r); z = Mul(u, w); y = Add(z, b)",
    );
    assert_becomes(&full, &[3, 2, 3, 3], &["batch_norm"]);
}

#[test]
fn attention_loses_its_transposes_and_keeps_a_mask_that_hides_every_key() {
    let heads = Model::of("batch steps 6").ints("split", &[0, 0, 2, 3]).ints("join", &[0, 0, 6]).nodes(
        "h = Reshape(x, split); q = Transpose(h) perm=[0,2,1,3]; k = Transpose(h) perm=[0,2,3,1];
         products = MatMul(q, k); scores = Div(products, 1.7); masked = Add(scores, bias);
         p = Softmax(masked); o = MatMul(p, q); t = Transpose(o) perm=[0,2,1,3]; y = Reshape(t, join)",
    );
    let model = heads.floats("bias", array![[[[0.5]], [[f32::MIN]]]]);
    assert_becomes(&model, &[3, 5, 6], &["constant", "attention"]);
}

#[test]
fn a_weight_that_several_nodes_read_stays_one_parameter() {
    let twice =
        Model::of("batch 3").weight("w", &[3, 3]).nodes("h = MatMul(x, w); y = MatMul(h, w)");
    let tied = Model::of("batch steps").weight("w", &[5, 3]);
    let tied = tied.nodes("h = Gather(w, x); t = Transpose(w); y = MatMul(h, t)");
    for model in [twice, tied] {
        assert!(model.load().unwrap().params().map(|(name, _)| name).eq(["w"]));
    }
    let both_ways = Model::of("batch 3")
        .weight("w", &[3, 3])
        .nodes("h = MatMul(x, w); y = Gemm(h, w) transB=1");
    assert_becomes(&both_ways, &[2, 3], &["linear", "linear"]);
}
