//! What a layer sees of a pass.

use ndarray::{ArrayViewD, ArrayViewMut2, ArrayViewMutD};

use super::cache::Caches;
use super::fusion::{Elementwise, Folds};
use super::operands::{Blob, Operands};
use super::parallel::Parallel;
use crate::array::Shape;
use crate::blas::{MatrixMut, Product, ProductTile};
use crate::error::Result;
use crate::memory::{Buffer, NodeGradients, Sink, as_array, as_array_mut, as_matrix_mut};
use crate::param::ParamGradient;
use crate::threads::Threads;

/// Memory that all layers use in turn. It keeps nothing from one call to the next.
#[derive(Clone, Debug, Default)]
pub struct Scratch {
    /// These hold images while they are in another layout.
    pub(crate) reordered: [Buffer; 3],
    /// A layer may resize and fill these as it likes.
    pub work: [Buffer; 3],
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

        /// Returns a seed for one row of the batch in this pass. It is the same forward and
        /// backward, on any number of threads or machines.
        pub fn row_seed(&self, row: usize) -> u64 {
            self.node.row_key(row).bits()
        }

        /// Returns the threads of the pass, for products and for loops over rows.
        #[inline]
        pub fn parallel(&self) -> Parallel<'a> {
            self.node.parallel()
        }

        pub(crate) fn threads(&self) -> Threads {
            self.node.mode.threads
        }
    };
}

/// The inputs and the output of [`Layer::forward`](crate::layer::Layer::forward).
///
/// The methods give arrays, and the fields give slices, of which several can be borrowed at once.
#[non_exhaustive]
pub struct Forward<'a> {
    /// The inputs.
    pub node: Operands<'a>,
    /// The shape of the output.
    pub shape: &'a Shape,
    /// The output, which holds stale values until the layer overwrites them.
    pub output: &'a mut [f32],
    /// The layer's own memory, which is kept for its `backward`.
    pub saved: &'a mut Buffer,
    /// Memory for this call alone.
    pub scratch: &'a mut Scratch,
    /// What the node remembers of each sequence's earlier steps, if the pass goes on from them.
    pub caches: Option<Caches<'a>>,
    /// The later layers to compute along with this one, if it takes folds.
    pub folds: Folds<'a>,
    /// The next node, for a layer that takes an epilogue to apply while each tile is in cache.
    pub epilogue: Option<&'a dyn Elementwise>,
    /// The output of the epilogue, unless that overwrites the layer's own.
    pub epilogue_output: Option<&'a mut [f32]>,
}

impl<'a> Forward<'a> {
    shared_accessors!();

    /// Borrows the output, which holds stale values until the layer overwrites them.
    pub fn output(&mut self) -> ArrayViewMutD<'_, f32> {
        as_array_mut(self.output, self.shape)
    }

    /// Computes the output as a matrix product, on several threads. `write` gets each tile of the
    /// product and of the output, as in [`Parallel::for_tiles`], and any epilogue follows it.
    #[inline]
    pub fn write_tiles(
        &mut self,
        product: Product<'_>,
        write: impl Fn(ProductTile<'_>, MatrixMut<'_>) + Sync,
    ) -> Result<()> {
        let parallel = self.parallel();
        let epilogue = self.epilogue;
        let next = self.epilogue_output.as_deref_mut();
        parallel.for_tiles(product, self.output, next, |tile, mut output, next| {
            write(tile, output.reborrow());
            if let Some(epilogue) = epilogue {
                epilogue.finish(output, next);
            }
        })
    }
}

/// The values and the gradients of [`Layer::backward`](crate::layer::Layer::backward).
///
/// The methods give arrays, and the fields give slices, of which several can be borrowed at once.
#[non_exhaustive]
pub struct Backward<'a> {
    /// The inputs.
    pub node: Operands<'a>,
    /// The output of `forward`.
    pub output: Blob<'a>,
    /// The gradient of the output.
    pub output_gradient: &'a [f32],
    /// What `forward` left in the layer's own memory.
    pub saved: &'a mut Buffer,
    /// Memory for this call alone.
    pub scratch: &'a mut Scratch,
    /// The gradients to write.
    pub sinks: Sinks<'a>,
}

/// The gradients that a layer's `backward` writes. Whoever takes one must write all of it.
pub struct Sinks<'a> {
    pub(crate) inputs: &'a [usize],
    pub(crate) nodes: &'a mut NodeGradients,
    pub(crate) params: &'a mut [ParamGradient],
}

impl Sinks<'_> {
    /// Tells whether the gradient of an input is wanted, without taking it.
    pub fn wants_input(&self, index: usize) -> bool {
        self.nodes.is_wanted(self.inputs[index])
    }

    /// Returns the gradient of an input, unless it is not wanted.
    pub fn input(&mut self, index: usize) -> Option<Sink<'_>> {
        self.nodes.sink(self.inputs[index])
    }

    /// Returns the gradients of `N` inputs at once, with `None` for each that is not wanted or lies
    /// past the last. If two of them are one node's, it returns none, and they must be taken in turn.
    pub fn inputs_from<const N: usize>(&mut self, first: usize) -> Option<[Option<Sink<'_>>; N]> {
        self.nodes.sinks(std::array::from_fn(|index| self.inputs.get(first + index).copied()))
    }

    /// Returns the gradient of a parameter, unless it is not wanted or the layer lacks it.
    pub fn param(&mut self, index: usize) -> Option<Sink<'_>> {
        self.params.get_mut(index)?.sink()
    }

    /// Adds each row of `terms` to the row of a table's gradient that `rows` gives for it, if any.
    ///
    /// # Panics
    /// If the layer has no such parameter.
    #[inline]
    pub fn add_to_rows(
        &mut self,
        param: usize,
        rows: impl ExactSizeIterator<Item = Option<usize>>,
        terms: &[f32],
    ) -> Result<()> {
        self.params[param].add_to_rows(rows, terms)
    }
}

impl<'a> Backward<'a> {
    shared_accessors!();

    /// Returns the output of `forward`.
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
