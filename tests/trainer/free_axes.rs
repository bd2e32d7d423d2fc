//! A source that feeds inputs with free axes.

use gemmnet::data::{Example, Ragged};
use gemmnet::layer::{Attention, Conv2d, Linear};
use gemmnet::loss::Mse;
use gemmnet::ndarray::{Array2, Axis, aview_mut1};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Result, Shape, Trainer};

use crate::common::{assert_refused, assert_same_bits, random};

const ROWS: usize = 14;

fn length(row: usize) -> usize {
    1 + row * 5 % 7
}

fn sequence(row: usize, width: usize) -> Array2<f32> {
    random((length(row), width), (10 * row + width) as u64) + 3.0
}

fn write_sequences(example: &mut Example<'_>) -> Result<()> {
    let row = example.row();
    example.input(0).copy_from_slice(sequence(row, 4).as_slice().unwrap());
    example.target(0).copy_from_slice(sequence(row, 2).as_slice().unwrap());
    Ok(())
}

fn tagger() -> Network {
    let mut graph = Network::graph();
    let x = graph.input("x", &[Shape::ANY, 4]);
    let projected = graph.add(Linear::new(4, 4), &[x]);
    let attended = graph.add(Attention::new(2).causal(), &[projected; 3]);
    let y = graph.add(Linear::new(4, 2), &[attended]);
    graph.output("y", y);
    graph.build().unwrap()
}

fn segmenter() -> Network {
    let input = Network::sequential(&[2, Shape::ANY, Shape::ANY]);
    input.layer(Conv2d::new(2, 1, 3).padding(1)).build().unwrap()
}

fn fitted(mut network: Network, data: &Dataset<'_>) -> Result<(Network, f64)> {
    let trainer = Trainer::new(Mse::new(), Adam::new(0.01)).batch_size(4).epochs(2);
    let history = trainer.standardize().validation_split(0.25).fit(&mut network, data)?;
    Ok((network, history.last().unwrap().validation.unwrap().loss))
}

#[track_caller]
fn assert_trains_alike(network: Network, source: &Dataset<'_>, arrays: &Dataset<'_>) {
    let (found, found_loss) = fitted(network.clone(), source).unwrap();
    let (expected, expected_loss) = fitted(network, arrays).unwrap();
    assert_same_bits("source", &found, &expected);
    // A source's rows have weights, so their losses are added up row by row.
    approx::assert_relative_eq!(found_loss, expected_loss, max_relative = 1e-6);
}

#[test]
fn a_source_with_lengths_trains_as_ragged_arrays_do() -> Result<()> {
    let ragged = |width| Ragged::new((0..ROWS).map(|row| sequence(row, width)));
    let arrays = Dataset::new(ragged(4)?, ragged(2)?)?;
    let source = Dataset::from_fn(ROWS, &[2], write_sequences)?;
    let source = source.input_lengths(0, length)?.target_lengths(0, length)?;
    assert_trains_alike(tagger(), &source, &arrays);
    assert_trains_alike(tagger(), &source.group_by_length()?, &arrays.group_by_length()?);
    Ok(())
}

#[test]
fn a_source_with_a_shape_trains_as_arrays_do() -> Result<()> {
    let x = random((ROWS, 2, 5, 3), 1);
    let y = random((ROWS, 1, 5, 3), 2);
    let source = Dataset::from_fn(ROWS, &[15], |example| {
        let row = example.row();
        aview_mut1(example.input(0)).assign(&x.index_axis(Axis(0), row).flatten());
        aview_mut1(example.target(0)).assign(&y.index_axis(Axis(0), row).flatten());
        Ok(())
    })?;
    assert_trains_alike(segmenter(), &source.input_shape(0, &[2, 5, 3])?, &Dataset::new(&x, &y)?);
    Ok(())
}

#[test]
fn shapes_that_are_missing_or_do_not_fit_are_named() {
    let source = || Dataset::from_fn(ROWS, &[15], |_| Ok(())).unwrap();
    let fit = |data: Result<Dataset<'_>>| fitted(segmenter(), &data?);
    assert_refused(fit(Ok(source())), &["`input`", "free axis", "`input_shape`"]);
    assert_refused(fit(source().input_shape(0, &[3, 5, 3])), &["`input`", "(1, 3, 5, 3)"]);
    assert_refused(fit(source().input_shape(0, &[2, 0, 3])), &["`input`", "(1, 2, 0, 3)"]);
    assert_refused(fit(source().input_shape(1, &[2, 5, 3])), &["input number 1"]);
    assert_refused(fit(source().input_lengths(0, length)), &["`input`", "`Shape::ANY`"]);
    assert_refused(source().input_lengths(0, |_| usize::MAX), &["the lengths"]);
    assert_refused(source().target_lengths(1, length), &["`target_lengths`", "below 1"]);
    assert_refused(crate::trainer::data(4).input_shape(0, &[4]), &["`input_shape`", "`from_fn`"]);
}
