//! Saving a network and getting all of it back.

use gemmnet::loss::{CrossEntropy, Link};
use gemmnet::optim::Sgd;
use gemmnet::{Network, Trainer};
use safetensors::{Dtype, SafeTensors};

use crate::networks::*;

#[test]
fn every_layer_comes_back_with_the_same_outputs_and_settings() {
    let (net, folder) = (every_layer(), tempfile::tempdir().unwrap());
    let path = folder.path().join("model.safetensors");
    net.save(&path).unwrap();
    let loaded = Network::load(&path).unwrap();

    let inputs = every_layer_inputs(7);
    assert_eq!(run(&loaded, &inputs).unwrap(), run(&net, &inputs).unwrap());
    assert_eq!(format!("{loaded:?}"), format!("{net:?}"), "wiring and f64 scaling");
    assert_eq!(loaded.link("logits").unwrap(), Some(Link::Softmax));
    assert!(loaded.param("embed.weight").unwrap().is_frozen());
    let bias = format!("{:?}", loaded.param("head.bias").unwrap());
    assert!(bias.contains("learning_rate_multiplier: 2.0, decay_multiplier: 0.0"), "{bias}");
    assert_eq!(loaded.to_bytes().unwrap(), std::fs::read(&path).unwrap());
}

#[test]
fn biases_and_running_statistics_come_back() {
    let (net, fresh) = (every_layer(), untrained_every_layer());
    let loaded = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    assert_eq!(bits(&loaded), bits(&net));
    for name in ["bias", "running_mean", "running_var", "num_batches_tracked"] {
        let [loaded, fresh] = [&loaded, &fresh].map(|net| net.param(&format!("norm.{name}")));
        assert_ne!(loaded.unwrap().value(), fresh.unwrap().value(), "{name}");
    }
}

#[test]
fn tensors_have_the_names_shapes_and_types_of_pytorch() {
    let mut net = classifier(1);
    let mut trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).batch_size(10);
    trainer.fit(&mut net, &classes(30)).unwrap();
    let bytes = net.to_bytes().unwrap();
    let file = SafeTensors::deserialize(&bytes).unwrap();
    let mut found: Vec<_> = file.iter().map(|(n, t)| (n, t.dtype(), t.shape().to_vec())).collect();
    found.sort();
    let expected = [
        ("0.weight", Dtype::F32, vec![16, 6]),
        ("1.bias", Dtype::F32, vec![16]),
        ("1.num_batches_tracked", Dtype::I64, vec![]),
        ("1.running_mean", Dtype::F32, vec![16]),
        ("1.running_var", Dtype::F32, vec![16]),
        ("1.weight", Dtype::F32, vec![16]),
        ("4.bias", Dtype::F32, vec![3]),
        ("4.weight", Dtype::F32, vec![3, 16]),
    ];
    assert_eq!(found, expected);
    assert_eq!(file.tensor("1.num_batches_tracked").unwrap().data(), 3_i64.to_le_bytes());
}

#[test]
fn the_order_of_weights_in_memory_does_not_show_in_the_file() {
    let mut net = every_layer();
    let before = net.to_bytes().unwrap();
    net.optimize_for_serving().unwrap();
    assert_eq!(net.to_bytes().unwrap(), before);
}

#[test]
fn a_network_with_its_own_layer_is_rebuilt_in_code_and_takes_its_weights() {
    let (mut net, folder) = (with_own_layer(1), tempfile::tempdir().unwrap());
    let mut trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).standardize();
    trainer.fit(&mut net, &classes(50)).unwrap();
    let path = folder.path().join("model.safetensors");
    net.save(&path).unwrap();
    assert_refused(Network::load(&path), &["model.safetensors", "`1` (Gain)", "load_weights"]);

    let mut rebuilt = with_own_layer(2);
    rebuilt.load_weights(&path).unwrap();
    let x = values(5, 6, 9);
    assert_eq!(rebuilt.predict_probabilities(&x).unwrap(), net.predict_probabilities(&x).unwrap());
    assert_eq!(rebuilt.to_bytes().unwrap(), net.to_bytes().unwrap());
}

#[cfg(feature = "onnx")]
#[test]
fn onnx_export_names_the_layer_that_it_cannot_translate() {
    assert_refused(with_own_layer(1).to_onnx(), &["ONNX", "`1` (Gain)", "not built in"]);
}
