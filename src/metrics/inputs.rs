//! The checks that all metrics share.

use ndarray::Array2;

use crate::array::{AnyArray, Shape, Tuple};
use crate::error::{Error, Result};
use crate::memory::filled;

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

/// Reads one column of whole numbers, each below `classes` if that is given.
pub(super) fn labels(
    subject: &str,
    array: &(impl AnyArray + ?Sized),
    classes: Option<usize>,
) -> Result<Vec<usize>> {
    let matrix = finite_matrix(subject, array)?;
    if matrix.ncols() != 1 {
        return Err(Error::shape(subject, "one column of classes", matrix.ncols()));
    }
    whole_numbers(subject, &matrix, classes)
}

fn whole_numbers(
    subject: &str,
    matrix: &Array2<f64>,
    classes: Option<usize>,
) -> Result<Vec<usize>> {
    // Above 2⁵³ an f64 does not tell neighbouring whole numbers apart.
    let end = classes.map_or(1 << f64::MANTISSA_DIGITS, |classes| classes as u64);
    let mut numbers = Vec::with_capacity(matrix.len());
    for (place, &value) in matrix.indexed_iter() {
        if value.fract() != 0.0 || !(0.0..end as f64).contains(&value) {
            return Err(Error::value(subject, place, format!("a class below {end}"), value));
        }
        numbers.push(value as usize);
    }
    Ok(numbers)
}

/// Tells whether an array is a matrix with a column for each of several labels.
pub(super) fn has_several_labels(array: &(impl AnyArray + ?Sized)) -> bool {
    matches!(*array.extents(), [_, 2..=usize::MAX])
}

/// Reads a matrix of 0 and 1, which says which labels each row has.
pub(super) fn indicators(subject: &str, array: &(impl AnyArray + ?Sized)) -> Result<Array2<bool>> {
    let matrix = finite_matrix(subject, array)?;
    match matrix.indexed_iter().find(|&(_, &value)| value != 0.0 && value != 1.0) {
        Some((place, &value)) => {
            Err(Error::value(subject, place, "0 or 1, since each column is a label", value))
        }
        None => Ok(matrix.mapv(|value| value == 1.0)),
    }
}

/// Refuses a matrix that has not as many rows and columns as the truth.
pub(super) fn check_same_size<A, B>(truth: &Array2<A>, predicted: &Array2<B>) -> Result<()> {
    check_rows(truth.nrows(), predicted.nrows())?;
    if predicted.ncols() != truth.ncols() {
        let expected = format!("{} columns, as the truth has", truth.ncols());
        return Err(Error::shape("predictions", expected, predicted.ncols()));
    }
    Ok(())
}

/// Tells whether either array has a class for each pixel.
pub(super) fn has_pixels(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
) -> bool {
    truth.extents().len().max(predicted.extents().len()) > 2
}

/// Returns the true and the predicted class of each row or, for pictures, of each pixel.
pub(super) fn label_pairs(
    truth: &(impl AnyArray + ?Sized),
    predicted: &(impl AnyArray + ?Sized),
    classes: Option<usize>,
) -> Result<Vec<(usize, usize)>> {
    if !has_pixels(truth, predicted) {
        let truth = labels("truth", truth, classes)?;
        let predicted = labels("predictions", predicted, classes)?;
        check_rows(truth.len(), predicted.len())?;
        return Ok(truth.into_iter().zip(predicted).collect());
    }
    check_same_axes(&truth.extents(), &predicted.extents())?;
    let truth = flat_rows("truth", truth)?;
    let predicted = flat_rows("predictions", predicted)?;
    check_same_size(&truth, &predicted)?;
    let truth = whole_numbers("truth", &truth, classes)?;
    Ok(truth.into_iter().zip(whole_numbers("predictions", &predicted, classes)?).collect())
}

/// Refuses pictures whose axes differ, unless one side is flattened or has further axes of extent 1.
fn check_same_axes(truth: &[usize], predicted: &[usize]) -> Result<()> {
    let long_axes = |extents: &[usize]| -> Vec<usize> {
        extents.iter().skip(1).copied().filter(|&extent| extent != 1).collect()
    };
    if truth.len().min(predicted.len()) > 2 && long_axes(truth) != long_axes(predicted) {
        let expected = format!("the truth's shape, {}", Tuple(truth));
        return Err(Error::shape("predictions", expected, Tuple(predicted)));
    }
    Ok(())
}

/// Reads the values as a matrix of finite f64. An array with one axis is one column.
pub(super) fn finite_matrix(
    subject: &str,
    array: &(impl AnyArray + ?Sized),
) -> Result<Array2<f64>> {
    if array.extents().len() > 2 {
        return Err(Error::shape(subject, "(rows) or (rows, columns)", Tuple(&array.extents())));
    }
    flat_rows(subject, array)
}

/// Reads an array of any shape as a matrix of finite f64, with each example in one row.
fn flat_rows(subject: &str, array: &(impl AnyArray + ?Sized)) -> Result<Array2<f64>> {
    let shape = Shape::new(&array.extents())?;
    if shape.is_empty() || shape[1..].contains(&0) {
        return Err(Error::shape(subject, "rows of at least one value", shape));
    }
    let columns = shape[1..].iter().product();
    let mut values = filled(0.0, shape.elements(), subject)?;
    for (row, to) in values.chunks_exact_mut(columns).enumerate() {
        array.read_exact(row, to)?;
    }
    let matrix = Array2::from_shape_vec((shape[0], columns), values).map_err(Error::other)?;
    match matrix.indexed_iter().find(|(_, value)| !value.is_finite()) {
        Some((place, &value)) => Err(Error::value(subject, place, "a finite number", value)),
        None => Ok(matrix),
    }
}
