//! The three matrix products of a convolution.
//!
//! P holds a patch of the input in each row, W is the weight as (patch, out), and Y holds an output
//! pixel in each row. A gradient has the shape of its value. Winograd's method runs the same three
//! products on transformed matrices.

use crate::blas::Transpose::{NoTrans, Trans};
use crate::blas::{Caller, Items, Matrix, MatrixMut, Product};
use crate::error::Result;
use crate::threads::Threads;

/// `Y = P·W`
pub fn output<'a>(p: Matrix<'a>, w: Matrix<'a>) -> Product<'a> {
    Product::new(NoTrans, NoTrans, p, w)
}

/// `dW = Pᵀ·dY`
pub fn weight_gradient<'a>(p: Matrix<'a>, dy: Matrix<'a>) -> Product<'a> {
    Product::new(Trans, NoTrans, p, dy)
}

/// `dP = dY·Wᵀ`
pub fn patch_gradient<'a>(dy: Matrix<'a>, w: Matrix<'a>) -> Product<'a> {
    Product::new(NoTrans, Trans, dy, w)
}

/// Who computes the products of a band.
#[derive(Clone, Copy)]
pub enum Workers<'a> {
    /// There are several bands, and this thread has one to itself.
    One(Caller<'a>),
    /// There is a single band, so the threads share each of its products.
    All(Threads),
}

impl Workers<'_> {
    /// Computes `c = product + beta · c`.
    pub fn write(self, product: Product<'_>, beta: f32, c: MatrixMut<'_>) -> Result<()> {
        match self {
            Self::One(caller) => product.write_in_item(caller, beta, c),
            Self::All(threads) => {
                product.for_tiles(threads, c, None, |tile, c, _| tile.write(beta, c))?;
            }
        }
        Ok(())
    }

    /// Computes `plane = product(index) + beta · plane` for each of `count` equal parts of `planes`.
    /// Each product has `depth` terms in its sums.
    pub fn write_planes<'a>(
        self,
        count: usize,
        depth: usize,
        product: &(dyn Fn(usize) -> Product<'a> + Sync),
        beta: f32,
        planes: &mut [f32],
    ) -> Result<()> {
        let write = |caller: Caller<'_>, index: usize, plane: &mut [f32]| {
            let product = product(index);
            product.write_in_item(caller, beta, MatrixMut::new(plane, product.dim()));
        };
        match self {
            Self::One(caller) => {
                let planes = planes.chunks_exact_mut(planes.len() / count);
                planes.enumerate().for_each(|(index, plane)| write(caller, index, plane));
                Ok(())
            }
            Self::All(threads) => Items { count, work: planes.len() * depth, scratch: 0 }.run(
                threads,
                planes,
                |item, plane| write(item.caller, item.index, plane),
            ),
        }
    }
}
