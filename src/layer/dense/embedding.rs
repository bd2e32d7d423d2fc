//! A table of learned vectors.

use crate::array::{Shape, indices};
use crate::error::{Error, Result, require};
use crate::kernels::each;
use crate::layer::{
    AxisEffect, Backward, Blob, Forward, Layer, Operand, Param, Properties, Record, Stepping,
    WEIGHT, basics, is_default, record,
};
use crate::onnx::{Element, OnnxOperands, Program};
use crate::param::Init;

/// Replaces each index by that row of `weight`, so (B, …) becomes (B, …, width).
///
/// A table may have up to 2²⁹ rows. An index of 2²⁴ or more, which an `f32` would round, must come from
/// an array for an input that only lookups read, directly or through layers that only move values.
///
/// Only the rows that were looked up store a gradient. With plain SGD, AdaGrad or
/// [`Adam::lazy`](crate::optim::Adam::lazy), a step then touches no others.
///
/// Applied to no input, the layer gives its whole table, which is how
/// [`tied_head`](crate::network::GraphBuilder::tied_head) shares it.
#[derive(Clone, Debug)]
pub struct Embedding {
    entries: usize,
    width: usize,
    padding: Option<usize>,
    counts_back: bool,
    params: [Param; 1],
}

const MAX_ENTRIES: usize = indices::LIMIT;

impl Embedding {
    /// Makes a table of `entries` vectors, which start standard normal.
    pub fn new(entries: usize, width: usize) -> Self {
        let params = [Param::new("weight", &[entries, width], Init::Normal(1.0)).allow_narrow()];
        Self { entries, width, padding: None, counts_back: false, params }
    }

    /// Sets how the table starts.
    pub fn init(mut self, init: Init) -> Self {
        self.params[WEIGHT].init = init;
        self
    }

    /// Names a row that starts as zeros and gets no gradient from being looked up, as `padding_idx`.
    pub fn padding_index(self, index: usize) -> Self {
        self.with_padding(Some(index))
    }

    /// Lets a negative index count from the end of the table, as ONNX's Gather does.
    pub(crate) fn counting_back(self, counts_back: bool) -> Self {
        Self { counts_back, ..self }
    }

    /// Returns the row that a negative index stands for, if it stands for one.
    fn row_from_end(&self, index: f32) -> Option<usize> {
        let is_negative = self.counts_back && index < 0.0;
        let reach = self.entries.saturating_add(1).min(indices::FIRST_LONG);
        let distance = is_negative.then(|| require::index_below(-index, reach)).flatten()?;
        Some(self.entries - distance)
    }

    /// Iterates over the rows that checked indices stand for.
    fn rows<'a>(&'a self, values: &'a [f32]) -> impl ExactSizeIterator<Item = usize> + Clone + 'a {
        values.iter().map(|&index| self.row_from_end(index).unwrap_or(indices::decode(index)))
    }

    fn check(&self, input: Blob<'_>) -> Result<()> {
        let columns = input.shape.examples().1;
        let is_excused = |index| self.row_from_end(index).is_some();
        indices::check_unless(input.values, columns, self.entries, is_excused)
    }

    pub(crate) fn with_padding(self, padding: Option<usize>) -> Self {
        Self { padding, ..self }
    }
}

impl Layer for Embedding {
    basics!("Embedding", params);

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        if self.entries > MAX_ENTRIES {
            return Err(Error::setting("entries", format!("at most {MAX_ENTRIES}"), self.entries));
        }
        if let Some(index) = self.padding.filter(|&index| index >= self.entries) {
            return Err(Error::setting(
                "the padding index",
                format!("below {}", self.entries),
                index,
            ));
        }
        match inputs {
            [] => Shape::new(&[self.entries, self.width]),
            [indices] => Shape::joined(indices, &[self.width]),
            _ => Err(Error::shape("number of inputs", 1, inputs.len())),
        }
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &[Operand::Index("indices")]
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let table = &self.params[WEIGHT];
        if pass.input_count() == 0 {
            table.copy_rows(0..self.entries, pass.output);
            return Ok(());
        }
        let input = pass.node.input(0);
        self.check(input)?;
        table.copy_rows(self.rows(input.values), pass.output);
        Ok(())
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let dy = pass.output_gradient;
        if pass.input_count() == 1 {
            let places = self.rows(pass.node.input(0).values);
            let rows = places.map(|index| Some(index).filter(|_| Some(index) != self.padding));
            return pass.sinks.add_to_rows(WEIGHT, rows, dy);
        }
        if let Some(dw) = pass.sinks.param(WEIGHT) {
            each!(dw, [dy] => dy);
        }
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().axes(AxisEffect::MakesFeatures).table(self.entries)
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }

    fn record(&self) -> Result<Record> {
        Record::new(&EmbeddingRecord {
            entries: self.entries,
            width: self.width,
            padding_index: self.padding,
            counts_back: self.counts_back,
        })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let Some(indices) = node.inputs.first() else { return Ok(node.params[WEIGHT].to_owned()) };
        let indices = onnx.cast(indices, Element::Int64);
        Ok(onnx.op("Gather", &[node.params[WEIGHT], &indices]))
    }

    fn finish_init(&mut self) {
        if let Some(index) = self.padding.filter(|&index| index < self.entries) {
            self.params[WEIGHT].value_mut().row_mut(index).fill(0.0);
        }
    }
}

record! {
    EmbeddingRecord("embedding") {
        entries: usize,
        width: usize,
        #[serde(default, skip_serializing_if = "is_default")]
        padding_index: Option<usize>,
        #[serde(default, skip_serializing_if = "is_default")]
        counts_back: bool,
    } => Embedding::new(entries, width).with_padding(padding_index).counting_back(counts_back)
}
