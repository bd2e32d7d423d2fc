//! Adding up or averaging values by an input of indices.

use super::indexing::{Indexing, export_shape_with, export_with_axes, index_count};
use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::{
    Backward, BackwardReads, Forward, Layer, Operand, Properties, Record, Stepping, ValueEffect,
    basics, delegate_layer, exactly, record,
};
use crate::onnx::Setting::{Int, Text};
use crate::onnx::{Element, OnnxOperands, Program};

/// Adds each place along one axis of its first input to the place that its second input names, as
/// `index_add` and `scatter_add` do on zeros.
///
/// The indices have any of the shapes that [`Gather`](crate::layer::Gather) takes, with one for each
/// place on the axis.
///
/// ```
/// use gemmnet::layer::{Layer, ScatterAdd};
/// use gemmnet::ndarray::array;
///
/// let totals = ScatterAdd::new(1, 3).apply(&[&array![[1.0, 2.0, 4.0]], &array![2, 0, 2]])?;
/// assert_eq!(totals, array![[2.0, 0.0, 5.0]].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ScatterAdd(Scatter);

/// Averages the places along one axis of its first input that have the same index in its second. A
/// segment that no index names is 0. The inputs are those of [`ScatterAdd`].
#[derive(Clone, Copy, Debug)]
pub struct SegmentMean(Scatter);

delegate_layer!(ScatterAdd, SegmentMean);

impl ScatterAdd {
    /// Makes a layer whose output has so many `places` on `axis`. Axis 0 is the batch.
    pub fn new(axis: usize, places: usize) -> Self {
        Self(Scatter { axis, places: Some(places), averages: false })
    }

    /// Makes a layer whose output has as many places on `axis` as a third input, such as the nodes of
    /// a graph of any size.
    pub fn like(axis: usize) -> Self {
        Self(Scatter { axis, places: None, averages: false })
    }
}

impl SegmentMean {
    /// Makes a layer whose output has so many `segments` on `axis`. Axis 0 is the batch.
    pub fn new(axis: usize, segments: usize) -> Self {
        Self(Scatter { axis, places: Some(segments), averages: true })
    }

    /// Makes a layer whose output has as many segments on `axis` as a third input has places there.
    pub fn like(axis: usize) -> Self {
        Self(Scatter { axis, places: None, averages: true })
    }
}

#[derive(Clone, Copy, Debug)]
struct Scatter {
    axis: usize,
    /// Without this, a third input gives the extent.
    places: Option<usize>,
    averages: bool,
}

impl Scatter {
    fn places(&self, inputs: &[Shape]) -> Result<usize> {
        if let Some(places) = self.places {
            return exactly::<2>(inputs).map(|_| places);
        }
        let [_, _, like] = exactly(inputs)?;
        let missing = || Error::shape("third input", format!("an axis {}", self.axis), like);
        like.get(self.axis).copied().ok_or_else(missing)
    }
}

impl Layer for Scatter {
    basics!();

    fn kind(&self) -> &'static str {
        if self.averages { "SegmentMean" } else { "ScatterAdd" }
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let places = self.places(inputs)?;
        let values = inputs[0];
        if index_count(&values, &inputs[1], self.axis)? != values[self.axis] {
            let expected = format!("one for each place on axis {} of {values}", self.axis);
            return Err(Error::shape("indices", expected, inputs[1]));
        }
        values.with_extent(self.axis, places)
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &[Operand::Real("values"), Operand::Index("indices"), Operand::Shape("like")]
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let indexing = Indexing::new(pass.node.input(1), pass.shape, self.axis)?;
        let parallel = pass.parallel();
        let scratch = &mut pass.scratch.work[0];
        indexing.scatter(
            parallel,
            pass.node.input(0).values,
            (&mut *pass.output).into(),
            scratch,
        )?;
        if self.averages { indexing.divide_by_counts(pass.output, scratch) } else { Ok(()) }
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let indexing = Indexing::new(pass.node.input(1), pass.output.shape, self.axis)?;
        let parallel = pass.parallel();
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        let mut dy = pass.output_gradient;
        if self.averages {
            let [shares, counts, _] = &mut pass.scratch.work;
            let shares = shares.resize(dy.len(), "the gradient of a mean")?;
            shares.copy_from_slice(dy);
            indexing.divide_by_counts(shares, counts)?;
            dy = shares;
        }
        indexing.gather(parallel, dy, dx);
        Ok(())
    }

    fn mixes_rows(&self, _inputs: &[Shape]) -> bool {
        self.axis == 0
    }

    fn properties(&self) -> Properties<'_> {
        let effect = if self.averages { ValueEffect::Keeps } else { ValueEffect::Rescales };
        Properties::new().values(effect).backward_reads(BackwardReads::Inputs)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::along(self.axis)
    }

    fn record(&self) -> Result<Record> {
        let Self { axis, places, averages } = *self;
        Record::new(&ScatterRecord { axis, places, averages })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let x = node.inputs[0];
        let axis = self.axis as i64;
        let places = match self.places {
            Some(places) => onnx.integers(&[places as i64]),
            None => {
                let extent = onnx.extent(node.inputs[2], axis);
                onnx.unsqueezed(&extent, &[0])
            }
        };
        let input_shape = onnx.op("Shape", &[x]);
        let output_shape = export_shape_with(onnx, x, self.axis, &places);
        let indices = onnx.cast(node.inputs[1], Element::Int64);
        let indices = export_with_axes(onnx, &indices, node.ranks[1], node.ranks[0], self.axis);
        let indices = onnx.op("Expand", &[&indices, &input_shape]);
        let zeros = onnx.op("ConstantOfShape", &[&output_shape]);
        let add_up = |onnx: &mut Program, values: &str| {
            let settings = [("axis", Int(axis)), ("reduction", Text("add"))];
            onnx.op_with("ScatterElements", &[&zeros, &indices, values], settings)
        };
        let sums = add_up(onnx, x);
        if !self.averages {
            return Ok(sums);
        }
        let one = onnx.floats(&[], &[1.0]);
        let ones = onnx.op("Expand", &[&one, &input_shape]);
        let counts = add_up(onnx, &ones);
        let counts = onnx.op("Max", &[&counts, &one]);
        Ok(onnx.op("Div", &[&sums, &counts]))
    }
}

record! {
    ScatterRecord("scatter") { axis: usize, places: Option<usize>, averages: bool }
        => Scatter { axis, places, averages }
}
