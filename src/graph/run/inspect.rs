//! Any node's values and gradient in standard layout, for a caller to look at.

use super::executor::{Executor, StandardCopies};
use super::supply::Supply;
use crate::error::Result;
use crate::layer::Layout;
use crate::memory::filled;
use crate::threads::Threads;

impl Executor {
    /// Returns the values of a node, after a forward sweep that kept everything.
    pub fn standard_values<'a>(&'a self, node: usize, supply: &'a dyn Supply) -> Result<&'a [f32]> {
        self.in_standard_layout(node, self.values(&[], supply).of(node).values, &self.value_copies)
    }

    /// Returns the gradient of a node, if one reached it in a backward sweep that kept everything.
    pub fn standard_gradient(&self, node: usize) -> Option<Result<&[f32]>> {
        Some(self.in_standard_layout(node, self.gradients.written(node)?, &self.gradient_copies))
    }

    fn in_standard_layout<'a>(
        &self,
        node: usize,
        values: &'a [f32],
        copies: &'a StandardCopies,
    ) -> Result<&'a [f32]> {
        let layout = self.plans[0].layouts[node];
        if layout == Layout::Standard {
            return Ok(values);
        }
        if let Some(copy) = copies.0[node].get() {
            return Ok(copy);
        }
        let mut copy = filled(0.0, values.len(), "a copy of a node")?;
        layout.reorder(Threads::ONE, self.shape(node), values, copy.as_mut_slice().into());
        Ok(copies.0[node].get_or_init(|| copy))
    }
}
