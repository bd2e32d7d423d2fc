//! Attention's bias, scale and window.

use gemmnet::check::GradientCheck;
use gemmnet::layer::*;
use gemmnet::ndarray::{Array2, Array3, Array4, ArrayD, Axis, Ix4, s};
use gemmnet::{Init, Network, Shape, Workspace};

use crate::common::{assert_close, assert_refused, product_by_loops, random};
use crate::sequences::TOLERANCE;

const EXAMPLES: usize = 2;
const HEADS: usize = 4;
const WIDTH: usize = 3;
const SCALE: f32 = 0.8;

/// The inputs of four query heads that share two key heads, and the gradient of their output.
struct Case {
    q: Array3<f32>,
    k: Array3<f32>,
    v: Array3<f32>,
    mask: Array2<f32>,
    dy: Array3<f32>,
    causal: bool,
    window: Option<usize>,
}

impl Case {
    fn new(queries: usize, keys: usize, causal: bool) -> Self {
        Self {
            q: random((EXAMPLES, queries, HEADS * WIDTH), 1),
            k: random((EXAMPLES, keys, 2 * WIDTH), 2),
            v: random((EXAMPLES, keys, 2 * WIDTH), 3),
            mask: Array2::from_shape_fn((EXAMPLES, keys), |at| f32::from((at.0 + at.1) % 5 != 4)),
            dy: random((EXAMPLES, queries, HEADS * WIDTH), 4),
            causal,
            window: None,
        }
    }

    /// Compares the layer with plain loops in f64, in which `place` finds each score's bias.
    fn check(
        &self,
        layer: Attention,
        bias: &ArrayD<f32>,
        place: impl Fn([usize; 4]) -> Vec<usize>,
    ) {
        let queries = self.q.dim().1;
        let keys = self.k.dim().1;
        let mut y = Array3::<f64>::zeros(self.dy.dim());
        let [mut dq, mut dk, mut dv] = [&self.q, &self.k, &self.v].map(|x| Array3::zeros(x.dim()));
        let mut dbias = ArrayD::<f64>::zeros(bias.shape());
        for (example, head) in gemmnet::ndarray::indices((EXAMPLES, HEADS)) {
            let own = s![example, .., head * WIDTH..(head + 1) * WIDTH];
            let shared = s![example, .., head / 2 * WIDTH..(head / 2 + 1) * WIDTH];
            let [q, dy] = [&self.q, &self.dy].map(|x| x.slice(own).mapv(f64::from));
            let [k, v] = [&self.k, &self.v].map(|x| x.slice(shared).mapv(f64::from));
            let mut p = product_by_loops(q.view(), k.t()) * f64::from(SCALE);
            for ((query, key), p) in p.indexed_iter_mut() {
                let is_later = self.causal && key + queries > query + keys;
                let bias = f64::from(bias[&*place([example, head, query, key])]);
                let distance = (key + queries).abs_diff(query + keys);
                let is_near = self.window.is_none_or(|reach| distance <= reach);
                let is_seen = self.mask[[example, key]] == 1.0 && !is_later && is_near;
                *p = (*p + bias).exp() * f64::from(is_seen);
            }
            p /= &p.sum_axis(Axis(1)).mapv(|sum| sum.max(f64::MIN_POSITIVE)).insert_axis(Axis(1));
            let dp = product_by_loops(dy.view(), v.t());
            let ds = &p * (&dp - (&p * &dp).sum_axis(Axis(1)).insert_axis(Axis(1)));
            for ((query, key), ds) in ds.indexed_iter() {
                dbias[&*place([example, head, query, key])] += ds;
            }
            y.slice_mut(own).assign(&product_by_loops(p.view(), v.view()));
            dq.slice_mut(own).scaled_add(f64::from(SCALE), &product_by_loops(ds.view(), k.view()));
            dk.slice_mut(shared).scaled_add(f64::from(SCALE), &product_by_loops(ds.t(), q.view()));
            dv.slice_mut(shared).scaled_add(1.0, &product_by_loops(p.t(), dy.view()));
        }

        let layer = layer.key_heads(2).scale(SCALE);
        let layer = if self.causal { layer.causal() } else { layer };
        let layer = self.window.map_or(layer, |reach| layer.window(reach));
        let inputs = [&self.q as _, &self.k as _, &self.v as _, bias as _, &self.mask as _];
        let case = format!("{queries} by {keys}, {:?}", bias.shape());
        assert_close(&case, &layer.apply(&inputs).unwrap(), &y, TOLERANCE);
        let found = layer.gradients(&inputs, &self.dy).unwrap().inputs;
        for (found, expected) in
            found.iter().zip([dq.into_dyn(), dk.into_dyn(), dv.into_dyn(), dbias])
        {
            assert_close(&case, found, &expected, TOLERANCE);
        }
    }
}

#[test]
fn a_bias_broadcasts_and_gets_its_gradient() {
    for (queries, keys, causal) in [(5, 7, false), (70, 133, true)] {
        let case = Case::new(queries, keys, causal);
        for shape in [[2, 4, queries, keys], [1, 4, queries, keys], [2, 1, 1, keys]] {
            let place = |at: [usize; 4]| (0..4).map(|axis| at[axis] % shape[axis]).collect();
            case.check(Attention::new(HEADS).bias(), &random(shape, 5).into_dyn(), place);
        }
    }
}

#[test]
fn a_relative_bias_goes_by_distance_up_to_its_reach() {
    for (queries, keys, causal) in [(9, 9, false), (20, 6, false), (70, 133, true)] {
        let case = Case::new(queries, keys, causal);
        for (rows, reach) in [(4, 3), (1, 150)] {
            let place = |at: [usize; 4]| {
                let column = (at[3] + queries + reach).saturating_sub(at[2] + keys);
                vec![at[1] % rows, column.min(2 * reach)]
            };
            let bias = random((rows, 2 * reach + 1), 5).into_dyn();
            case.check(Attention::new(HEADS).relative_bias(), &bias, place);
        }
    }
}

#[test]
fn a_window_hides_the_keys_beyond_its_reach() {
    for (queries, keys, causal) in [(150, 150, false), (90, 6, false), (70, 133, true)] {
        for reach in [1, 20, usize::MAX] {
            let case = Case { window: Some(reach), ..Case::new(queries, keys, causal) };
            let full = random((1, 1, queries, keys), 5).into_dyn();
            case.check(Attention::new(HEADS).bias(), &full, |at| vec![0, 0, at[2], at[3]]);
            let place =
                |at: [usize; 4]| vec![0, (at[3] + queries + 3).saturating_sub(at[2] + keys).min(6)];
            case.check(Attention::new(HEADS).relative_bias(), &random((1, 7), 5).into_dyn(), place);
        }
    }
}

#[test]
fn a_window_with_dropout_has_the_gradients_of_finite_differences() {
    let layer = Attention::new(1).window(3).dropout(0.3);
    GradientCheck::new().layer(layer, &[&random((1, 70, 6), 1)]).unwrap();
}

/// The borders are those that transformers' `relative_position_bucket` gives.
#[test]
fn distances_share_buckets_as_in_mpnet_and_t5() {
    let mut layer = RelativeBias::new(1, 32, 128);
    layer.params_mut()[0].set(&Array2::from_shape_fn((32, 1), |at| at.0 as f32)).unwrap();
    let buckets = layer.apply(&[]).unwrap();
    let borders = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91];
    for distance in 1..=128 {
        let bucket = borders.iter().filter(|&&border| border <= distance).count() as f32;
        assert_eq!(buckets[[0, 128 - distance]], bucket, "{distance}");
        assert_eq!(buckets[[0, 128 + distance]], bucket + 16.0, "{distance}");
    }
    assert_eq!(buckets[[0, 128]], 0.0);
    assert_refused(RelativeBias::new(1, 3, 128).output_shape(&[]), &["buckets"]);
    assert_refused(RelativeBias::new(1, 32, 8).output_shape(&[]), &["distance", "found 8"]);
}

#[test]
fn a_bias_is_trained_behind_fused_inputs_that_want_no_gradient() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[Shape::ANY, 12]);
    let bias = graph.add_named("bias", Constant::new(&[2, 5], Init::Normal(1.0)), &[]);
    let layer = Attention::new(2).relative_bias().scale(2.0);
    let y = graph.add(layer, &[x, bias]);
    graph.output("y", y);
    let built = graph.build().unwrap();
    let folder = tempfile::tempdir().unwrap();
    built.save(folder.path().join("model.safetensors")).unwrap();
    let net = Network::load(folder.path().join("model.safetensors")).unwrap();

    let x = random((3, 6, 12), 1);
    let dy = random((3, 6, 4), 2);
    assert_eq!(net.predict(&x).unwrap(), built.predict(&x).unwrap());
    let mut workspace = Workspace::new();
    let mut gradients = gemmnet::Gradients::new();
    let pass = net.forward(&mut workspace, &x).unwrap();
    let pass = pass.backward(&net, &[("y", &dy)], &mut gradients).unwrap();
    let table = net.param("bias.weight").unwrap().value();
    let expected = layer.gradients(&[&x, &table], &dy).unwrap().inputs;
    assert_close("bias", &pass.gradient("bias").unwrap(), &expected[1], TOLERANCE);
}

#[test]
fn a_bias_and_a_scale_are_checked() {
    let x = random((2, 3, 12), 1);
    let layer = Attention::new(2);
    let wrong: Array4<f32> = random(Ix4(2, 2, 3, 4), 1);
    assert_refused(layer.bias().apply(&[&x, &wrong]), &["bias", "(2, 2, 3, 3)", "(2, 2, 3, 4)"]);
    assert_refused(layer.bias().apply(&[&x]), &["the bias"]);
    assert_refused(layer.relative_bias().apply(&[&x, &random((2, 4), 1)]), &["an odd number"]);
    assert_refused(layer.relative_bias().apply(&[&x, &random((3, 5), 1)]), &["(2, ", "(3, 5)"]);
    for scale in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        assert_refused(layer.scale(scale).apply(&[&x]), &["the scale"]);
    }
}
