//! Coded rows become one-hot, or fall into bins, only inside a batch.

use std::sync::Arc;

use super::variable::{Code, Variable, expand_row};
use crate::array::{ArrayShape, ReadRows, RowSelection, Scaling};
use crate::error::Result;

/// This matrix of inputs is stored as one code for each variable of a row.
pub struct CodedRows {
    pub variables: Arc<[Variable]>,
    pub codes: Vec<Code>,
    extents: [usize; 2],
}

impl CodedRows {
    pub fn new(variables: &Arc<[Variable]>, codes: Vec<Code>) -> Self {
        let extents = [codes.len() / variables.len(), variables.iter().map(Variable::width).sum()];
        Self { variables: Arc::clone(variables), codes, extents }
    }
}

impl ReadRows for CodedRows {
    fn extents(&self) -> ArrayShape<'_> {
        ArrayShape::Borrowed(&self.extents)
    }

    fn read(
        &self,
        rows: RowSelection<'_>,
        scaling: Option<&Scaling>,
        to: &mut [f32],
    ) -> Result<()> {
        let cells = self.variables.len();
        for (place, inputs) in to.chunks_exact_mut(self.extents[1]).enumerate() {
            expand_row(&self.variables, &self.codes[rows.get(place) * cells..][..cells], inputs);
        }
        if let Some(scaling) = scaling {
            scaling.apply(to);
        }
        Ok(())
    }

    fn read_exact(&self, row: usize, to: &mut [f64]) -> Result<()> {
        let mut inputs = vec![0.0; to.len()];
        self.read(RowSelection::Span(row..row + 1), None, &mut inputs)?;
        to.iter_mut().zip(inputs).for_each(|(to, input)| *to = input.into());
        Ok(())
    }
}
