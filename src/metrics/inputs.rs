//! The checks that all metrics share.

use ndarray::{Array2, ArrayRef, ArrayRef1, Dimension};

use crate::error::{Error, Result};

pub(super) fn check_rows(truth: usize, predicted: usize) -> Result<()> {
    if truth == 0 {
        return Err(Error::shape("truth", "at least one row", "none"));
    }
    if predicted != truth {
        let expected = format!("{truth} rows, as the truth has");
        return Err(Error::shape("predictions", expected, predicted));
    }
    Ok(())
}

pub(super) fn check_classes(
    subject: &str,
    labels: &ArrayRef1<usize>,
    classes: usize,
) -> Result<()> {
    let outside = labels.iter().position(|&label| label >= classes);
    outside.map_or(Ok(()), |row| {
        let expected = format!("a class below {classes}");
        Err(Error::value(subject, (row, 0), expected, labels[row] as f64))
    })
}

/// The values as a matrix of finite f64. An array with one axis is one column.
pub(super) fn finite_matrix(
    subject: &str,
    array: &ArrayRef<impl Copy + Into<f64>, impl Dimension>,
) -> Result<Array2<f64>> {
    let shape = match *array.shape() {
        [rows] => (rows, 1),
        [rows, columns @ 1..=usize::MAX] => (rows, columns),
        ref other => {
            let expected = "(rows) or (rows, columns), with at least one column";
            return Err(Error::shape(subject, expected, format!("{other:?}")));
        }
    };
    let values = array.iter().map(|&value| value.into()).collect();
    let matrix = Array2::<f64>::from_shape_vec(shape, values).map_err(Error::other)?;
    match matrix.indexed_iter().find(|(_, value)| !value.is_finite()) {
        Some((place, &value)) => Err(Error::value(subject, place, "a finite number", value)),
        None => Ok(matrix),
    }
}
