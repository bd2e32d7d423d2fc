//! A learned bias of attention, in which distant steps share their values.

use crate::array::Shape;
use crate::error::{Error, Result};
use crate::layer::{
    Backward, BackwardReads, Forward, Layer, Param, Properties, Record, WEIGHT, basics, exactly,
    is_default, record,
};
use crate::onnx::{OnnxOperands, Program};
use crate::param::Init;

/// No published model's buckets reach a hundredth as far.
const MAX_DISTANCE: usize = 1 << 16;

/// Gives the input for [`Attention::relative_bias`](crate::layer::Attention::relative_bias) from a
/// table `weight` of (buckets, heads), as MPNet and T5 do. It has no inputs.
///
/// The first half of the buckets is for keys up to the query's own, and the second for later ones.
/// Half of each holds one distance apiece, and the rest grow logarithmically up to `max_distance`.
#[derive(Clone, Debug)]
pub struct RelativeBias {
    heads: usize,
    buckets: usize,
    max_distance: usize,
    causal: bool,
    params: [Param; 1],
}

impl RelativeBias {
    /// Makes a table that starts standard normal. MPNet and T5 have 32 buckets, up to 128 steps.
    pub fn new(heads: usize, buckets: usize, max_distance: usize) -> Self {
        let params = [Param::new("weight", &[buckets, heads], Init::Normal(1.0))];
        Self { heads, buckets, max_distance, causal: false, params }
    }

    /// Gives all buckets to the keys up to the query's own, as T5's decoder does.
    pub fn causal(self) -> Self {
        Self { causal: true, ..self }
    }

    /// Returns the number of buckets for the keys on one side of a query.
    fn buckets_per_side(&self) -> usize {
        if self.causal { self.buckets } else { self.buckets / 2 }
    }

    fn columns(&self) -> usize {
        2 * self.max_distance + 1
    }

    /// Returns the bucket of a column of the output, whose middle is the query's own step.
    fn bucket(&self, column: usize) -> usize {
        let is_later = column > self.max_distance;
        if is_later && self.causal {
            return 0;
        }
        let side = self.buckets_per_side();
        let exact = side / 2;
        let first = if is_later { side } else { 0 };
        let distance = column.abs_diff(self.max_distance);
        if distance < exact {
            return first + distance;
        }
        let ratio = |distance: usize| (distance as f64 / exact as f64).ln();
        let share = ratio(distance) / ratio(self.max_distance);
        // A distance right on a border belongs to the later bucket, however the logarithms round.
        let beyond = (share * (side - exact) as f64 + 1e-9) as usize;
        first + (exact + beyond).min(side - 1)
    }
}

impl Layer for RelativeBias {
    basics!("RelativeBias", params);

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let [] = exactly(inputs)?;
        if self.buckets < 4 {
            return Err(Error::setting("buckets", "at least 4", self.buckets));
        }
        let exact = self.buckets_per_side() / 2;
        if !(exact + 1..=MAX_DISTANCE).contains(&self.max_distance) {
            let expected = format!("above the {exact} exact buckets, and at most {MAX_DISTANCE}");
            return Err(Error::setting("the largest distance", expected, self.max_distance));
        }
        Shape::new(&[self.heads, self.columns()])
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let table = self.params[WEIGHT].value();
        for column in 0..self.columns() {
            let biases = pass.output[column..].iter_mut().step_by(self.columns());
            biases.zip(table.row(self.bucket(column))).for_each(|(bias, value)| *bias = *value);
        }
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let dy = pass.output_gradient;
        let Some(mut dw) = pass.param_gradient(WEIGHT) else { return Ok(()) };
        for column in 0..self.columns() {
            let dy = dy[column..].iter().step_by(self.columns());
            dw.row_mut(self.bucket(column)).iter_mut().zip(dy).for_each(|(dw, dy)| *dw += dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().backward_reads(BackwardReads::Nothing)
    }

    fn record(&self) -> Result<Record> {
        let Self { heads, buckets, max_distance, causal, .. } = *self;
        Record::new(&RelativeBiasRecord { heads, buckets, max_distance, causal })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let buckets: Vec<_> =
            (0..self.columns()).map(|column| self.bucket(column) as i64).collect();
        let buckets = onnx.integers(&buckets);
        let by_distance = onnx.op("Gather", &[node.params[WEIGHT], &buckets]);
        Ok(onnx.transposed(&by_distance, 2))
    }
}

record! {
    RelativeBiasRecord("relative_bias") {
        heads: usize,
        buckets: usize,
        max_distance: usize,
        #[serde(default, skip_serializing_if = "is_default")]
        causal: bool,
    } => RelativeBias { causal, ..RelativeBias::new(heads, buckets, max_distance) }
}
