//! What a layer sees of a pass.

use ndarray::{ArrayViewD, ArrayViewMut2, ArrayViewMutD};

use crate::array::Shape;
use crate::blas::Matrix;
use crate::layer::{Caches, Elementwise, Layout, Normalization};
use crate::memory::{Buffer, NodeGradients, Sink, as_array, as_array_mut, as_matrix_mut};
use crate::param::{Param, ParamGradient};
use crate::random::Key;
use crate::threads::{Borders, Threads};

/// The values of one node, in row-major order unless its [`Layout`] says otherwise.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blob<'a> {
    pub shape: &'a Shape,
    pub values: &'a [f32],
}

impl<'a> Blob<'a> {
    /// Views the last axis as columns, and all others as rows.
    #[inline]
    pub fn matrix(self) -> Matrix<'a> {
        Matrix::new(self.values, self.shape.matrix())
    }

    pub fn array(self) -> ArrayViewD<'a, f32> {
        as_array(self.values, self.shape)
    }
}

/// Something that knows where the values of each node lie.
pub(crate) trait Blobs: Sync {
    fn blob(&self, node: usize) -> Blob<'_>;

    fn layout(&self, _node: usize) -> Layout {
        Layout::Standard
    }

    /// Returns the parameter whose values a node repeats, if it is a view of one.
    fn param(&self, _node: usize) -> Option<&Param> {
        None
    }

    /// Returns the rows of each sequence, if the node is packed as (N, 1, …).
    fn packed_borders(&self, _node: usize) -> Option<Borders<'_>> {
        None
    }

    /// Returns the (B, T, …) that the node has, or would have with its padding.
    fn padded_shape(&self, node: usize) -> &Shape {
        self.blob(node).shape
    }

    /// Returns one sequence's values of a node that was computed when the sequence started. The blob
    /// of such a node has no values.
    fn kept(&self, _node: usize, _sequence: usize) -> Option<&[f32]> {
        None
    }
}

/// The values of each sequence of an input.
#[derive(Clone, Copy)]
pub(crate) enum Sequences<'a> {
    /// They lie one after another, padded or packed.
    Joined { values: &'a [f32], borders: Borders<'a>, step_len: usize },
    /// Each sequence holds its own.
    Kept { blobs: &'a dyn Blobs, node: usize },
}

impl<'a> Sequences<'a> {
    #[inline]
    pub fn of(&self, sequence: usize) -> &'a [f32] {
        match *self {
            Self::Joined { values, borders, step_len } => {
                let rows = borders.rows(sequence);
                &values[rows.start * step_len..rows.end * step_len]
            }
            Self::Kept { blobs, node } => blobs.kept(node, sequence).unwrap_or_default(),
        }
    }
}

/// Memory that all layers use in turn. It keeps nothing from one step to the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scratch {
    /// These hold images while they are in another layout.
    pub reordered: [Buffer; 3],
    pub work: [Buffer; 3],
}

/// The later nodes that a layer computes along with its own, in this order and before any epilogue.
#[derive(Clone, Copy, Default)]
pub(crate) struct Folds<'a> {
    pub normalization: Option<&'a dyn Normalization>,
    /// The values to add, which have the shape and the layout of the output.
    pub residual: Option<&'a [f32]>,
}

/// The settings of one pass.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mode {
    pub training: bool,
    /// The randomness of this step.
    pub key: Key,
    /// The place in the whole batch of this pass's first row.
    pub first_row: usize,
    pub threads: Threads,
}

impl Mode {
    pub fn evaluation(threads: Threads) -> Self {
        Self { training: false, key: Key::default(), first_row: 0, threads }
    }
}

/// What the forward and the backward step of a node have in common.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub blobs: &'a dyn Blobs,
    /// The place of the node in its graph.
    pub index: usize,
    pub inputs: &'a [usize],
    pub mode: &'a Mode,
}

impl<'a> Operands<'a> {
    #[inline]
    pub fn input(&self, index: usize) -> Blob<'a> {
        self.blobs.blob(self.inputs[index])
    }

    /// Returns the parameter that an input is a view of, if it is one.
    pub fn input_param(&self, index: usize) -> Option<&'a Param> {
        self.blobs.param(self.inputs[index])
    }

    pub fn padded_shape(&self, index: usize) -> &'a Shape {
        self.blobs.padded_shape(self.inputs[index])
    }

    /// Returns the rows of each sequence of an input, if that is packed.
    #[inline]
    pub fn packed_borders(&self, index: usize) -> Option<Borders<'a>> {
        self.blobs.packed_borders(self.inputs[index])
    }

    /// Returns the steps of each sequence of a (B, T, …) input. With padding they are equally many.
    pub fn borders(&self, index: usize) -> Borders<'a> {
        let shape = self.input(index).shape;
        self.packed_borders(index).unwrap_or(Borders::Even { groups: shape[0], rows: shape[1] })
    }

    /// Returns the places on an input's first axis that belong to each example: one, unless the input
    /// is packed.
    #[inline]
    pub fn examples(&self, index: usize) -> Borders<'a> {
        let groups = self.input(index).shape.examples().0;
        self.packed_borders(index).unwrap_or(Borders::Even { groups, rows: 1 })
    }

    /// Returns the values of each sequence of a (B, T, …) input, wherever they lie.
    pub fn sequences(&self, index: usize) -> Sequences<'a> {
        let node = self.inputs[index];
        if self.blobs.kept(node, 0).is_some() {
            return Sequences::Kept { blobs: self.blobs, node };
        }
        let Blob { shape, values } = self.input(index);
        Sequences::Joined { values, borders: self.borders(index), step_len: shape.step_len() }
    }

    pub fn input_layout(&self, index: usize) -> Layout {
        self.blobs.layout(self.inputs[index])
    }

    #[inline]
    pub fn output_layout(&self) -> Layout {
        self.blobs.layout(self.index)
    }

    pub fn row_key(&self, row: usize) -> Key {
        self.mode.key.child(self.index as u64).child((self.mode.first_row + row) as u64)
    }
}

macro_rules! shared_accessors {
    () => {
        /// Returns the values of an input.
        ///
        /// # Panics
        /// If the layer has no such input.
        pub fn input(&self, index: usize) -> ArrayViewD<'a, f32> {
            self.node.input(index).array()
        }

        /// Returns how many inputs the layer has in this node.
        pub fn input_count(&self) -> usize {
            self.node.inputs.len()
        }

        /// Tells whether this is a training pass.
        pub fn is_training(&self) -> bool {
            self.node.mode.training
        }

        /// Returns a seed for one row of the batch in this step. It is the same forward and
        /// backward, on any number of threads or machines.
        pub fn row_seed(&self, row: usize) -> u64 {
            self.node.row_key(row).bits()
        }

        pub(crate) fn threads(&self) -> Threads {
            self.node.mode.threads
        }
    };
}

/// The inputs and the output of [`Layer::forward`](crate::layer::Layer::forward).
pub struct Forward<'a> {
    pub(crate) node: Operands<'a>,
    pub(crate) shape: &'a Shape,
    pub(crate) output: &'a mut [f32],
    /// The layer's own memory, which is kept for any backward step.
    pub(crate) saved: &'a mut Buffer,
    pub(crate) scratch: &'a mut Scratch,
    /// What the node remembers of each sequence's earlier steps, if the pass goes on from them.
    pub(crate) caches: Option<Caches<'a>>,
    pub(crate) folds: Folds<'a>,
    /// The next node, for a layer that takes an epilogue to apply while each tile is in cache.
    pub(crate) epilogue: Option<&'a dyn Elementwise>,
    /// The output of the epilogue, unless that overwrites the layer's own.
    pub(crate) epilogue_output: Option<&'a mut [f32]>,
}

impl<'a> Forward<'a> {
    shared_accessors!();

    /// Borrows the output, which holds stale values until the layer overwrites them.
    pub fn output(&mut self) -> ArrayViewMutD<'_, f32> {
        as_array_mut(self.output, self.shape)
    }
}

/// The values and the gradients of [`Layer::backward`](crate::layer::Layer::backward).
pub struct Backward<'a> {
    pub(crate) node: Operands<'a>,
    pub(crate) output: Blob<'a>,
    pub(crate) output_gradient: &'a [f32],
    /// What the forward step left in the layer's own memory.
    pub(crate) saved: &'a mut Buffer,
    pub(crate) scratch: &'a mut Scratch,
    pub(crate) sinks: Sinks<'a>,
}

/// The gradients that a backward step writes.
pub(crate) struct Sinks<'a> {
    pub inputs: &'a [usize],
    pub nodes: &'a mut NodeGradients,
    pub params: &'a mut [ParamGradient],
}

impl Sinks<'_> {
    /// Returns the gradient of an input, unless it is not wanted.
    pub fn input(&mut self, index: usize) -> Option<Sink<'_>> {
        self.nodes.sink(self.inputs[index])
    }

    /// Returns the gradient of a parameter, unless it is not wanted or the layer lacks it.
    pub fn param(&mut self, index: usize) -> Option<Sink<'_>> {
        self.params.get_mut(index)?.sink()
    }
}

impl<'a> Backward<'a> {
    shared_accessors!();

    /// Returns the output of the forward step.
    pub fn output(&self) -> ArrayViewD<'a, f32> {
        self.output.array()
    }

    /// Returns the gradient of the output.
    pub fn output_gradient(&self) -> ArrayViewD<'a, f32> {
        as_array(self.output_gradient, self.output.shape)
    }

    /// Borrows the gradient of an input, to add to. It is `None` if that gradient is not wanted.
    ///
    /// # Panics
    /// If the layer has no such input.
    pub fn input_gradient(&mut self, index: usize) -> Option<ArrayViewMutD<'_, f32>> {
        let shape = self.node.input(index).shape;
        Some(as_array_mut(self.sinks.input(index)?.into_sum(), shape))
    }

    /// Borrows the gradient of a parameter, to add to. It is `None` if the parameter is frozen.
    ///
    /// # Panics
    /// If the layer has no such parameter.
    pub fn param_gradient(&mut self, index: usize) -> Option<ArrayViewMut2<'_, f32>> {
        let dim = self.sinks.params[index].dim;
        Some(as_matrix_mut(self.sinks.param(index)?.into_sum(), dim))
    }
}
