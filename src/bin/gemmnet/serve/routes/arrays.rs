//! `/predict` with a network: an array for each input goes in, and one for each output comes out.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use gemmnet::data::AnyArray;
use gemmnet::ndarray::{ArrayD, Axis, Slice};
use gemmnet::network::Estimate;
use gemmnet::{Error, Network, Result, Workspace};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::nested::{Nested, Parsed};
use super::{MAX_BYTES_OF_NUMBERS, Route, Service};
use crate::serve::fields;
use crate::serve::http::{BYTES_PER_NUMBER, Call};
use crate::serve::refusal::{Outcome, Refusal};
use crate::serve::work::{Batched, Batcher, Setup, lock};

/// A batch ends at so many rows or so many multiplications.
const ROWS_PER_BATCH: u64 = 256;
const MULTIPLICATIONS_PER_BATCH: u64 = 10_000_000_000;
/// A value that a layer writes counts as so many multiplications, so their limit bounds memory too.
const WORK_PER_VALUE: u64 = 64;

/// An array for each input or output, by its name.
type Arrays<T> = BTreeMap<String, ArrayD<T>>;

struct Predictor {
    network: Network,
    max_layer_work: u64,
    /// Estimates have their own workspace, so that they never wait for a batch.
    for_estimates: Mutex<Workspace>,
    for_batches: Mutex<Workspace>,
}

/// Some rows of a request, or all of it if its rows affect each other.
struct Piece {
    arrays: Arrays<f64>,
    first_row: usize,
    share: f64,
}

#[derive(Serialize)]
struct Answer<'a> {
    outputs: BTreeMap<&'a str, Nested<'a>>,
}

pub fn service(mut network: Network, max_layer_work: u64, setup: Setup) -> Result<Service> {
    network.optimize_for_serving()?;
    let inputs: Vec<_> = network.input_names().collect();
    let outputs: Vec<_> = network.output_names().collect();
    let description = json!({"inputs": inputs, "outputs": outputs});
    let workspace = Workspace::new().threads(setup.threads).interrupt_when(setup.is_deserted());
    let predictor = Predictor {
        network,
        max_layer_work,
        for_estimates: Mutex::default(),
        for_batches: Mutex::new(workspace),
    };
    let handler = post(async |State(batcher): State<Arc<Batcher<Predictor>>>, call| {
        predict(&batcher, call).await.map_err(Refusal::unprocessable)
    });
    let handler = handler.with_state(Batcher::start(predictor, setup)?);
    let routes = vec![Route { path: "/predict", handler }];
    Ok(Service { routes, description, max_request_bytes: MAX_BYTES_OF_NUMBERS })
}

async fn predict(batcher: &Batcher<Predictor>, mut call: Call) -> Outcome<Response> {
    let predictor = &batcher.model;
    let arrays = read_arrays(&call)?;
    let estimate =
        predictor.network.estimate(&mut lock(&predictor.for_estimates), &named(&arrays))?;
    call.reserve(arrays.values().map(ArrayD::len).sum(), size_of::<f64>())?;
    call.reserve(estimate.output_values, BYTES_PER_NUMBER)?;

    let pieces = batcher.run(predictor.cut(arrays, &estimate)?).await?;
    let outputs = join(&pieces)?;
    let outputs = outputs.iter().map(|(name, array)| (name.as_str(), Nested(array.view())));
    call.answer(&Answer { outputs: outputs.collect() })
}

fn read_arrays(call: &Call) -> Outcome<Arrays<f64>> {
    let mut fields = call.fields()?;
    let inputs: BTreeMap<String, &RawValue> = fields.required("inputs")?;
    fields.finish()?;
    let parse = |(name, value)| {
        let Parsed(array) = fields::parse(value, format_args!("inputs.{name}"))?;
        Ok((name, array))
    };
    inputs.into_iter().map(parse).collect()
}

impl Predictor {
    /// Cuts a request into pieces of at most one batch, unless a layer would take too long.
    fn cut(&self, arrays: Arrays<f64>, estimate: &Estimate) -> Outcome<Vec<Piece>> {
        let rows = if estimate.keeps_rows_apart { row_count(&arrays) } else { 0 };
        let for_one_example = |amount: u64| amount / rows.max(1) as u64;
        let writing = (estimate.largest_array as u64).saturating_mul(WORK_PER_VALUE);
        // A pass can be interrupted only between its layers.
        let work = for_one_example(estimate.costliest_layer.max(writing));
        if work > self.max_layer_work {
            return Err(Refusal::too_large(format_args!(
                "one layer would take the work of {work} multiplications, and --max-layer-work is \
                 {}: send a smaller example",
                self.max_layer_work
            )));
        }
        if rows == 0 {
            return Ok(vec![Piece { arrays, first_row: 0, share: f64::INFINITY }]);
        }
        let fitting = MULTIPLICATIONS_PER_BATCH / for_one_example(estimate.multiplications).max(1);
        let batch_rows = fitting.clamp(1, ROWS_PER_BATCH) as usize;
        let piece = |first_row: usize| {
            let count = batch_rows.min(rows - first_row);
            let arrays = take_rows(&arrays, first_row, count);
            Piece { arrays, first_row, share: count as f64 / batch_rows as f64 }
        };
        Ok((0..rows).step_by(batch_rows).map(piece).collect())
    }

    fn predict(&self, inputs: &Arrays<f64>) -> Result<Arrays<f32>> {
        let mut workspace = lock(&self.for_batches);
        let predictions = self.network.predict_named_with(&mut workspace, &named(inputs))?;
        let output = |name: &str| Ok((name.to_owned(), predictions.get(name)?.to_owned()));
        self.network.output_names().map(output).collect()
    }
}

impl Batched for Predictor {
    type Input = Piece;
    type Output = Arrays<f32>;

    fn share(&self, piece: &Piece) -> f64 {
        piece.share
    }

    /// Nothing is padded, since only the client knows what padding would mean.
    fn can_join(first: &Piece, next: &Piece) -> bool {
        let mut pairs = first.arrays.values().zip(next.arrays.values());
        first.arrays.keys().eq(next.arrays.keys())
            && pairs.all(|(first, next)| first.shape().get(1..) == next.shape().get(1..))
    }

    fn run(&self, pieces: &[Piece]) -> Result<Vec<Arrays<f32>>> {
        if let [piece] = pieces {
            return Ok(vec![self.predict(&piece.arrays)?]);
        }
        let outputs = self.predict(&join(pieces.iter().map(|piece| &piece.arrays))?)?;
        let mut end = 0;
        let own_rows = |piece: &Piece| {
            let count = row_count(&piece.arrays);
            end += count;
            take_rows(&outputs, end - count, count)
        };
        Ok(pieces.iter().map(own_rows).collect())
    }

    fn blame(piece: &Piece, _: usize, mut error: Error) -> Refusal {
        if let Error::Value { row, .. } = &mut error {
            *row += piece.first_row;
        }
        error.into()
    }
}

fn named(arrays: &Arrays<f64>) -> Vec<(&str, &dyn AnyArray)> {
    arrays.iter().map(|(name, array)| (name.as_str(), array as &dyn AnyArray)).collect()
}

fn row_count(arrays: &Arrays<f64>) -> usize {
    arrays.values().next().and_then(|array| array.shape().first().copied()).unwrap_or(0)
}

fn take_rows<T: Clone>(arrays: &Arrays<T>, first: usize, count: usize) -> Arrays<T> {
    let rows =
        |array: &ArrayD<T>| array.slice_axis(Axis(0), Slice::from(first..first + count)).to_owned();
    arrays.iter().map(|(name, array)| (name.clone(), rows(array))).collect()
}

/// Puts the rows of each name one after the other.
fn join<'a, T: Clone + 'a>(parts: impl IntoIterator<Item = &'a Arrays<T>>) -> Result<Arrays<T>> {
    let mut parts = parts.into_iter();
    let mut joined = parts.next().cloned().unwrap_or_default();
    for part in parts {
        for (array, more) in joined.values_mut().zip(part.values()) {
            array.append(Axis(0), more.view()).map_err(Error::other)?;
        }
    }
    Ok(joined)
}
