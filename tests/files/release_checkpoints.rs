//! Checkpoints that release 0.2 wrote, with a fingerprint of their data and an average.

use std::fs;

use approx::assert_abs_diff_eq;
use gemmnet::data::Pixels;
use gemmnet::loss::CrossEntropy;
use gemmnet::ndarray::{Array1, Array2};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Result, Trainer};

use crate::checkpoints::new_path;
use crate::networks::{assert_refused, classifier, values};
use crate::raw::fixture;

fn bytes() -> Array2<u8> {
    values(40, 6, 1).mapv(|value| (127.0 * value + 128.0) as u8)
}

fn data(bytes: Array2<u8>) -> Dataset<'static> {
    Dataset::new(Pixels::new(bytes), Array1::from_shape_fn(40, |row| row % 3)).unwrap()
}

fn trainer<'a>(learning_rate: f32) -> Trainer<'a> {
    let trainer = Trainer::new(CrossEntropy::new(), Adam::new(learning_rate));
    trainer.batch_size(8).epochs(3).standardize().average_weights(0.9)
}

fn saved(name: &str) -> Vec<u8> {
    fs::read(fixture(&format!("format-1-release-0.2-checkpoints/{name}.safetensors"))).unwrap()
}

fn resume(checkpoint: &str, trainer: Trainer<'_>, data: &Dataset<'_>) -> Result<Network> {
    let (_folder, path) = new_path();
    fs::write(&path, saved(checkpoint)).unwrap();
    let mut net = classifier(2);
    let history = trainer.checkpoint(&path).fit(&mut net, data)?;
    assert_eq!((history.epochs().len(), history.notices()), (3, &[][..]));
    Ok(net)
}

#[test]
fn they_open_and_end_with_the_network_that_the_release_gave() {
    let model = Network::from_bytes(&saved("model")).unwrap();
    let expected = model.predict(&Pixels::new(bytes())).unwrap();
    for checkpoint in ["paused", "finished"] {
        Network::from_bytes(&saved(checkpoint)).unwrap();
        let net = resume(checkpoint, trainer(0.01), &data(bytes())).unwrap();
        assert_abs_diff_eq!(net.predict(&bytes()).unwrap(), expected, epsilon = 1e-4);
    }
}

#[test]
fn they_notice_other_data_and_another_rate() {
    let other = data(bytes().mapv(|byte| byte / 2));
    assert_refused(resume("paused", trainer(0.01), &other), &["other data"]);
    assert_refused(resume("finished", trainer(0.02), &data(bytes())), &["0.01, not 0.02"]);
}
