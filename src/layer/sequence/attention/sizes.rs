//! The places and the extents of attention's inputs.

use super::Attention;
use crate::array::Shape;
use crate::error::{Error, Result};

/// BLAS counts in an `i32`, and rows of scores are padded.
pub(super) const MAX_SIDE: usize = 1 << 30;

/// The places of the inputs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Places {
    /// Whether one input holds the queries, keys and values side by side.
    pub is_fused: bool,
    pub bias: Option<usize>,
    pub mask: Option<usize>,
}

impl Places {
    pub fn of(layer: &Attention, inputs: usize) -> Self {
        let biases = usize::from(layer.bias.is_some());
        let is_fused = inputs < 3 + biases;
        let sources = if is_fused { 1 } else { 3 };
        Self {
            is_fused,
            bias: layer.bias.map(|_| sources),
            mask: (inputs > sources + biases).then_some(sources + biases),
        }
    }
}

/// The extents of one pass. Where sequences differ in length, they are those of the longest.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub examples: usize,
    pub queries: usize,
    pub keys: usize,
    pub heads: usize,
    pub key_heads: usize,
    /// The number of values in one head of a query or a key.
    pub width: usize,
    pub value_width: usize,
}

impl Sizes {
    /// Checks the number of inputs, and the shapes of the queries, keys and values.
    pub fn of(layer: &Attention, count: usize, shape: impl Fn(usize) -> Shape) -> Result<Self> {
        let Attention { heads, key_heads, .. } = *layer;
        let extents = |index: usize, name: &str| match *shape(index) {
            [examples, steps @ 1..=MAX_SIDE, width @ 1..=MAX_SIDE] => Ok((examples, steps, width)),
            _ => Err(Error::shape(name, "(B, T, heads · width)", shape(index))),
        };
        let per_head = |width: usize, heads: usize, name: &str| match width.is_multiple_of(heads) {
            true => Ok(width / heads),
            false => Err(Error::shape(name, format!("a width that {heads} heads divide"), width)),
        };
        let sizes = match count.saturating_sub(usize::from(layer.bias.is_some())) {
            1 | 2 => {
                let name = "queries, keys and values side by side";
                let (examples, steps, all) = extents(0, name)?;
                let width = per_head(all, key_heads.saturating_mul(2).saturating_add(heads), name)?;
                Self {
                    examples,
                    queries: steps,
                    keys: steps,
                    heads,
                    key_heads,
                    width,
                    value_width: width,
                }
            }
            3 | 4 => {
                let (examples, queries, q) = extents(0, "queries")?;
                let k = extents(1, "keys")?;
                let v = extents(2, "values")?;
                let keys = k.1;
                let width = per_head(q, heads, "queries")?;
                if k != (examples, keys, key_heads * width) {
                    let expected = format!("({examples}, T, {})", key_heads * width);
                    return Err(Error::shape("keys", expected, shape(1)));
                }
                if (v.0, v.1) != (examples, keys) {
                    return Err(Error::shape(
                        "values",
                        format!("({examples}, {keys}, …)"),
                        shape(2),
                    ));
                }
                let value_width = per_head(v.2, key_heads, "values")?;
                Self { examples, queries, keys, heads, key_heads, width, value_width }
            }
            _ => {
                let bias = if layer.bias.is_some() { " the bias," } else { "" };
                let expected = format!("[q, k, v] or [qkv],{bias} and any mask");
                return Err(Error::shape("inputs", expected, count));
            }
        };
        if layer.rotary.is_some() && sizes.width % 2 == 1 {
            return Err(Error::shape("rotary heads", "an even width", sizes.width));
        }
        Ok(sizes)
    }

    /// Returns the number of values in a step of the queries, of the keys and of the values.
    pub fn row_widths(&self) -> [usize; 3] {
        [self.heads * self.width, self.key_heads * self.width, self.key_heads * self.value_width]
    }

    /// Counts the pairs of a query and a key, in all heads.
    pub fn scores(&self) -> usize {
        (self.examples * self.queries * self.heads).saturating_mul(self.keys)
    }
}
