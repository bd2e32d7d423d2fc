use std::f64::consts::TAU;

use approx::assert_abs_diff_eq;
use gemmnet::ndarray::indices;

use crate::digits::{PIXELS, SIDE};
use crate::elastic::{Elastic, noise, warp};

fn pixels() -> impl Iterator<Item = (usize, usize)> {
    indices((SIDE, SIDE)).into_iter()
}

/// Ink up to every edge, and no symmetry.
fn image() -> Vec<f32> {
    (0..PIXELS).map(|at| (at * at % 97) as f32 / 96.0).collect()
}

#[test]
fn noise_is_uniform_between_minus_one_and_one() {
    let values: Vec<f32> = (0..20).flat_map(noise).flatten().flatten().collect();
    for bound in [-1.0, -0.5, 0.0, 0.5, 1.0] {
        let below = values.iter().filter(|&&value| value < bound).count();
        assert_abs_diff_eq!(
            below as f32 / values.len() as f32,
            (bound + 1.0) / 2.0,
            epsilon = 0.01
        );
    }
}

#[test]
fn smoothing_is_the_papers_convolution() {
    let (sigma, alpha) = (4.0_f64, 34.0);
    let (raw, mut smoothed) = (noise(1), noise(1));
    Elastic::new().smooth(&mut smoothed).unwrap();
    for ((y, x), direction) in pixels().flat_map(|pixel| [(pixel, 0), (pixel, 1)]) {
        let terms = pixels().map(|(v, u)| {
            let square = (y.abs_diff(v).pow(2) + x.abs_diff(u).pow(2)) as f64;
            let weight = (-square / (2.0 * sigma * sigma)).exp() / (TAU * sigma * sigma);
            weight * f64::from(raw[v][direction][u])
        });
        let found = f64::from(smoothed[y][direction][x]);
        assert_abs_diff_eq!(found, alpha * terms.sum::<f64>(), epsilon = 1e-5);
    }
}

#[test]
fn warping_is_bilinear_with_blank_paper_outside() {
    for reach in [0.0, 1.5, 40.0] {
        let field = noise(2).map(|row| row.map(|shifts| shifts.map(|shift| shift * reach)));
        let (original, mut warped) = (image(), image());
        warp(&mut warped, &field);
        for (y, x) in pixels() {
            let nearness = |to: usize, from: usize, shift: f32| {
                (1.0 - (from as f64 + f64::from(shift) - to as f64).abs()).max(0.0)
            };
            let terms = pixels().zip(&original).map(|((v, u), &ink)| {
                nearness(u, x, field[y][0][x]) * nearness(v, y, field[y][1][x]) * f64::from(ink)
            });
            assert_abs_diff_eq!(f64::from(warped[y * SIDE + x]), terms.sum(), epsilon = 1e-5);
        }
    }
}

#[test]
fn the_seed_decides_the_distortion() {
    let distorted = |seed| {
        let mut image = image();
        Elastic::new().distort(&mut image, seed).unwrap();
        image
    };
    assert_eq!(distorted(1), distorted(1));
    assert_ne!(distorted(1), distorted(2));
}
