//! Free axes that vary apart, and layers that compute extents.

use gemmnet::check::GradientCheck;
use gemmnet::layer::{Add, Attention, Expand, Extent, Layer, Mean, Reshape, Slice};
use gemmnet::loss::{CrossEntropy, Mse};
use gemmnet::ndarray::{Array2, Array3, Axis, IxDyn, concatenate, s};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Result, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, assert_same_bits, random};
use crate::dynamic::{unet, unet_of_any_size, with_every_operator};

/// Lets the target attend to the source. The three names are for the target, the source and its mask.
fn cross_attention(attention: Attention, names: Option<[&str; 3]>) -> Result<Network> {
    let mut graph = Network::graph();
    let target = graph.input("target", &[Shape::ANY, 4]);
    let source = graph.input("source", &[Shape::ANY, 4]);
    let mask = graph.input("mask", &[Shape::ANY]);
    for (input, name) in [target, source, mask].into_iter().zip(names.into_iter().flatten()) {
        graph.name_axes(input, &[name]);
    }
    let y = graph.add_named("cross", attention, &[target, source, source, mask]);
    graph.output("y", y);
    graph.build()
}

#[test]
fn source_and_target_lengths_vary_independently() {
    let net = cross_attention(Attention::new(1), Some(["target", "source", "source"])).unwrap();
    let net = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    let mut workspace = Workspace::new();
    for (targets, sources) in [(3, 7), (7, 3), (1, 5), (4, 4)] {
        let target = random((1, targets, 4), 1);
        let source = random((1, sources, 4), 2);
        let mask = Array2::<f32>::ones((1, sources));
        let inputs = [("target", &target as _), ("source", &source as _), ("mask", &mask as _)];
        let found = net.predict_named_with(&mut workspace, &inputs).unwrap().get("y").unwrap();

        let keys = source.index_axis(Axis(0), 0);
        let scores = (target.index_axis(Axis(0), 0).dot(&keys.t()) / 2.0).exp();
        let expected = (&scores / &scores.sum_axis(Axis(1)).insert_axis(Axis(1))).dot(&keys);
        assert_close("y", &found, &expected.insert_axis(Axis(0)), 1e-6);
    }

    let x = random((2, 5, 4), 1);
    let mask = Array2::<f32>::ones((2, 4));
    let expected = ["axis `source` of input `mask`", "5, as in input `source`", "4"];
    assert_refused(
        net.predict_named(&[("target", &x), ("source", &x), ("mask", &mask)]),
        &expected,
    );
    let data = Dataset::builder().input("target", &x).input("source", &x).input("mask", &mask);
    let data = data.target("y", &x).build().unwrap();
    assert_refused(Trainer::new(Mse::new(), Adam::new(0.1)).evaluate(&net, &data), &expected);
}

#[test]
fn cross_attention_does_not_pass_for_self_attention() {
    // The queries are steps. The keys are steps too if the words are averaged away, and else words.
    let next_step = |averaged_axis: usize| {
        let mut graph = Network::graph();
        let x = graph.input("x", &[Shape::ANY, Shape::ANY, 4]);
        let queries = graph.add(Mean::new(2), &[x]);
        let keys = graph.add(Mean::new(averaged_axis), &[x]);
        let y = graph.add_named("attention", Attention::new(1).causal(), &[queries, keys, keys]);
        graph.output("y", y);
        graph.build()?.predict_next(&mut Workspace::new(), &random((1, 3, 3, 4), 1)).map(drop)
    };
    next_step(2).unwrap();
    assert_refused(next_step(1), &["layer `attention`", "earlier steps"]);
}

#[test]
fn axes_that_a_layer_ties_cannot_have_different_names() {
    let apart = cross_attention(Attention::new(1), Some(["target", "source", "mask"]));
    assert_refused(apart, &["axis `source` cannot vary", "layer `cross`"]);
    assert!(cross_attention(Attention::new(1), None).is_ok());
    assert_refused(cross_attention(Attention::new(1), Some(["batch"; 3])), &["named `batch`"]);

    let misnamed = |pick: usize, names: &[&str]| {
        let mut graph = Network::graph();
        let x = graph.input("x", &[Shape::ANY]);
        let shift = graph.optional_input("shift", 0.0);
        let y = graph.add(Add::new(), &[x, shift]);
        graph.name_axes([x, shift, y][pick], names);
        graph.output("y", y);
        graph.build()
    };
    assert_refused(misnamed(0, &["height", "width"]), &["input `x`", "its 1 free axes"]);
    assert_refused(misnamed(1, &["steps"]), &["input `shift`", "follows"]);
    assert_refused(misnamed(2, &["steps"]), &["needs an input"]);
}

#[test]
fn a_unet_predicts_and_trains_at_any_size_as_one_built_for_that_size_does() {
    let free = Network::from_bytes(&unet_of_any_size().to_bytes().unwrap()).unwrap();
    for sides in [[32, 32], [30, 30], [17, 30]] {
        let mut fixed = unet(sides, |graph, x, _, level| {
            let kept = sides.map(|side| side.div_ceil(1 << level));
            let x = graph.add(Slice::new(2, ..kept[0]), &[x]);
            graph.add(Slice::new(3, ..kept[1]), &[x])
        });
        let images = random((3, 1, sides[0], sides[1]), 1);
        let logits = free.predict_named(&[("image", &images)]).unwrap();
        assert_eq!(logits["logits"].shape(), [3, 2, sides[0], sides[1]]);
        assert_eq!(free.predict(&images).unwrap(), fixed.predict(&images).unwrap());

        let labels = images.index_axis(Axis(1), 0).mapv(|pixel| usize::from(pixel > 0.0));
        let data = Dataset::new(&images, &labels).unwrap();
        let mut trained = free.clone();
        for net in [&mut trained, &mut fixed] {
            Trainer::new(CrossEntropy::new(), Adam::new(0.01)).epochs(2).fit(net, &data).unwrap();
        }
        assert_same_bits("after training", &trained, &fixed);
    }
}

#[test]
fn extents_follow_the_arithmetic_of_python() {
    let net = Network::from_bytes(&with_every_operator().to_bytes().unwrap()).unwrap();
    let token = net.params().next().unwrap().1.value().to_owned();
    for (rows, steps, kept) in [(2, 1, 1..2), (300, 3, 0..4), (2, 5, 1..5), (1, 9, 0..7)] {
        let x = random((rows, steps, 2), 1);
        let joined = concatenate![Axis(1), token.broadcast((rows, 1, 2)).unwrap(), x];
        let expected: Vec<_> = joined.slice(s![.., kept.clone(), ..]).iter().copied().collect();
        let expected = Array3::from_shape_vec((rows, 2, kept.len()), expected).unwrap();
        assert_eq!(net.predict_named(&[("x", &x)]).unwrap()["y"], expected.into_dyn());
    }
    GradientCheck::new().network(&net, &[("x", &random((2, 5, 2), 1))]).unwrap();
}

#[test]
fn expand_broadcasts_as_ndarray_does() {
    let like = random((2, 3, 70), 1);
    for shape in [&[70][..], &[3, 1], &[2, 1, 70], &[2, 1, 1], &[1], &[2, 3, 70]] {
        let x = random(IxDyn(shape), 2);
        let expand = Expand::to([0, 1, 2].map(|axis| Extent::of(1, axis)));
        assert_eq!(
            expand.apply(&[&x, &like]).unwrap(),
            x.broadcast(like.dim()).unwrap().into_dyn()
        );
        GradientCheck::new().layer(expand, &[&x, &like]).unwrap();
    }
}

#[test]
fn a_range_that_moves_with_the_batch_sees_the_whole_batch() {
    let rows = || Extent::of(0, 0);
    let column = Slice::between(1, rows() % 7, rows() % 7 + 1);
    let net = Network::sequential(&[7]).layer(column).build().unwrap();
    let x = random((300, 7), 1);
    assert_eq!(net.predict(&x).unwrap().column(0), x.column(300 % 7));
}

#[test]
fn extents_that_make_no_sense_are_refused() {
    let x = random((2, 6), 1);
    let width = || Extent::of(0, 1);
    let up_to = |end: Extent| Slice::between(1, 0, end).apply(&[&x]);
    assert_refused(up_to(width() + 1), &["at least 7 places"]);
    assert_refused(up_to(width() - 7), &["(Extent::of(0, 1) - 7)", "at least 0", "-1"]);
    assert_refused(up_to(width() / (width() - 6)), &["divides by zero"]);
    assert_refused(up_to(width() * i64::MAX), &["overflows"]);
    assert_refused(up_to(Extent::of(1, 1)), &["Extent::of(1, 1)", "an input with that axis"]);
    assert_refused(up_to((0..40).fold(width(), |sum, _| sum + 0)), &["depth", "at most 32"]);
    assert_refused(Reshape::to([width(), 3.into()]).apply(&[&x]), &["fill (6, 3)"]);
    assert_refused(Reshape::to([]).apply(&[&x]), &["at least one extent"]);
    assert_refused(Expand::to([4.into(), width()]).apply(&[&x]), &["broadcasts to (4, 6)"]);
    assert_refused(Expand::to([width()]).apply(&[]), &["number of inputs"]);
}
