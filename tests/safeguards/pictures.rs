//! The scaling of a model's pixels, and targets that are pictures.

use std::sync::Mutex;

use gemmnet::data::{ImageAugmentation, Pixels};
use gemmnet::layer::{Conv2d, Flatten, Linear, Upsample};
use gemmnet::loss::{CrossEntropy, Loss, Mse};
use gemmnet::ndarray::{Array1, Array3, Array4, Axis};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Trainer, Workspace};

use crate::common::{assert_refused, assert_same_bits, random};

const MEAN: [f32; 2] = [0.4, 0.6];
const DEVIATION: [f32; 2] = [0.2, 0.3];

fn bytes() -> Array4<u8> {
    random((6, 2, 4, 4), 1).mapv(|value| (128.0 * value + 128.0) as u8)
}

fn normalized() -> Pixels<Array4<u8>> {
    Pixels::new(bytes()).normalized(&MEAN, &DEVIATION).unwrap()
}

fn labels() -> Array1<usize> {
    Array1::from_shape_fn(6, |row| row % 3)
}

fn classifier() -> Network {
    let flat = Network::sequential(&[2, 4, 4]).layer(Flatten::new());
    flat.layer(Linear::new(32, 3)).build().unwrap()
}

fn trainer<'a>() -> Trainer<'a> {
    Trainer::new(CrossEntropy::new(), Sgd::new(0.01)).batch_size(4)
}

fn trained(mut trainer: Trainer<'_>, data: &Dataset<'_>) -> Network {
    let mut net = classifier();
    trainer.fit(&mut net, data).unwrap();
    net
}

#[test]
fn a_network_that_learned_from_pixels_scales_bare_bytes_itself() {
    let brightness = bytes().mapv(|byte| f32::from(byte) / 255.0);
    let standard = Array4::from_shape_fn(brightness.dim(), |place| {
        (brightness[place] - MEAN[place.1]) / DEVIATION[place.1]
    });
    for (pixels, values) in [(Pixels::new(bytes()), brightness), (normalized(), standard)] {
        for trainer in [trainer(), trainer().standardize()] {
            let net = trained(trainer, &Dataset::new(&pixels, labels()).unwrap());
            let expected = net.predict(&values).unwrap();
            let mut copy = classifier();
            copy.blend_from(&net, 1.0).unwrap();
            for net in [Network::from_bytes(&net.to_bytes().unwrap()).unwrap(), copy, net] {
                assert_eq!(net.predict(&bytes()).unwrap(), expected);
                assert_eq!(net.predict(&pixels).unwrap(), expected);
                assert_eq!(net.predict(&Pixels::new(bytes())).unwrap(), expected);
                let mut workspace = Workspace::new();
                let pass = net.forward(&mut workspace, &bytes()).unwrap();
                assert_eq!(pass.output("output").unwrap(), expected);
            }
        }
    }
}

#[test]
fn bare_bytes_are_scaled_in_validation_and_further_training_and_after_factorizing() {
    let wrapped = Dataset::new(normalized(), labels()).unwrap();
    let bare = Dataset::new(bytes(), labels()).unwrap();
    let mut net = classifier();
    let history = trainer().validation(&bare).fit(&mut net, &wrapped).unwrap();
    assert_eq!(history.epochs()[0].validation, trainer().evaluate(&net, &wrapped).ok());

    let [found, expected] = [bare.augment(|_| Ok(())), wrapped].map(|data| {
        let mut net = net.clone();
        trainer().standardize().fit(&mut net, &data).unwrap();
        net
    });
    assert_same_bits("further", &found, &expected);
    net.factorize("1", 2).unwrap();
    assert_eq!(net.predict(&bytes()).unwrap(), net.predict(&normalized()).unwrap());
}

#[test]
fn pixels_in_other_units_than_those_of_training_are_refused() {
    let net = trained(trainer(), &Dataset::new(normalized(), labels()).unwrap());
    let other = Pixels::new(bytes()).normalized(&[0.5], &[0.5]).unwrap();
    assert_refused(net.predict(&other), &["input `input`", "[0.4, 0.6]", "[0.5]"]);
    assert_refused(net.predict(&bytes().mapv(f32::from)), &["input `input`, row 0", "`u8`"]);
    let unscaled = Dataset::new(bytes().mapv(i32::from), labels()).unwrap();
    assert_refused(trainer().evaluate(&net, &unscaled), &["input `input`, row 0", "`u8`"]);

    let raw = trained(trainer(), &Dataset::new(bytes(), labels()).unwrap());
    let raw = Network::from_bytes(&raw.to_bytes().unwrap()).unwrap();
    assert_eq!(raw.predict(&bytes()).unwrap(), raw.predict(&bytes().mapv(f32::from)).unwrap());
    assert_refused(raw.predict(&Pixels::new(bytes())), &["0 to 255", "`Pixels`"]);
}

#[test]
fn the_scaling_of_pixels_can_be_set_for_weights_from_elsewhere() {
    let mut net = classifier();
    let expected = net.predict(&normalized()).unwrap();
    assert_refused(net.set_pixel_scaling("input", &[0.5; 3], &[0.5; 3]), &["3 channels"]);
    assert_refused(net.set_pixel_scaling("input", &[0.5], &[0.0]), &["deviation"]);
    net.set_pixel_scaling("input", &MEAN, &DEVIATION).unwrap();
    let rows: Vec<Vec<u8>> = bytes().outer_iter().map(|image| image.flatten().to_vec()).collect();
    assert_eq!(net.predict(&rows).unwrap(), expected);
}

/// An input and its target, as they enter a training step.
struct Seen {
    input: Vec<f32>,
    target: Vec<f32>,
}

fn seen_by(mut net: Network, loss: impl Loss, data: Dataset<'_>) -> Vec<Seen> {
    let seen = Mutex::new(Vec::new());
    let data = data.augment(|example| {
        let input = example.input(0).to_vec();
        seen.lock().unwrap().push(Seen { input, target: example.target(0).to_vec() });
        Ok(())
    });
    Trainer::new(loss, Sgd::new(0.0)).epochs(5).fit(&mut net, &data).unwrap();
    drop(data);
    seen.into_inner().unwrap()
}

fn pixelwise(channels: usize) -> gemmnet::network::SequentialBuilder {
    Network::sequential(&[1, 16, 16]).layer(Conv2d::new(1, channels, 1))
}

fn warps() -> ImageAugmentation {
    ImageAugmentation::new().flip().shift(3).rotate(25.0).scale(0.8..=1.2)
}

#[test]
fn a_target_picture_moves_with_its_input() {
    let pictures = random((4, 1, 16, 16), 1);
    let bytes = pictures.mapv(|value| (128.0 * value + 128.0) as u8);
    let flat = pictures.to_shape((4, 256)).unwrap();
    let cases = [
        (pixelwise(1), Dataset::new(&pictures, &pictures)),
        (pixelwise(1), Dataset::new(&bytes, &bytes)),
        (pixelwise(1).layer(Flatten::new()), Dataset::new(&pictures, &flat)),
    ];
    for (net, data) in cases {
        let data = data.unwrap().augment_images(warps()).unwrap();
        for Seen { input, target } in seen_by(net.build().unwrap(), Mse::new(), data) {
            assert_eq!(target, input);
        }
    }
}

/// Makes masks with blocks of the classes 0, 2 and 4, between which any blend would show.
fn blocks(side: usize) -> Array3<usize> {
    let class = |(image, y, x)| 2 * ((image + 2 * y / side + 4 * x / side) % 3);
    Array3::from_shape_fn((4, side, side), class)
}

#[test]
fn a_mask_moves_with_its_input_and_keeps_whole_labels() {
    let pictures = blocks(16).mapv(|class| class as f32).insert_axis(Axis(1));
    for factor in [1, 2] {
        let data = Dataset::new(&pictures, blocks(16 * factor)).unwrap();
        let net = pixelwise(5).layer(Upsample::nearest(factor)).build().unwrap();
        let seen = seen_by(net, CrossEntropy::new(), data.augment_images(warps()).unwrap());
        for Seen { input, target } in seen {
            assert!(target.iter().all(|label| [0.0, 2.0, 4.0].contains(label)));
            // Away from the borders between blocks, the input still holds the class itself.
            let inside = (0..256).filter(|&at| [0.0, 2.0, 4.0].contains(&input[at]));
            let label_at = |at: usize| target[(at / 16 * 16 * factor + at % 16) * factor];
            let (right, wrong): (Vec<_>, Vec<_>) =
                inside.partition(|&at| label_at(at) == input[at]);
            assert!(right.len() > 100 && wrong.len() < 8, "{} and {}", right.len(), wrong.len());
        }
    }
}

#[test]
fn a_target_picture_whose_place_in_the_input_is_unknown_is_refused() {
    let cropped = Dataset::new(random((4, 1, 16, 16), 1), blocks(12)).unwrap();
    assert_refused(cropped.augment_images(warps()), &["(4, 12, 12)", "`keep_targets`"]);
}

#[test]
fn a_target_is_never_erased_and_stays_on_request() {
    let picture = random((1, 1, 16, 16), 1);
    for changes in [ImageAugmentation::new().erase(1.0), warps().keep_targets()] {
        let data = Dataset::new(&picture, &picture).unwrap().augment_images(changes).unwrap();
        for Seen { input, target } in seen_by(pixelwise(1).build().unwrap(), Mse::new(), data) {
            assert_eq!(target, picture.as_slice().unwrap());
            assert_ne!(input, target);
        }
    }
}

#[test]
fn the_weights_of_pixels_move_with_their_labels() {
    // Class 2 has no weight, so a loss that ignores it must give the same result.
    let labels = blocks(16);
    let shares = labels.mapv(|class| f32::from(class != 2));
    let data = Dataset::new(random((4, 1, 16, 16), 1), labels).unwrap().weighted(shares).unwrap();
    let data = data.augment_images(warps()).unwrap();
    let [found, expected] =
        [CrossEntropy::new(), CrossEntropy::new().ignore_index(2)].map(|loss| {
            let mut net = pixelwise(5).build().unwrap();
            Trainer::new(loss, Sgd::new(0.5)).epochs(3).fit(&mut net, &data).unwrap();
            net
        });
    assert_same_bits("weighted", &found, &expected);
}

#[test]
fn a_mask_of_a_users_source_moves_as_its_image() {
    let changes = ImageAugmentation::new().flip().shift(5);
    let labels = blocks(16).index_axis(Axis(0), 0).mapv(|class| class as f32).flatten().to_vec();
    for seed in 0..20 {
        let [mut image, mut mask] = [labels.clone(), labels.clone()];
        changes.apply(&mut image, [1, 16, 16], seed).unwrap();
        changes.erase(1.0).apply_to_mask(&mut mask, [1, 16, 16], seed).unwrap();
        assert_eq!(mask, image);
    }
}

#[cfg(feature = "npy")]
#[test]
fn the_bytes_of_a_numpy_file_are_scaled_too() {
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (6, 2, 4, 4)}\n";
    let mut file = b"\x93NUMPY\x01\x00".to_vec();
    file.extend((header.len() as u16).to_le_bytes());
    file.extend(header.bytes().chain(bytes()));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("images.npy");
    std::fs::write(&path, file).unwrap();

    let net = trained(trainer(), &Dataset::new(normalized(), labels()).unwrap());
    let mapped = gemmnet::data::Npy::map(path).unwrap();
    assert_eq!(net.predict(&mapped).unwrap(), net.predict(&normalized()).unwrap());
}
