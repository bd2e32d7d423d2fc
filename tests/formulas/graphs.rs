//! Formulas as nodes: parameters, summaries, rows, steps and layouts.

use gemmnet::formula::Expr;
use gemmnet::layer::{
    Activation, Constant, Conv2d, CumSum, Embedding, Formula, Layer, Linear, MatMul,
};
use gemmnet::loss::{BinaryCrossEntropy, Mse};
use gemmnet::ndarray::{Array2, Array3, Axis, array, s};
use gemmnet::optim::{Adam, Sgd};
use gemmnet::{Dataset, Init, Network, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, random, weights};

#[test]
fn the_formulas_of_a_variational_autoencoder_compute_and_print_as_they_read() {
    let mut graph = Network::graph();
    let [mean, log_var, noise] = ["mean", "log_var", "noise"].map(|name| graph.input(name, &[2]));
    let z = graph.formula([mean, log_var, noise], |[m, s, e]| m + (s * 0.5).exp() * e);
    let kl =
        graph.formula([mean, log_var], |[m, s]| 0.5 * (m.powf(2.0) + s.exp() - s - 1.0).sum(1));
    let y = graph.formula([z], |[x]| x.gt(0.0).select(x.sqrt(), -x.abs().ln_1p()).clamp(-2.0, 2.0));
    graph.output("kl", kl);
    graph.output("y", y);
    let network = graph.build().unwrap();

    let inputs = [array![[3.0, -1.0]], array![[0.0, 0.0]], array![[6.0, -1.0]]];
    let outputs = network.predict_named(&[
        ("mean", &inputs[0]),
        ("log_var", &inputs[1]),
        ("noise", &inputs[2]),
    ]);
    let outputs = outputs.unwrap();
    assert_eq!(outputs["kl"], array![[5.0]].into_dyn());
    assert_close("y", &outputs["y"], &array![[2.0, -3.0_f64.ln()]], 1e-6);

    let summary = network.summary(8).unwrap().to_string();
    assert!(summary.contains("\n#0 = mean + exp(log_var·0.5)·noise\n"), "{summary}");
    assert!(
        summary.contains("\n#2 = clamp((√(#0) if #0 > 0 else −ln(1 + |#0|)), −2, 2)\n"),
        "{summary}"
    );
}

#[test]
fn a_formula_learns_its_parameter() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[2]);
    let rate = graph.add_named("rate", Constant::new(&[2], Init::Constant(0.0)), &[]);
    let y = graph.formula([x, rate], |[x, rate]| (rate * x).exp());
    graph.output("y", y);
    let mut network = graph.build().unwrap();

    let x = random((64, 2), 1);
    let rates = array![[0.7_f32, -1.2]];
    let data = Dataset::new(&x, (&x * &rates).exp()).unwrap();
    Trainer::new(Mse::new(), Adam::new(0.05)).epochs(150).fit(&mut network, &data).unwrap();
    assert_close("rates", &network.param("rate.weight").unwrap().value(), &rates, 1e-3);
}

#[test]
fn a_loss_that_is_a_node_trains_without_targets() {
    let mut graph = Network::graph();
    let [a, b] = ["a", "b"].map(|name| graph.input(name, &[4]));
    let queries = graph.add(Linear::new(4, 4), &[a]);
    let scores = graph.add(MatMul::new().transpose_right(), &[queries, b]);
    let loss = graph.formula([scores, queries, b], |[s, q, k]| s.logsumexp(1) - (q * k).sum(1));
    graph.output("info_nce", loss);
    let mut network = graph.build().unwrap();

    let a = random((80, 4), 1);
    let data = Dataset::builder().input("a", &a).input("b", -&a).build_without_targets().unwrap();
    let trainer = || Trainer::new(Mse::new(), Adam::new(0.2)).batch_size(8).epochs(10);
    assert_refused(trainer().fit(&mut network, &data), &["without targets", "Trainer::penalty"]);

    let mut trainer = trainer().penalty("info_nce", 1.0).standardize().validation_split(0.2);
    let before = trainer.evaluate(&network, &data).unwrap().loss;
    trainer.fit(&mut network, &data).unwrap();
    assert!(trainer.evaluate(&network, &data).unwrap().loss < 0.4 * before);
}

#[test]
fn mistakes_name_the_node() {
    let built = |widths: [usize; 2], formula: fn([Expr; 2]) -> Expr| {
        let mut graph = Network::graph();
        let inputs = [graph.input("a", &[widths[0]]), graph.input("b", &[widths[1]])];
        let y = graph.formula_named("gate", inputs, formula);
        graph.output("y", y);
        graph.build()
    };
    assert_refused(
        built([3, 4], |[a, b]| 1.0 + a.exp() * b),
        &["`gate`", "`exp(a)·b`", "(2, 3) and (2, 4)"],
    );
    assert_refused(built([3, 3], |[a, b]| a.mean(-3) + b), &["`gate`", "an axis -3", "(2, 3)"]);
    assert_refused(
        built([3, 3], |[a, b]| (0..2000).fold(a, |a, _| a + b)),
        &["`gate`", "at most 1024"],
    );
    assert_refused(Formula::new(|[a, b]| a + b).apply(&[&array![1.0]]), &["number of inputs"]);
}

#[test]
fn a_formula_that_ends_in_a_sigmoid_is_refused_before_a_loss_on_logits() {
    let mut network =
        Network::sequential(&[2]).layer(Formula::new(|[x]| (2.0 * x).sigmoid())).build().unwrap();
    let data = Dataset::new(random((4, 2), 1), random((4, 2), 2).abs()).unwrap();
    let fitted = Trainer::new(BinaryCrossEntropy::new(), Sgd::new(0.1)).fit(&mut network, &data);
    assert_refused(fitted, &["takes logits", "Formula"]);
}

#[test]
fn a_layer_that_works_along_the_batch_gets_all_of_it() {
    fn predicted(layer: impl Layer + Clone, x: &Array2<f32>) -> Array2<f32> {
        Network::sequential(&[2]).layer(layer).build().unwrap().predict(x).unwrap()
    }
    let x = random((1000, 2), 1);
    let centred = &x - x.mean_axis(Axis(0)).unwrap();
    for axis in [0, -2] {
        assert_close(
            "centred",
            &predicted(Formula::new(|[x]| x - x.mean(axis)), &x),
            &centred,
            1e-5,
        );
    }
    assert_close("totals", &predicted(CumSum::new(0), &x).row(999), &x.sum_axis(Axis(0)), 1e-5);
}

fn language_model(formula: fn([Expr; 2]) -> Expr) -> Network {
    let mut graph = Network::graph();
    let tokens = graph.input("tokens", &[Shape::ANY]);
    let x = graph.add(Embedding::new(5, 4), &[tokens]);
    let gain = graph.add(Constant::new(&[4], Init::Normal(1.0)), &[]);
    let x = graph.formula_named("norm", [x, gain], formula);
    let logits = graph.add(Linear::new(4, 5), &[x]);
    graph.output("logits", logits);
    graph.build().unwrap()
}

#[test]
fn a_formula_decodes_step_by_step_unless_it_reduces_over_time() {
    let network = language_model(|[x, gain]| gain * x / (x * x).mean(-1).sqrt());
    let tokens = array![[3, 1, 4]];
    let whole = network.predict(&tokens).unwrap();
    let mut workspace = Workspace::new();
    for step in 0..3 {
        let found =
            network.predict_next(&mut workspace, &tokens.slice(s![.., step..=step])).unwrap();
        assert_close("logits", &found, &whole.slice(s![.., 5 * step..5 * (step + 1)]), 1e-6);
    }

    let over_time = language_model(|[x, gain]| gain * (x - x.mean(-2)));
    assert_refused(over_time.predict_next(&mut Workspace::new(), &tokens), &["`norm`"]);
}

#[test]
fn a_formula_between_convolutions_trains_as_the_built_in_layer_does() {
    fn trained(activation: impl Layer + Clone) -> Network {
        let network = Network::sequential(&[2, 5, 6]).layer(Conv2d::new(2, 4, 3)).layer(activation);
        let mut network = network.layer(Conv2d::new(4, 3, 3)).build().unwrap();
        let data = Dataset::new(random((8, 2, 5, 6), 1), random((8, 3, 1, 2), 2)).unwrap();
        Trainer::new(Mse::new(), Sgd::new(0.5)).epochs(3).fit(&mut network, &data).unwrap();
        network
    }
    let expected = weights(&trained(Activation::Gelu));
    let gelu = |x: Expr| 0.5 * x * (1.0 + (x / 2.0_f32.sqrt()).erf());
    assert_close("any layout", &weights(&trained(Formula::new(|[x]| gelu(x)))), &expected, 1e-5);
    let by_channel = Formula::new(|[x]| gelu(x) * Expr::constant(&Array3::<f32>::ones((4, 1, 1))));
    assert_close("standard layout", &weights(&trained(by_channel)), &expected, 1e-5);
}

#[test]
fn a_formula_broadcasts_over_the_pixels_of_images_that_lie_channels_last() {
    let network = |formula: fn([Expr; 2]) -> Expr| {
        let mut graph = Network::graph();
        let x = graph.input("x", &[2, 4, 5]);
        let features = graph.add(Conv2d::new(2, 3, 1), &[x]);
        let gate = graph.add(Conv2d::new(2, 3, [4, 5]), &[x]);
        let gated = graph.formula([features, gate], formula);
        let y = graph.add(Conv2d::new(3, 2, 1), &[gated]);
        graph.output("y", y);
        graph.build().unwrap().predict(&random((2, 2, 4, 5), 1)).unwrap()
    };
    // The gate has one pixel, so the sum changes no value, but it keeps the images standard.
    assert_close(
        "gated",
        &network(|[x, gate]| x * gate),
        &network(|[x, gate]| x * gate.sum(-1)),
        1e-6,
    );
}
