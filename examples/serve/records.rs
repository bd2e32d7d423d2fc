//! A table's model takes records by column name, and answers in the target's own terms.

use std::collections::BTreeMap;

use gemmnet::table::{Prediction, TableModel};
use gemmnet::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::routes::Model;

/// A record has the value of each column under its name.
type Record = BTreeMap<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    records: Vec<Record>,
}

#[derive(Serialize)]
pub struct Answer {
    predictions: Vec<RecordAnswer>,
}

#[derive(Serialize)]
struct RecordAnswer {
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    class: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    probabilities: BTreeMap<String, f32>,
    unseen: Vec<String>,
    out_of_range: Vec<String>,
}

impl Model for TableModel {
    type Request = Request;
    type Answer = Answer;

    fn describe(&self) -> Value {
        let encoder = self.encoder();
        json!({
            "columns": encoder.columns(),
            "target": encoder.target(),
            "classes": encoder.classes(),
        })
    }

    fn answer(&self, request: &Request) -> Result<Answer> {
        let classes = self.encoder().classes().unwrap_or_default();
        let mut predictions = Vec::new();
        for (place, record) in request.records.iter().enumerate() {
            let prediction = self
                .predict_record(cells(record, place)?)
                .map_err(|error| Error::other(format!("records[{place}]: {error}")))?;
            predictions.push(RecordAnswer::new(&prediction, classes));
        }
        Ok(Answer { predictions })
    }
}

/// Writes each value as a table's cell would hold it.
fn cells(record: &Record, place: usize) -> Result<Vec<(&String, String)>> {
    let mut cells = Vec::new();
    for (column, value) in record {
        let cell = match value {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            Value::Bool(_) | Value::Number(_) => value.to_string(),
            Value::Array(_) | Value::Object(_) => {
                let subject = format!("records[{place}]: column `{column}`");
                let expected = "a number, a text, a boolean or null";
                return Err(Error::shape(subject, expected, "several values"));
            }
        };
        cells.push((column, cell));
    }
    Ok(cells)
}

impl RecordAnswer {
    fn new(prediction: &Prediction, classes: &[String]) -> Self {
        let probabilities = prediction.probabilities().iter().copied();
        Self {
            value: prediction.value(),
            class: prediction.class().map(str::to_owned),
            probabilities: classes.iter().cloned().zip(probabilities).collect(),
            unseen: prediction.unseen().to_vec(),
            out_of_range: prediction.out_of_range().to_vec(),
        }
    }
}
