//! The backward pass, in which an item is a key head of an example.

use ndarray::{ArrayViewMut2, Axis};

use super::operands::{Columns, Heads};
use super::sizes::{Places, Sizes};
use super::{Attention, as_tile};
use crate::blas::{Items, Tile};
use crate::error::Result;
use crate::kernels::each;
use crate::layer::{Backward, Scratch};
use crate::memory::{Sink, as_matrix_mut};
use crate::threads::{Blocks, Threads};

/// What the gradients of all heads are made from.
struct Known<'a> {
    heads: &'a Heads<'a>,
    dy: &'a [f32],
    /// The weights that the forward pass has kept, if any.
    kept: &'a [f32],
    threads: Threads,
}

pub(super) fn backward(layer: &Attention, pass: &mut Backward<'_>) -> Result<()> {
    let node = pass.node;
    let Scratch { work: [angles, turned, spare], reordered: [shares, ..] } = &mut *pass.scratch;
    let heads = &Heads::new(layer, node, None, angles, turned)?;
    let threads = node.mode.threads;
    let known = Known { heads, dy: pass.output_gradient, kept: pass.saved.values(), threads };
    let places = Places::of(layer, node.inputs.len());
    let sizes = &heads.sizes;

    // Heads may share their bias, so each writes a share of its gradient, and those are added in order.
    let is_wanted = |&place: &usize| pass.sinks.nodes.is_wanted(node.inputs[place]);
    let bias = heads.bias.zip(places.bias.filter(is_wanted));
    let share_len = bias.map_or(0, |(bias, _)| bias.head_len());
    let shares_len = (sizes.examples * sizes.heads).saturating_mul(share_len);
    let shares = shares.resize(shares_len, "the bias's gradient")?;
    shares.fill(0.0);

    if places.is_fused {
        match pass.sinks.input(0) {
            None if bias.is_none() => {}
            Some(Sink { values, accumulate: false }) => {
                known.differentiate(side_by_side(sizes, values), shares)?;
            }
            sink => {
                let fused = spare.resize(node.input(0).values.len(), "the gradients")?;
                known.differentiate(side_by_side(sizes, fused), shares)?;
                if let Some(sink) = sink {
                    each!(sink, [fused] => fused);
                }
            }
        }
    } else {
        // The three may be one node, so their gradients cannot be written in place together.
        let dims = [0, 1, 2].map(|index| node.input(index).shape.matrix());
        let lens = dims.map(|dim| dim.0 * dim.1);
        let (dq, rest) = spare.resize(lens.iter().sum(), "the gradients")?.split_at_mut(lens[0]);
        let (dk, dv) = rest.split_at_mut(lens[1]);
        let gradients =
            [as_matrix_mut(dq, dims[0]), as_matrix_mut(dk, dims[1]), as_matrix_mut(dv, dims[2])];
        known.differentiate(gradients, shares)?;
        for (index, gradient) in [dq, dk, dv].into_iter().enumerate() {
            if let Some(sink) = pass.sinks.input(index) {
                each!(sink, [gradient] => gradient);
            }
        }
    }
    if let Some((bias, place)) = bias
        && let Some(sink) = pass.sinks.input(place)
    {
        bias.add_shares(sink.into_sum(), shares, sizes.heads);
    }
    Ok(())
}

/// Cuts the gradient of a fused input into those of its queries, keys and values.
fn side_by_side<'a>(sizes: &Sizes, fused: &'a mut [f32]) -> [ArrayViewMut2<'a, f32>; 3] {
    let [q, k, v] = sizes.row_widths();
    let dim = (fused.len() / (q + k + v), q + k + v);
    let (dq, rest) = as_matrix_mut(fused, dim).split_at(Axis(1), q);
    let (dk, dv) = rest.split_at(Axis(1), k);
    [dq, dk, dv]
}

impl Known<'_> {
    /// Overwrites the gradients of the queries, keys and values, and adds to each head's share of the
    /// bias's, unless `shares` is empty.
    fn differentiate(
        &self,
        gradients: [ArrayViewMut2<'_, f32>; 3],
        shares: &mut [f32],
    ) -> Result<()> {
        let all = self.heads;
        let Sizes { examples, queries, keys, heads, key_heads, width, value_width } = all.sizes;
        let group = heads / key_heads;
        let dy = Columns::whole(self.dy, all.query_borders, heads * value_width);
        let kept_len = self.kept.len() / (examples * heads);
        let share_len = shares.len() / (examples * heads);
        let [dq, dk, dv] = gradients;
        let blocks = [
            Blocks::new(dq.reborrow(), all.query_borders, group * width),
            Blocks::new(dk.reborrow(), all.key_borders, width),
            Blocks::new(dv.reborrow(), all.key_borders, value_width),
        ];
        let items = Items {
            count: examples * key_heads,
            work: all.work().saturating_mul(3),
            scratch: 2 * all.block_len(),
        };
        items.run(self.threads, (blocks, shares), |item, outputs| {
            let (blocks, shares) = outputs;
            let [mut dq, mut dk, mut dv] = blocks.map(as_tile);
            let example = item.index / key_heads;
            let first_head = item.index % key_heads * group;
            dk.runs().chain(dv.runs()).for_each(|run| run.fill(0.0));
            for (member, head) in (first_head..first_head + group).enumerate() {
                let columns = member * width..(member + 1) * width;
                let dq = dq.tile(&Tile { rows: 0..dq.dim().0, columns });
                all.head(example, head).backward(
                    item.caller,
                    item.scratch,
                    dy.head(example, head, value_width),
                    &self.kept[(example * heads + head) * kept_len..][..kept_len],
                    [dq, dk.reborrow(), dv.reborrow()],
                    &mut shares[member * share_len..][..share_len],
                );
            }
            if let Some(rotation) = all.rotation {
                rotation.turn_back(dq, queries);
                rotation.turn_back(dk, keys);
            }
        })
    }
}
