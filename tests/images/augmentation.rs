//! Random changes to images.

use std::collections::BTreeSet;
use std::sync::Mutex;

use gemmnet::data::ImageAugmentation as Changes;
use gemmnet::ndarray::{Array1, Array2, Array3, s};
use gemmnet::{Dataset, Network};

use crate::common::{assert_refused, random};
use crate::images::networks::trainer;

/// Returns what 300 seeds make of an image.
fn variants(changes: Changes, image: &Array3<f32>) -> Vec<Array3<f32>> {
    let variant = |seed| {
        let mut image = image.clone();
        let shape = image.dim().into();
        changes.apply(image.as_slice_mut().unwrap(), shape, seed).unwrap();
        image
    };
    (0..300).map(variant).collect()
}

/// Returns the distance and the angle, in degrees, of each variant of a spot 8 right of the centre.
fn spots(changes: Changes) -> [Array1<f32>; 2] {
    let mut image = Array3::zeros((1, 21, 31));
    image.slice_mut(s![0, 9..12, 22..25]).fill(1.0);
    let centre_of_ink = |image: &Array3<f32>| {
        let moment = |place: fn(usize, usize) -> f32| {
            image.indexed_iter().map(|((_, y, x), ink)| ink * place(y, x)).sum::<f32>()
                / image.sum()
        };
        (moment(|y, _| y as f32 - 10.0), moment(|_, x| x as f32 - 15.0))
    };
    let centres: Array1<_> = variants(changes, &image).iter().map(centre_of_ink).collect();
    [centres.mapv(|(y, x)| y.hypot(x)), centres.mapv(|(y, x)| y.atan2(x).to_degrees())]
}

#[track_caller]
fn assert_spans(values: &Array1<f32>, [least, most]: [f32; 2], slack: f32) {
    let found = [values.fold(f32::MAX, |a, &b| a.min(b)), values.fold(f32::MIN, |a, &b| a.max(b))];
    assert!((found[0] - least).abs() < slack && (found[1] - most).abs() < slack, "{found:?}");
}

#[test]
fn a_shift_is_each_whole_offset_with_zeros_behind_it() {
    let (image, mut framed) = (random((2, 5, 4), 1).abs(), Array3::zeros((2, 9, 8)));
    // Eighths survive the interpolation's arithmetic exactly.
    let image = image.mapv(|x| (8.0 * x).ceil() / 8.0);
    framed.slice_mut(s![.., 2..7, 2..6]).assign(&image);
    let offset = |variant: &Array3<f32>| {
        framed.windows(image.dim()).into_iter().position(|window| window == variant).unwrap()
    };
    let offsets: BTreeSet<_> =
        variants(Changes::new().shift(2), &image).iter().map(offset).collect();
    assert_eq!(offsets.len(), 25);
}

#[test]
fn a_flip_mirrors_half_of_the_images() {
    let image = random((2, 3, 4), 1);
    let all = variants(Changes::new().flip(), &image);
    let kept = all.iter().filter(|&variant| variant == image).count();
    let mirrored = all.iter().filter(|&variant| variant == image.slice(s![.., .., ..;-1])).count();
    assert!(kept + mirrored == 300 && (120..180).contains(&kept), "{kept} and {mirrored}");
}

#[test]
fn rotation_and_scaling_are_about_the_centre_and_fill_their_ranges() {
    let [distances, angles] = spots(Changes::new().rotate(30.0));
    assert_spans(&distances, [8.0, 8.0], 0.1);
    assert_spans(&angles, [-30.0, 30.0], 1.5);
    let [distances, angles] = spots(Changes::new().scale(0.75..=1.5));
    assert_spans(&distances, [6.0, 12.0], 0.25);
    assert_spans(&angles, [0.0, 0.0], 0.01);
}

#[test]
fn erasing_clears_one_rectangle_in_all_channels() {
    let mut erased = 0;
    for variant in variants(Changes::new().erase(0.25), &Array3::ones((2, 20, 30))) {
        let zeros: Vec<_> = variant.indexed_iter().filter(|(_, x)| **x == 0.0).collect();
        let [((_, top, left), _), .., ((_, bottom, right), _)] = zeros[..] else { continue };
        assert_eq!(zeros.len(), 2 * (bottom + 1 - top) * (right + 1 - left));
        assert!(zeros.len() <= variant.len() / 3);
        erased += 1;
    }
    assert!((50..100).contains(&erased), "{erased}");
}

#[test]
fn extreme_settings_and_single_pixels_give_numbers() {
    let changes = Changes::new().shift(u32::MAX).rotate(f32::MAX).scale(1e-3..=f32::MAX).erase(1.0);
    for image in [Array3::ones((1, 1, 1)), Array3::ones((2, 1, 5))] {
        assert!(variants(changes, &image).iter().flatten().all(|x| (0.0..=1.0).contains(x)));
    }
}

#[test]
fn each_epoch_and_seed_has_its_own_images() {
    let seen = |seed| {
        let images = Mutex::new(BTreeSet::new());
        let data = Dataset::new(random((1, 4, 4), 1), Array1::<u8>::zeros(1)).unwrap();
        let data = data.augment_images(Changes::new().rotate(20.0)).unwrap().augment(|example| {
            images.lock().unwrap().insert(format!("{:?}", example.input(0)));
            Ok(())
        });
        let mut net = Network::mlp(&[16, 2]).build().unwrap();
        trainer().epochs(3).seed(seed).fit(&mut net, &data).unwrap();
        drop(data);
        images.into_inner().unwrap()
    };
    assert_eq!(seen(1).len(), 3);
    assert_eq!(seen(1), seen(1));
    assert!(seen(1).is_disjoint(&seen(2)));
}

#[test]
fn bad_settings_and_data_are_refused() {
    let labels = || Array1::<u8>::zeros(2);
    let augmented = |changes| Dataset::new(random((2, 4, 4), 1), labels())?.augment_images(changes);
    assert_refused(augmented(Changes::new().rotate(-1.0)), &["degrees", "-1"]);
    assert_refused(augmented(Changes::new().scale(0.0..=1.0)), &["least scale"]);
    assert_refused(augmented(Changes::new().scale(1.1..=0.9)), &["largest scale", "1.1"]);
    assert_refused(augmented(Changes::new().erase(f32::NAN)), &["erasing"]);
    let flat = Dataset::new(Array2::<u8>::zeros((2, 16)), labels()).unwrap();
    assert_refused(flat.augment_images(Changes::new()), &["(B, C, H, W)", "(2, 16)"]);
    let source = Dataset::from_fn(2, &[1], |_| Ok(())).unwrap();
    assert_refused(source.augment_images(Changes::new()), &["ImageAugmentation::apply"]);
    assert_refused(Changes::new().apply(&mut [0.0; 5], [1, 2, 3], 0), &["(1, 2, 3)", "5"]);
}
