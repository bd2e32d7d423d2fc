//! Where a parameter's values lie: in an array or, for serving, in panels or in narrow numbers.

use std::sync::{Arc, OnceLock};

use ndarray::{Array2, ArrayView2};

use super::rows::fetch_rows;
use crate::blas::{Factor, Matrix, Narrow, Panels, Precision, prefers_spaced_rows};
use crate::error::Result;
use crate::memory::aligned;

#[derive(Debug)]
pub(crate) enum Stored {
    /// It lies by rows or, if it is served, by columns.
    Array(Array2<f32>),
    /// The array is made only if something other than a product or a lookup reads the values.
    Panels { panels: Panels, array: OnceLock<Array2<f32>> },
    /// This array is made on the same terms. Clones share the numbers, which never change.
    Narrow { narrow: Arc<Narrow>, array: OnceLock<Array2<f32>> },
}

impl From<Array2<f32>> for Stored {
    fn from(array: Array2<f32>) -> Self {
        Self::Array(array)
    }
}

impl From<Narrow> for Stored {
    fn from(narrow: Narrow) -> Self {
        Self::Narrow { narrow: Arc::new(narrow), array: OnceLock::new() }
    }
}

impl Stored {
    pub fn in_panels(values: ArrayView2<'_, f32>) -> Result<Self> {
        Ok(Self::Panels { panels: Panels::of(values)?, array: OnceLock::new() })
    }

    pub fn by_columns(values: ArrayView2<'_, f32>) -> Result<Self> {
        let copy = if prefers_spaced_rows() { aligned::spaced_copy } else { aligned::copy };
        Ok(Self::Array(copy(values.t())?.reversed_axes()))
    }

    /// Returns a row-major copy, unless the values lie so already.
    pub fn by_rows(&self) -> Result<Option<Self>> {
        let array = match self {
            Self::Array(array) if array.is_standard_layout() => return Ok(None),
            Self::Array(array) => aligned::copy(array.view())?,
            _ => self.unpacked(aligned::zeros(self.dim())?),
        };
        Ok(Some(Self::Array(array)))
    }

    #[inline]
    pub fn dim(&self) -> (usize, usize) {
        match self {
            Self::Array(array) => array.dim(),
            Self::Panels { panels, .. } => panels.dim(),
            Self::Narrow { narrow, .. } => narrow.dim(),
        }
    }

    pub fn narrow(&self) -> Option<&Narrow> {
        match self {
            Self::Narrow { narrow, .. } => Some(narrow),
            _ => None,
        }
    }

    pub fn precision(&self) -> Precision {
        self.narrow().map_or(Precision::F32, Narrow::precision)
    }

    /// Shows `read` the values as an array, which is not kept if it has to be made.
    pub fn with_array<T>(&self, read: impl FnOnce(ArrayView2<'_, f32>) -> T) -> Result<T> {
        match self {
            Self::Array(array) => Ok(read(array.view())),
            _ => Ok(read(self.unpacked(aligned::zeros(self.dim())?).view())),
        }
    }

    #[inline]
    pub fn array(&self) -> &Array2<f32> {
        match self {
            Self::Array(array) => array,
            Self::Panels { array, .. } | Self::Narrow { array, .. } => {
                array.get_or_init(|| self.new_array())
            }
        }
    }

    /// Borrows the values as an array, in which they stay from now on.
    #[inline]
    pub fn array_mut(&mut self) -> &mut Array2<f32> {
        if let Self::Panels { array, .. } | Self::Narrow { array, .. } = self {
            let made = array.take();
            *self = Self::Array(made.unwrap_or_else(|| self.new_array()));
        }
        match self {
            Self::Array(array) => array,
            _ => unreachable!("any other form has been replaced"),
        }
    }

    #[inline]
    pub fn factor(&self) -> Factor<'_> {
        match self {
            Self::Array(_) => Factor::Matrix(self.matrix()),
            Self::Panels { panels, .. } => Factor::Panels(panels),
            Self::Narrow { narrow, .. } => Factor::Narrow(narrow),
        }
    }

    #[inline]
    pub fn matrix(&self) -> Matrix<'_> {
        Matrix::from_view(self.array().view()).expect("an array lies by rows or by columns")
    }

    #[inline]
    pub fn copy_rows(&self, rows: impl Iterator<Item = usize> + Clone, to: &mut [f32]) {
        let width = self.dim().1;
        let pairs = rows.clone().zip(to.chunks_exact_mut(width));
        match self {
            Self::Array(array) => {
                let table = array.as_slice().expect("a table is never stored by columns");
                fetch_rows(table, width, rows);
                pairs.for_each(|(row, to)| to.copy_from_slice(&table[row * width..][..width]));
            }
            Self::Panels { panels, .. } => pairs.for_each(|(row, to)| panels.copy_row(row, to)),
            Self::Narrow { narrow, .. } => pairs.for_each(|(row, to)| narrow.copy_row(row, to)),
        }
    }

    /// Returns the values for a caller that cannot report a lack of memory.
    #[cold]
    fn new_array(&self) -> Array2<f32> {
        self.unpacked(aligned::zeros(self.dim()).unwrap_or_else(|_| Array2::zeros(self.dim())))
    }

    fn unpacked(&self, mut to: Array2<f32>) -> Array2<f32> {
        match self {
            Self::Array(array) => to.assign(array),
            Self::Panels { panels, .. } => panels.copy_to(to.view_mut()),
            Self::Narrow { narrow, .. } => narrow.copy_to(to.view_mut()),
        }
        to
    }
}

impl Clone for Stored {
    fn clone(&self) -> Self {
        match self {
            Self::Array(array) => {
                // A plain clone would lose the alignment.
                let aligned = match array.is_standard_layout() {
                    true => aligned::copy(array.view()).map(Self::Array),
                    false => Self::by_columns(array.view()),
                };
                aligned.unwrap_or_else(|_| Self::Array(array.clone()))
            }
            Self::Panels { panels, .. } => {
                Self::Panels { panels: panels.clone(), array: OnceLock::new() }
            }
            Self::Narrow { narrow, .. } => {
                Self::Narrow { narrow: Arc::clone(narrow), array: OnceLock::new() }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::Stored;
    use crate::Network;
    use crate::layer::{Embedding, Linear};

    #[test]
    fn lookups_and_products_make_no_array_beside_the_panels() {
        let mut graph = Network::graph();
        let tokens = graph.input("tokens", &[crate::Shape::ANY]);
        let embedded = graph.add(Embedding::new(100, 8), &[tokens]);
        let mixed = graph.add(Linear::new(8, 8).no_bias(), &[embedded]);
        let logits = graph.tied_head("head", embedded, mixed);
        graph.output("logits", logits);
        let mut net = graph.build().unwrap();
        net.params_mut().for_each(|(_, param)| param.store_in_panels().unwrap());
        net.optimize_for_serving().unwrap();

        net.predict(&array![[3, 99]]).unwrap();
        net.predict_next(&mut crate::Workspace::new(), &array![[3, 99]]).unwrap();
        for (name, param) in net.params() {
            let Stored::Panels { array, .. } = &param.value else { panic!("{name}") };
            assert!(array.get().is_none(), "{name}");
        }
    }
}
