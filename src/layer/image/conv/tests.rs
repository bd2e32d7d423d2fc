//! How much Winograd's method rounds, against the direct sum in `f64`.

use ndarray::{Array4, Axis, s};
use ndarray_rand::RandomExt;
use ndarray_rand::rand_distr::Uniform;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Conv2d;
use super::method::Geometry;
use crate::kernels::winograd::SCHEMES;
use crate::layer::Layer;
use crate::layer::image::Images;

const CHANNELS: usize = 64;
const IMAGES: usize = 4;

/// Each of these makes a convolution choose the scheme at the same place in [`SCHEMES`].
const CASES: [Case; 3] =
    [Case { taps: 3, side: 8 }, Case { taps: 3, side: 14 }, Case { taps: 5, side: 12 }];

/// A case is a square kernel on square images, without padding.
struct Case {
    taps: usize,
    side: usize,
}

/// This is the largest error of an output, as a share of two scales.
#[derive(Debug)]
struct Rounding {
    of_largest_output: f64,
    /// The scale is the largest sum of |weight · input| over the terms of one output.
    of_largest_terms: f64,
}

impl Case {
    fn output_side(&self) -> usize {
        self.side - self.taps + 1
    }

    fn layer(&self) -> Conv2d {
        Conv2d::new(CHANNELS, CHANNELS, self.taps).no_bias().seeded(0).unwrap()
    }

    fn scheme(&self) -> Option<usize> {
        let images = |side| Images { count: IMAGES, height: side, width: side, channels: CHANNELS };
        let geometry = Geometry {
            input: images(self.side),
            output: images(self.output_side()),
            window: self.layer().0.window,
            groups: 1,
        };
        geometry.best_scheme()
    }

    fn weight(&self) -> Array4<f32> {
        uniform([CHANNELS, CHANNELS, self.taps, self.taps], 1)
    }

    fn input(&self) -> Array4<f32> {
        uniform([IMAGES, CHANNELS, self.side, self.side], 2)
    }

    fn rounding(&self, weight: &Array4<f32>, input: &Array4<f32>) -> Rounding {
        let mut layer = self.layer();
        layer.params_mut()[0].set(weight).unwrap();
        let found: Array4<f32> = layer.apply(&[input]).unwrap().into_dimensionality().unwrap();
        let mut largest_error = 0.0_f64;
        let mut largest_output = 0.0_f64;
        let mut largest_terms = 0.0_f64;
        for ((image, filter, row, column), &found) in found.indexed_iter() {
            let patch =
                input.slice(s![image, .., row..row + self.taps, column..column + self.taps]);
            let pairs = patch.into_iter().zip(weight.index_axis(Axis(0), filter));
            let terms: Vec<_> = pairs.map(|(&x, &w)| f64::from(x) * f64::from(w)).collect();
            let exact: f64 = terms.iter().sum();
            largest_error = largest_error.max((f64::from(found) - exact).abs());
            largest_output = largest_output.max(exact.abs());
            largest_terms = largest_terms.max(terms.iter().map(|term| term.abs()).sum());
        }
        Rounding {
            of_largest_output: largest_error / largest_output,
            of_largest_terms: largest_error / largest_terms,
        }
    }
}

fn uniform(shape: [usize; 4], seed: u64) -> Array4<f32> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    Array4::random_using(shape, Uniform::new(-1.0, 1.0).unwrap(), &mut random)
}

#[test]
fn the_cases_cover_every_scheme() {
    assert!(CASES.iter().map(Case::scheme).eq((0..SCHEMES.len()).map(Some)));
}

#[test]
fn on_centred_inputs_the_error_is_small_beside_the_largest_output() {
    for case in CASES {
        let rounding = case.rounding(&case.weight(), &case.input());
        assert!(rounding.of_largest_output < 1e-5, "{rounding:?}");
        assert!(rounding.of_largest_terms < 1e-6, "{rounding:?}");
    }
}

#[test]
fn where_the_terms_cancel_the_error_is_small_only_beside_the_terms() {
    for case in CASES {
        // Each kernel sums to zero, as an edge filter does, and so cancels the inputs' offset.
        let mut weight = case.weight();
        for mut kernel in weight.exact_chunks_mut((1, 1, case.taps, case.taps)) {
            kernel -= kernel.mean().unwrap();
        }
        let rounding = case.rounding(&weight, &(case.input() + 100.0));
        assert!(rounding.of_largest_output < 1e-4, "{rounding:?}");
        assert!(rounding.of_largest_terms < 1e-6, "{rounding:?}");
    }
}
