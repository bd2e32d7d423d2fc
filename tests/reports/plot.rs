use gemmnet::loss::Mse;
use gemmnet::ndarray::array;
use gemmnet::optim::Sgd;
use gemmnet::train::History;
use gemmnet::{Dataset, Network, Trainer};

use crate::{fit, trainer};

/// How far down the picture each epoch's dot is, curve after curve.
fn depths(svg: &str) -> Vec<f64> {
    let dots = svg.lines().filter(|line| line.starts_with("<circle"));
    dots.map(|dot| dot.split('"').nth(3).unwrap().parse().unwrap()).collect()
}

#[test]
fn both_losses_are_drawn_to_one_scale_beside_the_accuracy() {
    let history = fit(&mut trainer(6).validation_split(0.2)).unwrap();
    let svg = history.to_svg().unwrap();
    assert!(["loss", "accuracy", "training", "validation"].iter().all(|word| svg.contains(word)));

    let (epochs, depths) = (history.epochs().iter(), depths(&svg));
    assert_eq!(depths.len(), 3 * 6);
    let validation = epochs.clone().map(|epoch| epoch.validation.unwrap().loss);
    let losses: Vec<_> = epochs.map(|epoch| epoch.loss).chain(validation).collect();
    let scale = (depths[5] - depths[0]) / (losses[0] - losses[5]);
    assert!(scale > 0.0 && depths[5] - depths[0] > 100.0);
    for (loss, depth) in losses.iter().zip(&depths) {
        assert!((depths[0] + scale * (losses[0] - loss) - depth).abs() < 3.0);
    }
}

#[test]
fn one_epoch_or_a_flat_loss_of_any_size_is_drawn() {
    for (target, epochs) in [(0.0, 1), (0.0, 3), (1e-12, 3), (1.0, 1), (1e15, 3)] {
        // The biases start at 0, so the loss is the square of the target.
        let mut net = Network::mlp(&[1, 1]).build().unwrap();
        let data = Dataset::new(array![[0.0]], array![target]).unwrap();
        let history = Trainer::new(Mse::new(), Sgd::new(0.0)).epochs(epochs).fit(&mut net, &data);
        let svg = history.unwrap().to_svg().unwrap();
        assert!(!svg.contains("validation"));
        assert_eq!(depths(&svg).len(), epochs);
        assert!(depths(&svg).iter().all(|depth| (100.0..280.0).contains(depth)), "{svg}");
    }
}

#[test]
fn no_epoch_is_an_error() {
    assert!(History::default().to_svg().unwrap_err().to_string().contains("no finished epoch"));
}
