//! A small U-Net finds the discs among rectangles in noisy pictures. Its loss is binary
//! cross-entropy plus Dice, and each mask moves with its augmented picture.
//!
//! ```sh
//! cargo run --release --example unet
//! ```

use gemmnet::data::ImageAugmentation;
use gemmnet::layer::{Activation, BatchNorm, Concat, Conv2d, MaxPool2d, Upsample};
use gemmnet::loss::{BinaryCrossEntropy, Formula, Link};
use gemmnet::metrics::{self, Average};
use gemmnet::ndarray::Array4;
use gemmnet::network::{GraphBuilder, NodeId};
use gemmnet::optim::{Adam, Schedule};
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Result, Trainer};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const SIDE: usize = 32;

/// Returns pictures of a disc and a rectangle that are equally bright, and the masks of the discs.
fn scenes(count: usize, seed: u64) -> (Array4<f32>, Array4<bool>) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut pictures = Array4::zeros((count, 1, SIDE, SIDE));
    let mut masks = Array4::default((count, 1, SIDE, SIDE));
    for (mut picture, mut mask) in pictures.outer_iter_mut().zip(masks.outer_iter_mut()) {
        let [disc_x, disc_y, bar_x, bar_y] = [(); 4].map(|()| rng.random_range(5.0_f32..27.0));
        let radius = rng.random_range(4.0..7.0);
        for (place, pixel) in picture.indexed_iter_mut() {
            let [y, x] = [place.1, place.2].map(|index| index as f32);
            mask[place] = (x - disc_x).hypot(y - disc_y) < radius;
            let is_in_bar = (x - bar_x).abs() < 10.0 && (y - bar_y).abs() < 2.0;
            *pixel = f32::from(mask[place] || is_in_bar) + rng.random_range(-0.5..0.5);
        }
    }
    (pictures, masks)
}

/// Adds two convolutions, each normalised and rectified.
fn block(graph: &mut GraphBuilder, mut x: NodeId, inputs: usize, outputs: usize) -> NodeId {
    for inputs in [inputs, outputs] {
        x = graph.add(Conv2d::new(inputs, outputs, 3).padding(1).no_bias(), &[x]);
        x = graph.add(BatchNorm::new(outputs), &[x]);
        x = graph.add(Activation::Relu, &[x]);
    }
    x
}

fn unet() -> Result<Network> {
    let mut graph = Network::graph();
    let picture = graph.input("picture", &[1, SIDE, SIDE]);
    let mut x = block(&mut graph, picture, 1, 8);
    let mut skips = Vec::new();
    for width in [8, 16] {
        skips.push((x, width));
        x = graph.add(MaxPool2d::new(2), &[x]);
        x = block(&mut graph, x, width, 2 * width);
    }
    for (skip, width) in skips.into_iter().rev() {
        x = graph.add(Upsample::nearest(2), &[x]);
        x = graph.add(Concat::new(1), &[x, skip]);
        x = block(&mut graph, x, 3 * width, width);
    }
    let logits = graph.add(Conv2d::new(8, 1, 1), &[x]);
    graph.output("mask", logits);
    graph.build()
}

/// Returns the IoU of the discs in new pictures.
fn run(epochs: usize) -> Result<f64> {
    let (pictures, masks) = scenes(128, 1);
    let changes = ImageAugmentation::new().flip().shift(3).rotate(20.0);
    let data = Dataset::new(pictures, masks)?.augment_images(changes)?;

    let dice = Formula::new(|logits, mask| {
        let overlap = (logits.sigmoid() * mask).sum(2).sum(3);
        let areas = (logits.sigmoid() + mask).sum(2).sum(3);
        1.0 - (2.0 * overlap + 1.0) / (areas + 1.0)
    });
    let mut net = unet()?;
    Trainer::new(BinaryCrossEntropy::new(), Adam::new(0.02))
        .output_loss("mask", BinaryCrossEntropy::new(), 1.0)
        .output_loss("mask", dice.with_link(Link::Sigmoid), 1.0)
        .schedule(Schedule::cosine(epochs, 0.0).per_epoch())
        .batch_size(8)
        .epochs(epochs)
        .on_epoch(|epoch, _| {
            let [entropy, dice] = [0, 1].map(|term| epoch.terms[term].loss);
            println!("epoch {:>2}  cross-entropy {entropy:.4}  Dice {dice:.4}", epoch.epoch);
            Ok(Control::Continue)
        })
        .fit(&mut net, &data)?;

    let (pictures, masks) = scenes(64, 2);
    metrics::iou(&masks, &net.predict_labels(&pictures)?, Average::Class(1))
}

fn main() -> Result<()> {
    println!("IoU on new pictures: {:.3}", run(20)?);
    Ok(())
}

/// Marking every bright pixel, the rectangles' too, would give about 0.6.
#[test]
fn it_tells_the_discs_from_the_rectangles() {
    let iou = run(8).unwrap();
    assert!(iou > 0.8, "{iou}");
}
