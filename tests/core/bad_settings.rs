//! A setting out of range, or a graph that cannot work, is an error that names it.

use gemmnet::layer::{
    Activation, Add, BatchNorm, Concat, Dropout, Embedding, Layer, LayerNorm, Linear, Mean,
    Reshape, Scale,
};
use gemmnet::loss::{CrossEntropy, Huber, Loss};
use gemmnet::network::Normalization;
use gemmnet::optim::{AdaDelta, AdaGrad, Adam, AdamW, Optimizer, RmsProp, Schedule, Sgd};
use gemmnet::{Dataset, Init, Network, Result, Trainer, Workspace};

use crate::common::{assert_refused, assert_same_bits, classified, random};

fn alone(layer: impl Layer + Clone) -> Result<Network> {
    Network::sequential(&[4]).layer_named("odd", layer).build()
}

#[test]
fn of_layers() {
    let init = |init| alone(Linear::new(4, 2).init(init, Init::He));
    for (built, part) in [
        (alone(Dropout::new(1.5)), "dropout probability must be from 0 to 1, found 1.5"),
        (alone(Dropout::new(f32::NAN)), "dropout probability"),
        (alone(Activation::LeakyRelu(f32::NAN)), "slope"),
        (alone(Activation::Elu(f32::INFINITY)), "alpha"),
        (alone(Scale::new(f32::NAN)), "factor"),
        (alone(LayerNorm::new(4).epsilon(0.0)), "epsilon"),
        (alone(LayerNorm::new(5)), "expected (…, 5)"),
        (alone(BatchNorm::new(4).epsilon(-1.0)), "epsilon"),
        (alone(BatchNorm::new(4).momentum(1.5)), "momentum"),
        (alone(BatchNorm::new(0)), "expected (B, 0"),
        (alone(Linear::new(5, 2)), "expected (…, 5)"),
        (alone(Linear::new(4, 0)), "at least 1"),
        (alone(Linear::new(4, usize::MAX)), "memory"),
        (alone(Embedding::new(0, 3)), "at least 1"),
        (alone(Embedding::new(1 << 30, 1)), "entries"),
        (alone(Reshape::new(&[5])), "fill (5)"),
        (alone(Reshape::new(&[1, 1, 1, 1, 1, 4])), "at most 6 axes"),
        (alone(Mean::new(2)), "axis 2"),
        (alone(Concat::new(2)), "axis 2"),
        (alone(Add::new()), "number of inputs"),
        (init(Init::Normal(-1.0)), "standard deviation"),
        (init(Init::Uniform(f32::NAN)), "bound"),
        (init(Init::Orthogonal(f32::INFINITY)), "gain"),
        (init(Init::Constant(f32::NAN)), "constant"),
    ] {
        assert_refused(built, &["layer `odd`", part]);
    }
}

#[test]
fn of_builders() {
    assert_refused(Network::mlp(&[4]).build(), &["widths", "[4]"]);
    assert_refused(Network::mlp(&[4, 0, 2]).build(), &["width", "at least 1"]);
    assert_refused(Network::mlp(&[4, 2]).dropout(1.5).build(), &["dropout", "1.5"]);
    assert_refused(Network::sequential(&[0]).build(), &["input `input`", "(0)"]);
    assert_refused(Network::graph().build(), &["one input and one output"]);
    let twice = Network::sequential(&[4]).layer_named("input", Activation::Relu);
    assert_refused(twice.build(), &["a name of its own", "`input`"]);

    let (mut own, foreign) = (Network::graph(), Network::graph().input("x", &[4]));
    own.input("x", &[4]);
    own.output("y", foreign);
    assert_refused(own.build(), &["different builder"]);
}

fn optimizing(optimizer: impl Optimizer + 'static) -> Trainer<'static> {
    Trainer::new(CrossEntropy::new(), optimizer)
}

fn scoring(loss: impl Loss + 'static) -> Trainer<'static> {
    Trainer::new(loss, Sgd::new(0.1))
}

#[test]
fn of_optimizers_losses_schedules_and_trainers() {
    let (plain, entropy) = (|| optimizing(Sgd::new(0.1)), CrossEntropy::new);
    let cases = [
        (optimizing(Sgd::new(-0.1)), "learning rate must be finite and at least 0, found -0.1"),
        (optimizing(Adam::new(f32::NAN)), "Adam: learning rate"),
        (optimizing(Sgd::new(0.1).momentum(1.0)), "momentum"),
        (optimizing(Sgd::new(0.1).nesterov()), "Nesterov momentum"),
        (optimizing(Sgd::new(0.1).weight_decay(-1.0)), "weight decay"),
        (optimizing(Sgd::new(0.1).l1_decay(f32::NAN)), "L1 decay"),
        (
            optimizing(Adam::new(0.1).betas(1.0, 0.9)),
            "beta1 must be at least 0 and below 1, found 1",
        ),
        (optimizing(AdamW::new(0.1).betas(0.9, 1.0)), "beta2"),
        (optimizing(AdamW::new(0.1).weight_decay(-1.0)), "weight decay"),
        (optimizing(AdaGrad::new(0.1).epsilon(0.0)), "epsilon"),
        (optimizing(RmsProp::new(0.1).alpha(1.5)), "alpha"),
        (optimizing(AdaDelta::new(0.1).rho(-0.5)), "rho"),
        (scoring(entropy().label_smoothing(1.5)), "label smoothing"),
        (scoring(entropy().class_weights(&[1.0, 2.0])), "class weights: expected 3, found 2"),
        (scoring(entropy().class_weights(&[1.0, -2.0, 1.0])), "class weight"),
        (scoring(Huber::new().delta(0.0)), "delta"),
        (plain().schedule(Schedule::step(0, 0.5)), "schedule: length"),
        (plain().schedule(Schedule::exp(-0.5)), "gamma"),
        (plain().schedule(Schedule::cosine(10, 2.0)), "floor"),
        (plain().schedule(Schedule::one_cycle(0)), "length"),
        (plain().schedule(Schedule::reduce_on_plateau(1.0, 2)), "factor"),
        (plain().schedule(Schedule::from_fn(|_| f32::NAN)), "scheduled learning rate"),
        (plain().batch_size(0), "batch size must be at least 1, found 0"),
        (
            plain().batch_size(1),
            "layer `1` (BatchNorm): input: expected a training batch of at least 2",
        ),
        (plain().accumulate(0), "accumulate"),
        (plain().threads(0), "threads"),
        (plain().clip_norm(0.0), "clip"),
        (plain().early_stopping(2), "needs `validation`"),
        (plain().validation_split(0.5).early_stopping(0), "patience"),
        (plain().validation_split(f64::NAN), "held out"),
        (plain().output_loss("output", entropy(), -1.0), "weight of the loss of `output`"),
        (plain().output_loss("other", entropy(), 1.0), "no output named `other`"),
    ];
    let (x, labels) = classified((8, 4), 3);
    let start = Network::mlp(&[4, 5, 3]).normalization(Normalization::Batch).build().unwrap();
    for (trainer, part) in cases {
        let mut network = start.clone();
        let data = Dataset::new(&x, &labels).unwrap();
        assert_refused(trainer.standardize().fit(&mut network, &data), &[part]);
        assert_same_bits(part, &network, &start);
        assert_eq!(network.predict(&x).unwrap(), start.predict(&x).unwrap(), "{part}: rescaled");
        assert_eq!(network.link("output").unwrap(), None, "{part}");
    }
}

#[test]
fn of_parameters_and_workspaces() {
    let (mut network, x) = (alone(BatchNorm::new(4)).unwrap(), random((1, 4), 1));
    assert_refused(network.forward(&mut Workspace::new(), &x), &["`odd`", "2 rows", "(1, 4)"]);
    assert_refused(network.predict_with(&mut Workspace::new().threads(0), &x), &["threads"]);
    let bias = network.param_mut("odd.bias").unwrap();
    assert_refused(bias.set_learning_rate_multiplier(-1.0), &["learning-rate multiplier"]);
    assert_refused(bias.set_decay_multiplier(f32::NAN), &["decay multiplier"]);
    assert_refused(bias.set(&random((4, 1), 1)), &["bias", "(4)", "(4, 1)"]);
    assert_refused(bias.set(&(x / 0.0)), &["bias, row 0, column 0"]);
    assert_eq!(bias.value().sum(), 0.0);
}

#[test]
fn a_last_batch_of_one_row_does_not_end_a_batch_norm_run() {
    // Rows, batches to accumulate, and the steps of an epoch in batches of four.
    for (rows, batches, steps) in [(9, 1, 2), (9, 2, 1), (13, 2, 2), (10, 1, 3)] {
        let (x, labels) = classified((rows, 4), 3);
        let builder = Network::mlp(&[4, 5, 3]).normalization(Normalization::Batch);
        let mut trainer = optimizing(Sgd::new(0.1)).batch_size(4).accumulate(batches);
        let history = trainer.fit(&mut builder.build().unwrap(), &Dataset::new(x, labels).unwrap());
        let epoch = history.unwrap().epochs()[0].clone();
        assert_eq!((epoch.rows, epoch.steps), (rows, steps));
    }
}
