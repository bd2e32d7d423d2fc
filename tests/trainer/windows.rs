//! Sliding windows, against copies of them.

use gemmnet::data::Windows;
use gemmnet::layer::{Flatten, Linear};
use gemmnet::loss::Mse;
use gemmnet::ndarray::{Array1, Array2, Array3, arr0, s};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Result, Trainer};

use crate::common::{assert_refused, assert_same_bits, random};

const LENGTH: usize = 5;
const HORIZON: usize = 2;

fn fitted(data: &Dataset<'_>) -> Result<Network> {
    let flat = Network::sequential(&[LENGTH, 3]).layer(Flatten::new());
    let mut network = flat.layer(Linear::new(LENGTH * 3, HORIZON)).build()?;
    Trainer::new(Mse::new(), Sgd::new(0.05)).batch_size(4).standardize().fit(&mut network, data)?;
    Ok(network)
}

#[test]
fn windows_train_and_predict_as_their_copies_do() -> Result<()> {
    // Differences that f32 would lose show that the windows are scaled before they are rounded.
    let series = random((30, 3), 1).mapv(|value| f64::from(value) + 1e9);
    let column_major = series.t().as_standard_layout().into_owned().reversed_axes();
    for (stride, count) in [(1, 24), (4, 6), (23, 2), (24, 1), (usize::MAX, 1)] {
        let x = Array3::from_shape_fn((count, LENGTH, 3), |(row, at, column)| {
            series[[row * stride + at, column]]
        });
        let y = Array2::from_shape_fn((count, HORIZON), |(row, at)| {
            series[[row * stride + LENGTH + at, 1]]
        });
        let expected = fitted(&Dataset::new(&x, &y)?)?;
        for series in [&series, &column_major] {
            let windows = Windows::new(series.view(), LENGTH)?.stride(stride)?;
            let (past, future) = windows.followed_by(series.column(1), HORIZON)?;
            assert_same_bits("windows", &fitted(&Dataset::new(&past, future)?)?, &expected);
            assert_eq!(expected.predict(&past)?, expected.predict(&x)?);
        }
    }
    Ok(())
}

#[test]
fn a_series_that_is_too_short_and_settings_of_zero_are_refused() {
    let series = Array1::<f32>::zeros(6);
    let windows = || Windows::new(series.view(), 4).unwrap();
    assert_refused(Windows::new(series.view(), 7), &["at least 7 positions", "(6)"]);
    assert_refused(Windows::new(arr0(1.0), 1), &["series"]);
    assert_refused(Windows::new(series.view(), 0), &["length", "at least 1"]);
    assert_refused(windows().stride(0), &["stride", "at least 1"]);
    assert_refused(windows().followed_by(series.view(), 0), &["horizon", "at least 1"]);
    assert_refused(windows().followed_by(series.view(), 3), &["3 more", "found 6"]);
    assert_refused(windows().followed_by(series.slice(s![1..]), 1), &["6 positions", "(5)"]);
}
