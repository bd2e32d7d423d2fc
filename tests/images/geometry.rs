//! Every way to convolve and to pool, over random geometry, against plain loops.

use gemmnet::layer::{AvgPool2d, Conv2d, ConvTranspose2d, Layer, MaxPool2d};
use gemmnet::ndarray::{Array4, ArrayD, Axis};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;

use crate::common::{assert_close, random};
use crate::images::TOLERANCE;
use crate::images::loops::{Window, channel_sums, convolve, pool};

#[derive(Debug)]
struct Geometry {
    window: Window,
    images: usize,
    groups: usize,
    /// The input and output channels of each group.
    channels: [usize; 2],
    sides: [usize; 2],
}

fn pair(rng: &mut Generator, least: usize, most: usize) -> [usize; 2] {
    [(); 2].map(|()| rng.random_range(least..=most))
}

impl Geometry {
    /// Draws an image that the window fits, with up to `room` pixels to spare.
    fn around(window: Window, room: usize, rng: &mut Generator) -> Self {
        let least = |axis| window.span(axis).saturating_sub(2 * window.padding[axis]).max(1);
        let sides = [0, 1].map(|axis| least(axis) + rng.random_range(0..=room));
        let images = rng.random_range(1..=3);
        Self { window, images, groups: 1, channels: pair(rng, 1, 9), sides }
    }

    fn any(rng: &mut Generator) -> Self {
        let (size, stride) = (pair(rng, 1, 4), pair(rng, 1, 3));
        let window = Window { size, stride, padding: pair(rng, 0, 3), dilation: pair(rng, 1, 3) };
        Self::around(window, 6, rng)
    }

    fn square(size: usize, room: usize, rng: &mut Generator) -> Self {
        let padding = pair(rng, 0, size - 1);
        Self::around(
            Window { size: [size; 2], stride: [1; 2], padding, dilation: [1; 2] },
            room,
            rng,
        )
    }

    fn input_and_output_gradient(&self) -> [Array4<f32>; 2] {
        let ([inputs, outputs], [height, width]) = (self.channels, self.sides);
        let [rows, columns] = [0, 1].map(|axis| self.window.places(axis, self.sides[axis]));
        let x = random((self.images, self.groups * inputs, height, width), 1);
        [x, random((self.images, self.groups * outputs, rows, columns), 2)]
    }

    /// Checks the convolution, and the transposed one that leads from its output back to its input.
    fn check(&self) {
        let Self { window: window @ Window { size, stride, padding, dilation }, groups, .. } =
            *self;
        let ([x, dy], case) = (self.input_and_output_gradient(), format!("{self:?}"));
        let [inputs, outputs] = self.channels.map(|channels| channels * groups);
        let w = random((outputs, inputs / groups, size[0], size[1]), 3);
        let expected = convolve(&window, [x.view(), w.view(), dy.view()]);
        let check = |found: &ArrayD<f32>, expected: &Array4<f64>| {
            assert_close(&case, found, expected, TOLERANCE);
        };
        let as_weight =
            |dw: &gemmnet::ndarray::Array2<f32>| dw.to_shape(w.shape()).unwrap().to_owned();

        let conv = Conv2d::new(inputs, outputs, size).groups(groups);
        let mut conv = conv.stride(stride).padding(padding).dilation(dilation).seeded(4).unwrap();
        conv.params_mut()[0].set(&w).unwrap();
        let bias =
            conv.params()[1].value().mapv(f64::from).insert_axis(Axis(2)).insert_axis(Axis(3));
        check(&conv.apply(&[&x]).unwrap(), &(&expected.y + &bias));
        let found = conv.gradients(&[&x], &dy).unwrap();
        check(&found.inputs[0], &expected.dx);
        check(&as_weight(&found.params[0]), &expected.dw);
        assert_close(&case, &found.params[1].row(0), &channel_sums(dy.view()), TOLERANCE);

        let unread = [0, 1]
            .map(|axis| (self.sides[axis] + 2 * padding[axis] - window.span(axis)) % stride[axis]);
        let back = ConvTranspose2d::new(outputs, inputs, size).groups(groups).no_bias();
        let back = back.stride(stride).padding(padding).dilation(dilation).output_padding(unread);
        let mut back = back.seeded(4).unwrap();
        back.params_mut()[0].set(&w).unwrap();
        check(&back.apply(&[&dy]).unwrap(), &expected.dx);
        let found = back.gradients(&[&dy], &x).unwrap();
        check(&found.inputs[0], &expected.y);
        check(&as_weight(&found.params[0]), &expected.dw);
    }
}

fn check_many(count: usize, draw: impl Fn(&mut Generator) -> Geometry) {
    let mut rng = Generator::seed_from_u64(7);
    (0..count).for_each(|_| draw(&mut rng).check());
}

#[test]
fn patches_with_any_window_and_groups() {
    check_many(300, |rng| Geometry { groups: rng.random_range(1..=3), ..Geometry::any(rng) });
}

#[test]
fn patches_in_several_bands_that_cross_images() {
    check_many(6, |rng| {
        let geometry = Geometry { images: 9, channels: [11, 3], ..Geometry::any(rng) };
        Geometry { sides: pair(rng, 25, 40), ..geometry }
    });
}

#[test]
fn depthwise_filters() {
    let depthwise = |groups, geometry| Geometry { groups, channels: [1, 1], ..geometry };
    check_many(80, |rng| depthwise(rng.random_range(2..=35), Geometry::any(rng)));
    // These channels take chunks of every width.
    check_many(8, |rng| depthwise(127, Geometry::any(rng)));
    check_many(2, |rng| depthwise(40, Geometry { sides: [23, 19], ..Geometry::square(3, 0, rng) }));
}

#[test]
fn pointwise_filters() {
    check_many(30, |rng| Geometry {
        groups: rng.random_range(1..=2),
        ..Geometry::square(1, 5, rng)
    });
    check_many(1, |rng| Geometry {
        sides: [90, 70],
        channels: [9, 20],
        ..Geometry::square(1, 0, rng)
    });
}

/// These channels are enough for Winograd's method to be chosen, with small tiles for small images.
#[test]
fn winograd_with_each_scheme_and_tiles_that_hang_over() {
    for (size, room, count) in [(3, 2, 12), (3, 14, 12), (5, 7, 8)] {
        check_many(count, |rng| Geometry {
            channels: pair(rng, 17, 36),
            images: rng.random_range(2..=5),
            ..Geometry::square(size, room, rng)
        });
    }
    for size in [3, 5] {
        let large =
            |geometry| Geometry { images: 5, channels: [24, 17], sides: [21, 26], ..geometry };
        check_many(1, |rng| large(Geometry::square(size, 0, rng)));
    }
}

#[test]
fn pooling_with_any_window() {
    let mut rng = Generator::seed_from_u64(7);
    for _ in 0..200 {
        let (size, stride) = (pair(&mut rng, 1, 4), pair(&mut rng, 1, 3));
        let padding = size.map(|size| rng.random_range(0..=size / 2));
        let window = Window { size, stride, padding, dilation: [1; 2] };
        let channels = [rng.random_range(1..=20); 2];
        let geometry = Geometry { channels, ..Geometry::around(window, 6, &mut rng) };
        let [x, dy] = geometry.input_and_output_gradient();
        // Few distinct values make many ties.
        let x = x.mapv(|x| (3.0 * x).round() + 0.25);

        let max = MaxPool2d::new(size).stride(stride).padding(padding);
        let mean = AvgPool2d::new(size).stride(stride).padding(padding);
        for (is_max, y, gradients) in [
            (true, max.apply(&[&x]), max.gradients(&[&x], &dy)),
            (false, mean.apply(&[&x]), mean.gradients(&[&x], &dy)),
        ] {
            let ([expected, dx], case) =
                (pool(&window, is_max, [x.view(), dy.view()]), format!("{geometry:?}"));
            assert_close(&case, &y.unwrap(), &expected, TOLERANCE);
            assert_close(&case, &gradients.unwrap().inputs[0], &dx, TOLERANCE);
        }
    }
}
