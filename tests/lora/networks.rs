//! Adapters on networks that are built in code.

use std::sync::mpsc::channel;

use gemmnet::check::GradientCheck;
use gemmnet::layer::{Activation, Add, Embedding, Linear};
use gemmnet::loss::CrossEntropy;
use gemmnet::network::Lora;
use gemmnet::optim::Adam;
use gemmnet::train::Control;
use gemmnet::{Dataset, Gradients, Network, Shape, Trainer, Workspace};

use super::expected::disturb;
use crate::common::{
    FusedUpdate, assert_close, assert_refused, assert_same_bits, classified, product_by_loops,
    random,
};
use crate::counter::allocations;

pub fn base() -> Network {
    Network::mlp(&[12, 40, 24, 3]).seed(1).build().unwrap()
}

pub fn adapted(lora: &Lora) -> Network {
    let mut net = base();
    net.add_adapters(lora).unwrap();
    net
}

#[test]
fn a_new_adapter_changes_no_result_and_freezes_all_else() {
    let net = adapted(&Lora::new(4).dropout(0.5));
    let x = random((5, 12), 2);
    assert_close("outputs", &net.predict(&x).unwrap(), &base().predict(&x).unwrap(), 1e-6);
    assert!(net.adapted_layers().eq(["0", "2"]));
    assert!(net.params().all(|(name, param)| param.is_frozen() != name.contains("lora_")));
}

#[test]
fn a_layer_computes_the_papers_formula() {
    let x = random((7, 12), 2);
    let lora = Lora::new(4).alpha(6.0).layers(&["0"]);
    for (lora, scale) in [(lora.clone(), 1.5), (lora.rank_stabilized(), 3.0)] {
        let mut net = Network::mlp(&[12, 9]).build().unwrap();
        net.add_adapters(&lora).unwrap();
        disturb(&mut net);
        let value = |name| net.param(name).unwrap().value().mapv(f64::from);
        let update =
            product_by_loops(value("0.lora_B.weight").view(), value("0.lora_A.weight").view());
        let weight = value("0.weight") + update * scale;
        let expected = product_by_loops(x.mapv(f64::from).view(), weight.t()) + value("0.bias");
        assert_close("outputs", &net.predict(&x).unwrap(), &expected, 1e-6);
    }
}

#[test]
fn gradients_are_the_finite_differences_with_dropout_sharing_and_thawed_weights() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[3, 6]);
    let first = graph.add_named("shared", Linear::new(6, 6), &[x]);
    let a = graph.add(Activation::Tanh, &[first]);
    let again = graph.reuse(first, &[a]);
    let beside = graph.add_named("beside", Linear::new(6, 6).no_bias(), &[a]);
    let y = graph.add(Add::new(), &[again, beside]);
    graph.output("y", y);
    let mut net = graph.build().unwrap();
    net.add_adapters(&Lora::new(2).layers(&["shared"]).dropout(0.3)).unwrap();
    net.add_adapters(&Lora::new(3).layers(&["beside"])).unwrap();
    disturb(&mut net);

    let x = random((4, 3, 6), 2);
    for is_frozen in [true, false] {
        net.param_mut("shared.weight").unwrap().set_frozen(is_frozen);
        net.param_mut("shared.bias").unwrap().set_frozen(is_frozen);
        for training in [false, true] {
            GradientCheck::new().training(training).network(&net, &[("x", &x)]).unwrap();
        }
    }
}

#[test]
fn dropout_reaches_the_adapter_alone() {
    let x = random((5, 12), 2);
    let in_training = |net: &Network| {
        net.forward(&mut Workspace::new().training(true), &x)
            .unwrap()
            .output("output")
            .unwrap()
            .to_owned()
    };
    let mut net = adapted(&Lora::new(4).dropout(0.5));
    assert_close("new", &in_training(&net), &net.predict(&x).unwrap(), 1e-6);
    disturb(&mut net);
    assert!((in_training(&net) - net.predict(&x).unwrap()).iter().any(|gap| gap.abs() > 1e-3));
}

#[test]
fn training_moves_the_adapters_alone_with_the_same_bits_on_any_threads() {
    let (x, labels) = classified((512, 12), 3);
    let data = Dataset::new(&x, &labels).unwrap();
    let [one, two] = [1, 2].map(|threads| {
        let mut net = adapted(&Lora::new(4).dropout(0.1));
        let trainer = Trainer::new(CrossEntropy::new(), Adam::new(0.02));
        trainer.batch_size(256).epochs(40).threads(threads).fit(&mut net, &data).unwrap();
        net
    });
    assert_same_bits("threads", &one, &two);
    let predicted = one.predict_classes(&x).unwrap();
    assert!(predicted.iter().zip(&labels).filter(|(found, label)| found == label).count() > 480);

    let mut removed = one;
    removed.remove_adapters().unwrap();
    assert_same_bits("the base", &removed, &base());
}

#[test]
fn frozen_weights_get_no_gradient() {
    let net = adapted(&Lora::new(4));
    let mut workspace = Workspace::new();
    let mut gradients = Gradients::new();
    let pass = net.forward(&mut workspace, &random((5, 12), 2)).unwrap();
    pass.backward(&net, &[("output", &random((5, 3), 3))], &mut gradients).unwrap();
    for (name, _) in net.params() {
        assert_eq!(gradients.get(name).is_ok(), name.contains("lora_"), "{name}");
    }
}

#[test]
fn no_gradient_waits_for_the_update_of_a_frozen_weight() {
    let (x, labels) = classified((8, 12), 3);
    let data = Dataset::new(x, labels).unwrap();
    let buffers = |is_fused| {
        let mut net = Network::mlp(&[12; 60]).build().unwrap();
        net.add_adapters(&Lora::new(2).layers(&["0"])).unwrap();
        let trainer = Trainer::new(CrossEntropy::new(), Adam::new(0.01)).threads(1);
        let before = allocations();
        trainer.fused_update(is_fused).fit(&mut net, &data).unwrap();
        allocations() - before
    };
    // The first call also sets up what a thread keeps.
    buffers(false);
    assert!(buffers(true) < buffers(false) + 10);
}

#[test]
fn a_warm_step_allocates_nothing() {
    let (x, labels) = classified((64, 12), 3);
    let (sender, counts) = channel();
    let mut before = 0;
    let trainer = Trainer::new(CrossEntropy::new(), Adam::new(0.01)).threads(1).batch_size(8);
    let mut trainer = trainer.on_step(move |_, _| {
        sender.send(allocations() - before).unwrap();
        before = allocations();
        Ok(Control::Continue)
    });
    let mut net = adapted(&Lora::new(4).dropout(0.1));
    trainer.fit(&mut net, &Dataset::new(x, labels).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(counts.try_iter().skip(1)), [0; 7]);
}

#[test]
fn saving_serving_and_merging_keep_the_results() {
    let mut net = adapted(&Lora::new(4).alpha(3.0).rank_stabilized().dropout(0.2));
    disturb(&mut net);
    let x = random((5, 12), 2);
    let mut workspace = Workspace::new();
    let expected = net.predict_with(&mut workspace, &x).unwrap().to_owned();

    let loaded = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    assert_eq!(loaded.predict(&x).unwrap(), expected);
    assert_eq!(loaded.to_bytes().unwrap(), net.to_bytes().unwrap());

    net.optimize_for_serving().unwrap();
    assert_close("served", &net.predict(&x).unwrap(), &expected, 1e-6);
    net.merge_adapters().unwrap();
    assert_close("merged", &net.predict_with(&mut workspace, &x).unwrap(), &expected, 1e-6);
    assert!(net.params().map(|(name, _)| name).eq(base().params().map(|(name, _)| name)));
}

#[test]
fn the_seed_decides_the_first_values_and_layers_differ() {
    let down = |seed, name| {
        let mut net = Network::mlp(&[8, 8, 8, 2]).build().unwrap();
        net.add_adapters(&Lora::new(2).seed(seed)).unwrap();
        net.param(name).unwrap().value().to_owned()
    };
    assert_eq!(down(1, "0.lora_A.weight"), down(1, "0.lora_A.weight"));
    assert_ne!(down(1, "0.lora_A.weight"), down(2, "0.lora_A.weight"));
    assert_ne!(down(1, "0.lora_A.weight"), down(1, "2.lora_A.weight"));
}

#[test]
fn bad_choices_are_refused_and_change_nothing() {
    let mut graph = Network::graph();
    let ids = graph.input("ids", &[Shape::ANY]);
    let table = graph.add_named("table", Embedding::new(9, 4), &[ids]);
    let x = graph.add_named("block.q_proj", Linear::new(4, 4), &[table]);
    let logits = graph.tied_head("head", table, x);
    graph.output("logits", logits);
    let mut net = graph.build().unwrap();
    let before = net.to_bytes().unwrap();

    let none: [&str; 0] = [];
    for (lora, parts) in [
        (Lora::new(0), ["rank", "at least 1"]),
        (Lora::new(usize::MAX), ["block.q_proj", "expected"]),
        (Lora::new(2).alpha(f32::NAN), ["alpha", "NaN"]),
        (Lora::new(2).dropout(1.0), ["dropout", "below 1"]),
        (Lora::new(2).layers(&["q_proj", "proj"]), ["`proj`", "there are: q_proj"]),
        (Lora::new(2).layers(&["table"]), ["`table` (Embedding)", "only a Linear"]),
        (Lora::new(2).layers(&["head"]), ["`head`", "tied head"]),
        (Lora::new(2).layers(&none), ["no Linear", "`layers`"]),
    ] {
        assert_refused(net.add_adapters(&lora), &parts);
        assert_eq!(net.to_bytes().unwrap(), before);
    }
    let lora = Lora::new(2).layers(&["q_proj"]);
    net.add_adapters(&lora).unwrap();
    assert_refused(net.add_adapters(&lora), &["block.q_proj", "already"]);
}
