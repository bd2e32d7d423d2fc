//! Where the queries, keys and values of each head lie. A head is a stride, never a copy.

use super::Attention;
use super::bias::Bias;
use super::head::Head;
use super::rotary::{Frequencies, Rotation};
use super::sizes::{Places, Sizes};
use crate::blas::Matrix;
use crate::error::Result;
use crate::kernels::{ELEMENT_WORK, SOFTMAX_WORK};
use crate::layer::elementwise::dropout::Dropping;
use crate::layer::sequence::mask;
use crate::layer::{Caches, Operands, Sequences};
use crate::memory::Buffer;
use crate::threads::Borders;

/// Some columns of each step of some sequences, from `start` on.
#[derive(Clone, Copy)]
pub(super) struct Columns<'a> {
    sequences: Sequences<'a>,
    row_len: usize,
    start: usize,
}

impl<'a> Columns<'a> {
    pub fn whole(values: &'a [f32], borders: Borders<'a>, row_len: usize) -> Self {
        let sequences = Sequences::joined(values, borders, row_len);
        Self { sequences, row_len, start: 0 }
    }

    /// Returns the (T, width) matrix of one head of one example.
    pub fn head(&self, example: usize, head: usize, width: usize) -> Matrix<'a> {
        let values = self.sequences.of(example);
        let steps = values.len() / self.row_len;
        let start = self.start + head * width;
        Matrix::new(values, (steps, self.row_len)).part(0..steps, start..start + width)
    }

    /// Returns one step of one example, from the first of these columns on.
    fn step(&self, example: usize, step: usize) -> &'a [f32] {
        &self.sequences.of(example)[step * self.row_len + self.start..]
    }
}

/// Everything that the heads of one pass read.
pub(super) struct Heads<'a> {
    layer: &'a Attention,
    node: Operands<'a>,
    pub sizes: Sizes,
    pub query_borders: Borders<'a>,
    pub key_borders: Borders<'a>,
    qkv: [Columns<'a>; 3],
    mask: Option<Sequences<'a>>,
    pub bias: Option<Bias<'a>>,
    pub rotation: Option<Rotation<'a>>,
    /// Each cache has a list for each head's keys, for each head's values, and for the mask. They
    /// stand in for the inputs' own.
    caches: Option<Caches<'a>>,
}

impl<'a> Heads<'a> {
    /// Reads the inputs, turns them if they are rotary, and appends them to any caches.
    pub fn new(
        layer: &'a Attention,
        node: Operands<'a>,
        caches: Option<Caches<'a>>,
        angles: &'a mut Buffer,
        turned: &'a mut Buffer,
    ) -> Result<Self> {
        let places = Places::of(layer, node.inputs.len());
        let sizes = Sizes::of(layer, node.inputs.len(), |index| *node.padded_shape(index))?;
        let widths = sizes.row_widths();
        let place_of = |index: usize| if places.is_fused { 0 } else { index };
        let qkv = [0, 1, 2].map(|index| Columns {
            sequences: node.sequences(place_of(index)),
            row_len: node.input(place_of(index)).shape[2],
            start: if places.is_fused { widths[..index].iter().sum() } else { 0 },
        });
        let bias = layer.bias.zip(places.bias).map(|(kind, place)| {
            let bias = node.input(place);
            Bias::new(kind, bias.shape, bias.values)
        });
        let mut heads = Self {
            layer,
            node,
            sizes,
            query_borders: node.borders(0),
            key_borders: node.borders(place_of(1)),
            qkv,
            mask: places.mask.map(|place| mask::read_sequences(&node, place)).transpose()?,
            bias,
            rotation: None,
            caches: None,
        };
        if let Some(frequencies) = Frequencies::of(layer) {
            let rotation = match &caches {
                Some(caches) => {
                    Rotation::after(frequencies, &sizes, heads.key_borders, caches, angles)?
                }
                None => Rotation::new(frequencies, &sizes, angles)?,
            };
            heads.turn(rotation, turned)?;
        }
        if let Some(caches) = caches {
            heads.extend(caches)?;
        }
        Ok(heads)
    }

    /// Replaces the queries and keys by turned copies.
    fn turn(&mut self, rotation: Rotation<'a>, copies: &'a mut Buffer) -> Result<()> {
        let widths = self.sizes.row_widths();
        let borders = [self.query_borders, self.key_borders];
        let longest = [self.sizes.queries, self.sizes.keys];
        let lens = [0, 1].map(|index| borders[index].all_rows() * widths[index]);
        let copies = copies.resize(lens[0] + lens[1], "the turned queries and keys")?;
        let (q, k) = copies.split_at_mut(lens[0]);
        for (index, copy) in [q, k].into_iter().enumerate() {
            let source = self.qkv[index];
            let width = widths[index];
            let borders = borders[index];
            let work = 2 * width * ELEMENT_WORK;
            self.node.mode.threads.for_rows(borders.all_rows(), work, &mut *copy, |rows, copy| {
                for (row, copy) in rows.zip(copy.chunks_exact_mut(width)) {
                    let (example, step) = borders.locate(row);
                    copy.copy_from_slice(&source.step(example, step)[..width]);
                    rotation.turn(copy, row, longest[index] - step);
                }
            });
            self.qkv[index] = Columns::whole(copy, borders, width);
        }
        self.rotation = Some(rotation);
        Ok(())
    }

    /// Appends the keys, values and mask to the caches, and from now on reads those.
    fn extend(&mut self, mut caches: Caches<'a>) -> Result<()> {
        let Sizes { key_heads, width, value_width, .. } = self.sizes;
        for (example, rows) in self.key_borders.iter().enumerate() {
            for step in 0..rows.len() {
                let keys = self.qkv[1].step(example, step).chunks_exact(width);
                let values = self.qkv[2].step(example, step).chunks_exact(value_width);
                let mask = self.mask.map(|mask| &mask.of(example)[step..=step]);
                let parts = keys.take(key_heads).chain(values.take(key_heads)).chain(mask);
                for (list, part) in parts.enumerate() {
                    caches.append(example, list, part)?;
                }
            }
        }
        self.caches = Some(caches);
        Ok(())
    }

    /// Returns the number of an example's keys, with those in its cache.
    fn keys(&self, example: usize) -> usize {
        let cached = self.caches.as_ref().map_or(0, |caches| caches.first_position(example));
        cached + self.key_borders.rows(example).len()
    }

    /// Returns the work of a forward pass, in multiplications.
    pub fn work(&self) -> usize {
        let Sizes { heads, width, value_width, .. } = self.sizes;
        let queries = self.query_borders.iter().enumerate();
        let pairs = queries.map(|(example, rows)| rows.len().saturating_mul(self.keys(example)));
        let per_pair = heads * (width + value_width + SOFTMAX_WORK);
        pairs.fold(0, usize::saturating_add).saturating_mul(per_pair)
    }

    /// Returns the number of values of scratch memory that the weights of any head's block need.
    pub fn block_len(&self) -> usize {
        let Some(caches) = &self.caches else {
            return Head::block_len(self.sizes.queries, self.sizes.keys);
        };
        // Scratch memory that fits all the room in a cache grows only when that does.
        let block_len = |example: usize| {
            let keys = self.keys(example);
            let now = Head::block_len(self.query_borders.rows(example).len(), keys);
            now.max(Head::block_len(1, caches.room_for(example, keys)))
        };
        (0..self.sizes.examples).map(block_len).max().unwrap_or(0)
    }

    pub fn head(&self, example: usize, head: usize) -> Head<'_> {
        let Sizes { heads, key_heads, width, value_width, .. } = self.sizes;
        let Attention { causal, window, dropout, scale, .. } = *self.layer;
        let key_head = head / (heads / key_heads);
        let q = self.qkv[0].head(example, head, width);
        let (k, v, mask) = match &self.caches {
            Some(caches) => {
                let keys = self.keys(example);
                let k = Matrix::new(caches.list(example, key_head), (keys, width));
                let v =
                    Matrix::new(caches.list(example, key_heads + key_head), (keys, value_width));
                (k, v, self.mask.map(|_| caches.list(example, 2 * key_heads)))
            }
            None => {
                let k = self.qkv[1].head(example, key_head, width);
                let v = self.qkv[2].head(example, key_head, value_width);
                (k, v, self.mask.map(|mask| mask.of(example)))
            }
        };
        let first_query = k.dim().0 as isize - q.dim().0 as isize;
        let drops = self.node.mode.training && dropout > 0.0;
        let key = || self.node.row_key(example).child(head as u64);
        Head {
            q,
            k,
            v,
            mask,
            bias: self.bias.map(|bias| bias.of_head(example, head, first_query)),
            scale: scale.unwrap_or_else(|| (width as f32).sqrt().recip()),
            causal,
            window,
            dropout: drops.then(|| (Dropping::new(dropout), key())),
        }
    }
}
