//! `/predict` with a table's model: records go in, and answers in the target's own terms come out.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use gemmnet::table::{Prediction, TableModel};
use gemmnet::{Error, Network, Result};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{MAX_BYTES_OF_NUMBERS, Route, Service};
use crate::serve::http::{BYTES_PER_NUMBER, Call};
use crate::serve::refusal::{Outcome, Refusal};
use crate::serve::work::{Batched, Batcher, Setup};
use crate::table::answer::RecordAnswer;

const RECORDS_PER_BATCH: usize = 256;
/// The answer to a record takes about this much memory, beside its classes.
const BYTES_PER_RECORD: usize = 256;

pub fn service(mut network: Network, setup: Setup) -> Result<Service> {
    network.optimize_for_serving()?;
    let model = TableModel::from_network(network)?;
    let encoder = model.encoder();
    let description = json!({
        "columns": encoder.columns(),
        "target": encoder.target(),
        "classes": encoder.classes(),
    });
    let handler = post(async |State(batcher): State<Arc<Batcher<TableModel>>>, call| {
        predict(&batcher, call).await.map_err(Refusal::unprocessable)
    });
    let handler = handler.with_state(Batcher::start(model, setup)?);
    let routes = vec![Route { path: "/predict", handler }];
    Ok(Service { routes, description, max_request_bytes: MAX_BYTES_OF_NUMBERS })
}

#[derive(Serialize)]
struct Answer<'a> {
    predictions: Vec<RecordAnswer<'a>>,
}

async fn predict(batcher: &Batcher<TableModel>, mut call: Call) -> Outcome<Response> {
    let mut fields = call.fields()?;
    let records: Vec<Box<RawValue>> = fields.required("records")?;
    fields.finish()?;
    let classes = batcher.model.encoder().classes().unwrap_or_default();
    let for_classes: usize = classes.iter().map(|class| class.len() + BYTES_PER_NUMBER).sum();
    call.reserve(records.len(), BYTES_PER_RECORD + for_classes)?;

    let predictions = batcher.run(records).await?;
    let answers = predictions.iter().map(|prediction| RecordAnswer::new(prediction, classes));
    call.answer(&Answer { predictions: answers.collect() })
}

impl Batched for TableModel {
    /// A record has the value of each column under its name.
    type Input = Box<RawValue>;
    type Output = Prediction;

    fn share(&self, _: &Box<RawValue>) -> f64 {
        1.0 / RECORDS_PER_BATCH as f64
    }

    fn run(&self, records: &[Box<RawValue>]) -> Result<Vec<Prediction>> {
        records.iter().map(|record| self.predict_record(cells(record)?)).collect()
    }

    fn blame(_: &Box<RawValue>, index: usize, error: Error) -> Refusal {
        Refusal::from(error).about(format_args!("records[{index}]"))
    }
}

/// Writes each value of a record as a table's cell would hold it.
fn cells(record: &RawValue) -> Result<Vec<(String, String)>> {
    let values: BTreeMap<String, &RawValue> = serde_json::from_str(record.get())
        .map_err(|_| Error::other("a record must be an object, with a value for each column"))?;
    let mut cells = Vec::new();
    for (column, value) in values {
        if value.get().starts_with(['[', '{']) {
            let expected = "a number, a text, a boolean or null";
            return Err(Error::shape(
                format_args!("column `{column}`"),
                expected,
                "several values",
            ));
        }
        let cell = match serde_json::from_str(value.get()).map_err(Error::other)? {
            Value::Null => String::new(),
            Value::String(text) => text,
            other => other.to_string(),
        };
        cells.push((column, cell));
    }
    Ok(cells)
}
