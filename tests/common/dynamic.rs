//! Networks whose layers compute extents.

use gemmnet::layer::{
    Activation, Concat, Constant, Conv2d, Expand, Extent, MaxPool2d, Reshape, Slice, Upsample,
};
use gemmnet::network::{GraphBuilder, NodeId};
use gemmnet::{Init, Network, Shape};

/// Makes a U-Net of two levels. `crop` cuts an enlarged image to the size of the one that it joins.
pub fn unet(
    sides: [usize; 2],
    crop: impl Fn(&mut GraphBuilder, NodeId, NodeId, usize) -> NodeId,
) -> Network {
    let mut graph = Network::graph();
    let conv = |graph: &mut GraphBuilder, inputs: usize, x: NodeId| {
        let z = graph.add(Conv2d::new(inputs, 4, 3).same_padding(), &[x]);
        graph.add(Activation::Tanh, &[z])
    };
    let image = graph.input("image", &[1, sides[0], sides[1]]);
    let mut x = conv(&mut graph, 1, image);
    let mut skips = Vec::new();
    for _ in 0..2 {
        skips.push(x);
        let pooled = graph.add(MaxPool2d::new(2).ceil_mode(), &[x]);
        x = conv(&mut graph, 4, pooled);
    }
    for (level, &skip) in skips.iter().enumerate().rev() {
        let enlarged = graph.add(Upsample::nearest(2), &[x]);
        let cropped = crop(&mut graph, enlarged, skip, level);
        let joined = graph.add(Concat::new(1), &[cropped, skip]);
        x = conv(&mut graph, 8, joined);
    }
    let logits = graph.add(Conv2d::new(4, 2, 1), &[x]);
    graph.output("logits", logits);
    graph.build().unwrap()
}

pub fn unet_of_any_size() -> Network {
    unet([Shape::ANY; 2], |graph, x, skip, _| {
        [2, 3]
            .into_iter()
            .fold(x, |x, axis| graph.add(Slice::between(axis, 0, Extent::of(1, axis)), &[x, skip]))
    })
}

/// Takes (B, T, 2). It puts a learned token first, keeps some steps, and lays those out as (B, 2, n).
pub fn with_every_operator() -> Network {
    let mut graph = Network::graph();
    let x = graph.input("x", &[Shape::ANY, 2]);
    graph.name_axes(x, &["steps"]);
    let token = graph.add_named("token", Constant::new(&[1, 2], Init::Normal(1.0)), &[]);
    let tokens = graph.add(Expand::to([Extent::of(1, 0), 1.into(), 2.into()]), &[token, x]);
    let joined = graph.add(Concat::new(1), &[tokens, x]);
    let steps = || Extent::of(1, 1);
    // Both ends divide a negative number, where rounding down differs from rounding towards zero.
    let start = ((0 - steps()) % 3).min(1);
    let end = (-1 * ((0 - steps()) / 2) + 2).max(2).min(Extent::of(0, 1));
    let kept = graph.add(Slice::between(1, start, end), &[joined, x]);
    let y = graph.add(Reshape::to([Extent::of(0, 0), 2.into(), Extent::of(0, 1)]), &[kept]);
    graph.output("y", y);
    graph.build().unwrap()
}
