//! A last product with very many outputs, such as a language model's. It runs forward, through its
//! loss and backward a block of rows at a time, so that the logits of all rows never exist at once.

use super::MIN_VALUES_OF_A_STAGE;
use crate::array::Shape;
use crate::error::Result;
use crate::graph::{BatchUse, Executor, Graph, Keep, Request};
use crate::layer::{Blob, Mode, Stepping};
use crate::loss::{Loss, OutputShape, Targets};
use crate::memory::{Buffer, as_matrix, as_matrix_mut, reserve};
use crate::param::ParamGradient;
use crate::train::problem::seed::seed;

/// With fewer rows than this, a block would spend its time reading the weight and its gradient.
const MIN_BLOCK_ROWS: usize = 256;

#[derive(Clone, Copy)]
pub(in crate::train) struct Head {
    pub node: usize,
    /// The node whose rows of features it multiplies.
    pub input: usize,
    pub classes: usize,
}

/// The plan and the values of a block, kept from one step to the next.
#[derive(Debug, Default)]
pub(in crate::train) struct HeadMemory {
    pub executor: Executor,
    /// The rows of the pass that count in the loss. Padding is not among them.
    rows: Vec<usize>,
    features: Buffer,
    targets: Buffer,
    weights: Buffer,
    loss_gradient: Buffer,
}

/// One loss of a head, over one pass.
pub(in crate::train) struct HeadLoss<'a> {
    pub loss: &'a dyn Loss,
    pub targets: Targets<'a>,
    /// The factor on the gradient of the loss's sum.
    pub scale: f32,
    /// The values of the head's input.
    pub features: Blob<'a>,
}

/// What the blocks of a pass add up to.
#[derive(Default)]
pub(in crate::train) struct HeadTotals {
    /// The sum of the loss.
    pub sum: f64,
    pub multiplications: u64,
}

impl Head {
    /// Returns the head at a node, if that multiplies each row of its input by a weight and gives
    /// enough values to be worth a stage.
    pub fn at(graph: &Graph, shapes: &[Shape], node: usize) -> Option<Self> {
        let nodes = &graph.wiring.nodes;
        let layer = &graph.layer_of(&nodes[node])?.layer;
        let (&input, weights) = nodes[node].inputs.split_first()?;
        let operands: Vec<_> = nodes[node].inputs.iter().map(|&input| shapes[input]).collect();
        let has_rows = |&node: &usize| nodes[node].batch_use != BatchUse::Unbatched;
        let is_product = layer.multiplications(&operands) > 0
            && layer.stepping(&operands) == Stepping::Alone
            && layer.keeps_rows_apart()
            && has_rows(&input)
            && !weights.iter().any(has_rows);
        let (rows, classes) = shapes[node].matrix();
        let head = Self { node, input, classes };
        let is_wide = classes > shapes[input].matrix().1 && rows > head.block_rows();
        (is_product && is_wide).then_some(head)
    }

    fn block_rows(self) -> usize {
        (MIN_VALUES_OF_A_STAGE / self.classes.max(1)).max(MIN_BLOCK_ROWS)
    }

    /// Adds to the gradients of the head's parameters, and writes the rows of its input's gradient
    /// that count, if that is wanted.
    pub fn learn(
        self,
        graph: &Graph,
        memory: &mut HeadMemory,
        loss: &HeadLoss<'_>,
        mode: &Mode,
        params: &mut [ParamGradient],
        input_gradient: &mut [f32],
    ) -> Result<HeadTotals> {
        let request = Request {
            keep: Keep::ForBackward { streams: false },
            training: true,
            supplied: &[self.input],
            wanted: &[self.node],
        };
        memory.executor.plan(graph, request)?;
        memory.choose_rows(loss)?;
        let width = loss.features.shape.matrix().1;
        let mut totals = HeadTotals::default();
        for first in (0..memory.rows.len()).step_by(self.block_rows()) {
            let count = self.block_rows().min(memory.rows.len() - first);
            memory.gather(loss, first, count)?;
            totals.sum += self.learn_block(graph, memory, loss, mode, params)?;
            totals.multiplications += memory.executor.step_cost(graph).step();
            let slopes = memory.executor.gradients.written(self.input).unwrap_or_default();
            for (&row, slope) in memory.rows[first..].iter().zip(slopes.chunks_exact(width)) {
                input_gradient[row * width..][..width].copy_from_slice(slope);
            }
        }
        Ok(totals)
    }

    fn learn_block(
        self,
        graph: &Graph,
        memory: &mut HeadMemory,
        loss: &HeadLoss<'_>,
        mode: &Mode,
        params: &mut [ParamGradient],
    ) -> Result<f64> {
        let HeadMemory { executor, features, targets, weights, loss_gradient, .. } = memory;
        let rows = weights.values().len();
        // The block stands in for the positions of one example.
        let mut shape = *loss.features.shape;
        for axis in 0..shape.len() - 1 {
            shape = shape.with_extent(axis, if axis + 2 == shape.len() { rows } else { 1 })?;
        }
        executor.current_plan().fit_shapes(graph, |_| Ok(shape))?;
        executor.forward(graph, features, mode)?;
        executor.start_backward(graph, false);

        let dim = (rows, self.classes);
        let output = OutputShape::new(Shape::new(&[rows, self.classes])?, None);
        let mut no_copy = Buffer::default();
        let weights = Some(weights.values());
        let targets = Targets::new(output, targets.values(), weights, &mut no_copy, mode.threads)?;
        let slope = loss_gradient.resize(rows * self.classes, "a block of logits")?;
        let logits = executor.values(&graph.layers, features).of(self.node).values;
        let sum = loss.loss.sum(as_matrix(logits, dim), &targets, as_matrix_mut(slope, dim));
        if let Some(sink) = executor.seed(graph, self.node)? {
            seed(mode.threads, sink, slope, loss.scale);
        }
        executor.backward(graph, features, mode, params)?;
        Ok(sum)
    }
}

impl HeadMemory {
    fn choose_rows(&mut self, loss: &HeadLoss<'_>) -> Result<()> {
        let (rows, columns) = loss.targets.values().dim();
        let target = |row: usize| &loss.targets.flat()[row * columns..][..columns];
        let counts =
            |&row: &usize| loss.targets.weight(row) != 0.0 && loss.loss.counts(target(row));
        self.rows.clear();
        reserve(&mut self.rows, rows, "the rows of a head")?;
        self.rows.extend((0..rows).filter(counts));
        Ok(())
    }

    /// Copies the features, targets and weights of some of the chosen rows.
    fn gather(&mut self, loss: &HeadLoss<'_>, first: usize, count: usize) -> Result<()> {
        let rows = &self.rows[first..][..count];
        gather_rows(
            &mut self.features,
            loss.features.values,
            loss.features.shape.matrix().1,
            rows,
        )?;
        gather_rows(&mut self.targets, loss.targets.flat(), loss.targets.values().ncols(), rows)?;
        let weights = self.weights.resize(count, "a block of weights")?;
        weights.iter_mut().zip(rows).for_each(|(weight, &row)| *weight = loss.targets.weight(row));
        Ok(())
    }
}

fn gather_rows(to: &mut Buffer, from: &[f32], width: usize, rows: &[usize]) -> Result<()> {
    let to = to.resize(rows.len() * width, "a block of rows")?;
    for (place, &row) in rows.iter().enumerate() {
        to[place * width..][..width].copy_from_slice(&from[row * width..][..width]);
    }
    Ok(())
}
