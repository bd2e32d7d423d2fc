//! The first lines that a newcomer writes.

use gemmnet::ndarray::{Array1, Array2};
use gemmnet::{Dataset, Network, Trainer, Workspace, loss::CrossEntropy, optim::Sgd};

use crate::common::random;

/// Noisy copies of ten patterns.
fn digits(rows: usize, seed: u64) -> (Array2<f32>, Array1<usize>) {
    let labels = Array1::from_shape_fn(rows, |row| row % 10);
    let patterns = random((10, 784), 0).select(gemmnet::ndarray::Axis(0), &labels.to_vec());
    (0.5 * patterns + random((rows, 784), seed), labels)
}

#[test]
fn build_train_and_predict() -> gemmnet::Result<()> {
    let ((x, labels), (x_test, test_labels)) = (digits(200, 1), digits(50, 2));

    let mut net = Network::mlp(&[784, 256, 128, 10]).seed(7).build()?;
    assert!(format!("{}", net.summary(32)?).contains("235,146 parameters"));

    let train = Dataset::new(x.view(), labels.view())?;
    let history = Trainer::new(CrossEntropy::new(), Sgd::new(0.05).momentum(0.9))
        .batch_size(128)
        .epochs(15)
        .seed(7)
        .threads(2)
        .fit(&mut net, &train)?;
    assert_eq!(history.epochs().len(), 15);
    assert_eq!(net.predict_classes(&x_test)?, test_labels);

    let logits: Array2<f32> = net.predict(&x_test)?;
    let folder = tempfile::tempdir().unwrap();
    net.save(folder.path().join("model.safetensors"))?;
    let net = Network::load(folder.path().join("model.safetensors"))?;

    let mut workspace = Workspace::new().threads(1);
    assert_eq!(net.predict_with(&mut workspace, &x_test)?, logits);
    Ok(())
}

#[test]
fn what_a_server_keeps_can_cross_threads() {
    fn crosses<T: Send + Sync + 'static>() {}
    crosses::<(Network, Workspace, gemmnet::Error)>();
}
