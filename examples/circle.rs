//! A whole small program: train, score, save, load and serve. It needs no crate but gemmnet.

use gemmnet::ndarray::{Array1, Array2};
use gemmnet::{Dataset, Network, Trainer, Workspace, loss::CrossEntropy, metrics, optim::Adam};

fn main() -> gemmnet::Result<()> {
    // A grid of points, labelled by whether they lie inside a circle.
    let coordinate = |(row, axis): (usize, usize)| [row / 20, row % 20][axis] as f32 / 10.0 - 1.0;
    let x = Array2::from_shape_fn((400, 2), coordinate);
    let inside = x.outer_iter().map(|point| usize::from(point.dot(&point) < 0.6));
    let labels = Array1::from_iter(inside);

    let mut net = Network::mlp(&[2, 32, 2]).seed(7).build()?;
    Trainer::new(CrossEntropy::new(), Adam::new(0.01))
        .epochs(50)
        .threads(2)
        .fit(&mut net, &Dataset::new(x.view(), labels.view())?)?;
    let accuracy = metrics::accuracy(&labels, &net.predict_classes(&x)?)?;
    println!("accuracy on the circle: {:.1}%", 100.0 * accuracy);

    let file = std::env::temp_dir().join("circle.safetensors");
    net.save(&file)?;
    let loaded = Network::load(&file)?;
    assert_eq!(loaded.predict_with(&mut Workspace::new().threads(1), &x)?, net.predict(&x)?);
    Ok(())
}
