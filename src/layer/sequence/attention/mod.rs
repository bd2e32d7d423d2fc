//! Scaled dot-product attention. `head` has its products, and this file deals out the heads.

mod bands;
mod bias;
mod export;
mod gradients;
mod head;
mod operands;
mod rotary;
mod scaling;
mod sizes;
mod softmax;

use ndarray::ArrayViewMut2;

use crate::array::Shape;
use crate::blas::{Items, MatrixMut};
use crate::error::{Error, Result, require};
use crate::layer::sequence::mask;
use crate::layer::{
    AxisEffect, Backward, Forward, Layer, Operand, Properties, Record, Scratch, Stepping, basics,
    is_default, record,
};
use crate::memory::as_matrix_mut;
use crate::onnx::{OnnxOperands, Program};
use crate::threads::Blocks;
use bands::Bands;
pub(crate) use bias::BiasKind;
use head::Head;
use operands::Heads;
pub use scaling::RotaryScaling;
use sizes::{MAX_SIDE, Places, Sizes};

/// `softmax(Q·Kᵀ / √width)·V` for each head, as `scaled_dot_product_attention`. It has no parameters.
///
/// The inputs are `[q, k, v]`, each (B, T, heads · width), or one node that holds all three side by
/// side. The keys and values may be more or fewer than the queries. Any [`bias`](Self::bias) comes next.
/// One more input is a (B, T) mask of the keys, in which 1 keeps and 0 hides. A query that sees no key
/// gives zeros.
///
/// Beyond 128 keys no T × T matrix is stored, so memory grows with T.
///
/// ```
/// use gemmnet::layer::{Attention, Layer};
/// use gemmnet::ndarray::array;
///
/// let (same, v) = (array![[[1.0], [1.0], [1.0]]], array![[[2.0], [4.0], [9.0]]]);
/// let y = Attention::new(1).causal().apply(&[&same, &same, &v, &array![[1, 1, 0]]])?;
/// assert_eq!(y, array![[[2.0], [3.0], [3.0]]].into_dyn());
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub(crate) heads: usize,
    pub(crate) key_heads: usize,
    pub(crate) causal: bool,
    pub(crate) dropout: f32,
    pub(crate) rotary: Option<f32>,
    pub(crate) rotary_scaling: Option<RotaryScaling>,
    pub(crate) scale: Option<f32>,
    pub(crate) bias: Option<BiasKind>,
    pub(crate) window: Option<usize>,
    pub(crate) max_steps: Option<usize>,
}

impl Attention {
    /// Makes a layer with this many heads, in which every query sees every key.
    pub fn new(heads: usize) -> Self {
        Self {
            heads,
            key_heads: heads,
            causal: false,
            dropout: 0.0,
            rotary: None,
            rotary_scaling: None,
            scale: None,
            bias: None,
            window: None,
            max_steps: None,
        }
    }

    /// Hides from each query the keys of later steps. The last query is at the last key's step, so
    /// fewer queries than keys are the newest steps of the sequence.
    pub fn causal(self) -> Self {
        Self { causal: true, ..self }
    }

    /// Hides from each query the keys that are more than `reach` steps away, so that time grows with T
    /// and not with T². A causal window of W keys, as Mistral's is, has a reach of W − 1.
    pub fn window(self, reach: usize) -> Self {
        Self { window: Some(reach.min(MAX_SIDE)), ..self }
    }

    /// Drops each weight of the softmax with this probability, in training.
    pub fn dropout(self, probability: f32) -> Self {
        Self { dropout: probability, ..self }
    }

    /// Gives the keys and values fewer heads, each of which serves a group of neighbouring query heads.
    pub fn key_heads(self, key_heads: usize) -> Self {
        Self { key_heads, ..self }
    }

    /// Turns the queries and keys by rotary positions. As in Llama, value `i` of a head's first half
    /// pairs with value `i` of its second, at an angle of `step / base^(2i / width)`. The usual base is
    /// 10,000.
    pub fn rotary(self, base: f32) -> Self {
        Self { rotary: Some(base), ..self }
    }

    /// Slows the [`rotary`](Self::rotary) positions down.
    pub fn rotary_scaling(self, scaling: RotaryScaling) -> Self {
        Self { rotary_scaling: Some(scaling), ..self }
    }

    /// Gives generation a context of so many steps, as learned positions do. A pass over whole
    /// sequences may be longer.
    pub fn max_steps(self, steps: usize) -> Self {
        Self { max_steps: Some(steps), ..self }
    }

    /// Multiplies `Q·Kᵀ` by this number, in place of `1 / √width`.
    pub fn scale(self, scale: f32) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Takes one more input, before any mask, and adds it to the scaled scores, as a float `attn_mask`
    /// is. It is (B, heads, queries, keys), of which any extent may be 1, and it gets a gradient.
    ///
    /// Such a bias belongs to whole padded sequences. For generation, and for batches without their
    /// padding, use a [`relative_bias`](Self::relative_bias).
    pub fn bias(self) -> Self {
        Self { bias: Some(BiasKind::Full), ..self }
    }

    /// Takes a [`bias`](Self::bias) that depends only on how far a key stands from its query, as T5's
    /// does. It is (heads, 2 · reach + 1), or has one row for all heads. The middle column is for the
    /// query's own step, and those before it for earlier keys. Keys beyond the reach get the first or
    /// the last column.
    pub fn relative_bias(self) -> Self {
        Self { bias: Some(BiasKind::Relative), ..self }
    }

    fn check_settings(&self) -> Result<()> {
        require::positive("the scale", self.scale.unwrap_or(1.0))?;
        require::at_least_one("heads", self.heads)?;
        require::zero_to_one("dropout probability", self.dropout)?;
        require::positive("the rotary base", self.rotary.unwrap_or(1.0))?;
        require::at_least_one("max_steps", self.max_steps.unwrap_or(1))?;
        if let Some(scaling) = self.rotary_scaling {
            scaling.check()?;
            if self.rotary.is_none() {
                return Err(Error::invalid("`rotary_scaling` needs `rotary` positions"));
            }
        }
        if !self.heads.is_multiple_of(self.key_heads) {
            let expected = format!("a number that divides the {} heads", self.heads);
            return Err(Error::setting("key heads", expected, self.key_heads));
        }
        Ok(())
    }
}

fn as_tile(block: ArrayViewMut2<'_, f32>) -> MatrixMut<'_> {
    MatrixMut::from_view(block).expect("the rows of a block are contiguous")
}

impl Layer for Attention {
    basics!("Attention");

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.check_settings()?;
        let sizes = Sizes::of(self, inputs.len(), |index| inputs[index])?;
        let places = Places::of(self, inputs.len());
        if let Some((kind, place)) = self.bias.zip(places.bias) {
            kind.check_shape(&inputs[place], &sizes)?;
        }
        let mask = places.mask.map(|place| &inputs[place]);
        mask::check_shape(mask, &[sizes.examples, sizes.keys])?;
        Shape::new(&[sizes.examples, sizes.queries, sizes.heads.saturating_mul(sizes.value_width)])
    }

    fn operands(&self, inputs: &[Shape]) -> &[Operand] {
        use Operand::{Mask, Real};
        match (Places::of(self, inputs.len()).is_fused, self.bias) {
            (true, None) => &[Real("qkv"), Mask("mask")],
            (true, Some(_)) => &[Real("qkv"), Real("bias"), Mask("mask")],
            (false, None) => &[Real("query"), Real("key"), Real("value"), Mask("mask")],
            (false, Some(_)) => {
                &[Real("query"), Real("key"), Real("value"), Real("bias"), Mask("mask")]
            }
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let mode = pass.node.mode;
        let Scratch { work: [angles, turned, _], .. } = &mut *pass.scratch;
        // Keys that are not causal are those of another sequence, which is whole from the start.
        let caches = pass.caches.take().filter(|_| self.causal);
        let all = Heads::new(self, pass.node, caches, angles, turned)?;
        let Sizes { queries, keys, heads, value_width, .. } = all.sizes;
        let kept_len = if mode.training { Head::kept_len(queries, keys) } else { 0 };
        let bands = if kept_len == 0 && queries > 1 { Bands::of(&all) } else { None };
        let borders = bands.as_ref().map_or(all.query_borders, Bands::borders);
        let y = as_matrix_mut(pass.output, pass.shape.matrix());
        let y = Blocks::new(y, borders, value_width);
        let count = borders.groups() * heads;
        let items = Items { count, work: all.work(), scratch: all.block_len() };
        let kept = pass.saved.resize(items.count.saturating_mul(kept_len), "the weights")?;
        items.run(mode.threads, (y, kept), |item, outputs| {
            let (y, kept) = outputs;
            let (example, queries) = bands::locate(&all, borders.rows(item.index / heads));
            let head = all.head(example, item.index % heads);
            head.forward(item.caller, item.scratch, queries, as_tile(y), kept);
        })
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        gradients::backward(self, pass)
    }

    fn multiplications(&self, inputs: &[Shape]) -> u64 {
        let sizes = self
            .check_settings()
            .and_then(|()| Sizes::of(self, inputs.len(), |index| inputs[index]));
        sizes.map_or(0, |sizes| {
            sizes.scores().saturating_mul(sizes.width + sizes.value_width) as u64
        })
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new().axes(AxisEffect::MakesFeatures).max_steps(self.max_steps)
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        let is_fused = Places::of(self, inputs.len()).is_fused;
        let attends_to_own_steps = is_fused || inputs[1][1] == inputs[0][1];
        let compares_positions =
            self.causal || self.window.is_some() || self.rotary.is_some() || self.bias.is_some();
        match self.bias {
            Some(BiasKind::Full) => Stepping::Mixed,
            _ if !is_fused && !compares_positions => Stepping::Across,
            _ if !attends_to_own_steps => Stepping::Mixed,
            _ if self.causal => Stepping::Cached,
            _ => Stepping::BothWays,
        }
    }

    fn record(&self) -> Result<Record> {
        Record::new(&AttentionRecord {
            heads: self.heads,
            key_heads: self.key_heads,
            causal: self.causal,
            dropout: self.dropout,
            rotary: self.rotary,
            rotary_scaling: self.rotary_scaling,
            scale: self.scale,
            bias: self.bias,
            window: self.window,
            max_steps: self.max_steps,
        })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        Ok(export::attention(self, onnx, node))
    }
}

record! {
    AttentionRecord("attention") {
        heads: usize,
        key_heads: usize,
        causal: bool,
        dropout: f32,
        rotary: Option<f32>,
        #[serde(default, skip_serializing_if = "is_default")]
        rotary_scaling: Option<RotaryScaling>,
        #[serde(default, skip_serializing_if = "is_default")]
        scale: Option<f32>,
        #[serde(default, skip_serializing_if = "is_default")]
        bias: Option<BiasKind>,
        #[serde(default, skip_serializing_if = "is_default")]
        window: Option<usize>,
        #[serde(default, skip_serializing_if = "is_default")]
        max_steps: Option<usize>,
    } => {
        let layer = Attention {
            heads,
            key_heads,
            causal,
            dropout,
            rotary,
            rotary_scaling,
            scale,
            bias,
            window,
            max_steps,
        };
        window.map_or(layer, |reach| layer.window(reach))
    }
}
