//! Numbering the tokens of a sequence that are not padding.

use super::positions::check_positions;
use crate::array::Shape;
use crate::array::indices::FIRST_LONG;
use crate::error::{Error, Result};
use crate::layer::{
    Backward, BackwardReads, Forward, Layer, Operand, Properties, Record, Stepping, basics,
    exactly, record,
};
use crate::onnx::{Element, OnnxOperands, Program};

/// Turns (B, T) tokens into their rows in an [`Embedding`](crate::layer::Embedding) of positions, as
/// RoBERTa numbers them. Padding gets its own token's number, and the other tokens count on from it.
///
/// ```
/// use gemmnet::layer::{Layer, PositionIds};
/// use gemmnet::ndarray::array;
///
/// let positions = PositionIds::new(514, 1).apply(&[&array![[1, 70, 9, 1, 5]]])?;
/// assert_eq!(positions, array![[1.0, 2.0, 3.0, 1.0, 4.0]].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct PositionIds {
    rows: usize,
    padding: usize,
}

impl PositionIds {
    /// Makes a layer for a table of so many rows, and for this token of padding.
    pub fn new(rows: usize, padding: usize) -> Self {
        Self { rows, padding }
    }

    fn max_steps(&self) -> usize {
        self.rows.saturating_sub(self.padding).saturating_sub(1)
    }
}

impl Layer for PositionIds {
    basics!("PositionIds");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        if self.max_steps() == 0 || self.rows > FIRST_LONG {
            let expected = format!("above the padding token + 1, and at most {FIRST_LONG}");
            return Err(Error::setting("the rows of the positions", expected, self.rows));
        }
        let [tokens] = exactly(inputs)?;
        if tokens.len() != 2 {
            return Err(Error::shape("tokens", "(B, T)", tokens));
        }
        check_positions(tokens[1], self.max_steps())?;
        Shape::new(&tokens[..])
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &[Operand::Index("tokens")]
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let padding = self.padding as f32;
        let tokens = pass.node.sequences(0);
        for (sequence, rows) in pass.node.borders(0).iter().enumerate() {
            // A cache holds the last position that was given out.
            let cached = pass.caches.as_ref().and_then(|caches| caches.last_state(sequence));
            let mut last = cached.map_or(padding, |state| state[0]);
            for (position, &token) in pass.output[rows].iter_mut().zip(tokens.of(sequence)) {
                last += f32::from(token != padding);
                *position = if token == padding { padding } else { last };
                if let Some(caches) = &mut pass.caches {
                    caches.push_state(sequence, &[last])?;
                }
            }
        }
        Ok(())
    }

    fn backward(&self, _pass: &mut Backward<'_>) -> Result<()> {
        Ok(())
    }

    fn properties(&self) -> Properties<'_> {
        let properties = Properties::new().stops_gradient().backward_reads(BackwardReads::Nothing);
        properties.max_steps(Some(self.max_steps()))
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Cached
    }

    fn record(&self) -> Result<Record> {
        Record::new(&PositionIdsRecord { rows: self.rows, padding: self.padding })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let padding = onnx.integer(self.padding as i64);
        let steps_axis = onnx.integer(1);
        let tokens = onnx.cast(node.inputs[0], Element::Int64);
        let is_padding = onnx.op("Equal", &[&tokens, &padding]);
        let is_counted = onnx.op("Not", &[&is_padding]);
        let is_counted = onnx.cast(&is_counted, Element::Int64);
        let counts = onnx.op("CumSum", &[&is_counted, &steps_axis]);
        let counts = onnx.op("Mul", &[&counts, &is_counted]);
        let positions = onnx.op("Add", &[&counts, &padding]);
        Ok(onnx.cast(&positions, Element::Float))
    }
}

record! {
    PositionIdsRecord("position_ids") {
        rows: usize,
        padding: usize,
    } => PositionIds::new(rows, padding)
}
