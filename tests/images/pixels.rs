//! Bytes that are read as brightness.

use gemmnet::data::Pixels;
use gemmnet::layer::{Flatten, Layer, Linear, Scale};
use gemmnet::ndarray::{Array1, Array4, array};
use gemmnet::{Dataset, Network};

use crate::common::{assert_refused, assert_same_bits};
use crate::images::networks::trainer;

fn bytes() -> Array4<u8> {
    Array4::from_shape_fn((6, 2, 4, 3), |(a, b, c, d)| (a * 47 + b * 101 + c * 13 + d * 29) as u8)
}

#[test]
fn bytes_in_any_order_are_scaled_and_normalised_by_channel() {
    let bytes = bytes().permuted_axes([0, 3, 1, 2]);
    let read = |pixels| Scale::new(1.0).apply(&[&pixels]).unwrap();
    let plain = bytes.mapv(|byte| f32::from(byte) / 255.0);
    assert_eq!(read(Pixels::new(bytes.view())), plain.view().into_dyn());
    let same = Pixels::new(bytes.view()).normalized(&[0.5], &[0.25]).unwrap();
    assert_eq!(read(same), ((&plain - 0.5) / 0.25).into_dyn());
    let each = Pixels::new(bytes.view()).normalized(&[0.1, 0.2, 0.3], &[2.0, 3.0, 4.0]).unwrap();
    let expected = (plain - array![[[0.1]], [[0.2]], [[0.3]]]) / array![[[2.0]], [[3.0]], [[4.0]]];
    assert_eq!(read(each), expected.into_dyn());
}

#[test]
fn training_on_bytes_is_training_on_their_values() {
    let pixels = Pixels::new(bytes()).normalized(&[0.4, 0.6], &[0.2, 0.3]).unwrap();
    let (values, labels) = (Scale::new(1.0).apply(&[&pixels]).unwrap(), Array1::from_iter(0..6));
    let [found, expected] =
        [Dataset::new(&pixels, &labels), Dataset::new(&values, &labels)].map(|data| {
            let net =
                Network::sequential(&[2, 4, 3]).layer(Flatten::new()).layer(Linear::new(24, 6));
            let (mut net, data) = (net.build().unwrap(), data.unwrap());
            trainer().standardize().fit(&mut net, &data).unwrap();
            trainer().fit(&mut net, &data.augment(|_| Ok(()))).unwrap();
            net
        });
    assert_same_bits("bytes", &found, &expected);
}

#[test]
fn bad_moments_are_refused() {
    let normalized = |mean, deviation| Pixels::new(bytes()).normalized(mean, deviation);
    assert_refused(normalized(&[0.5; 3], &[1.0; 3]), &["each channel of (6, 2, 4, 3)", "3 and 3"]);
    assert_refused(normalized(&[0.5; 2], &[1.0]), &["2 and 1"]);
    assert_refused(normalized(&[], &[]), &["0 and 0"]);
    assert_refused(normalized(&[0.5], &[0.0]), &["deviation"]);
    assert_refused(normalized(&[f32::NAN], &[1.0]), &["mean"]);
}
