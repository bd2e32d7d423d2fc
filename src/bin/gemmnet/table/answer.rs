//! A table model's answer for one row, as JSON.

use std::collections::BTreeMap;

use gemmnet::table::Prediction;
use serde::Serialize;

#[derive(Serialize)]
pub struct RecordAnswer {
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    class: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    probabilities: BTreeMap<String, f32>,
    unseen: Vec<String>,
    out_of_range: Vec<String>,
    /// A record that came from no file has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
}

impl RecordAnswer {
    pub fn new(prediction: &Prediction, classes: &[String]) -> Self {
        let probabilities = prediction.probabilities().iter().copied();
        Self {
            value: prediction.value(),
            class: prediction.class().map(str::to_owned),
            probabilities: classes.iter().cloned().zip(probabilities).collect(),
            unseen: prediction.unseen().to_vec(),
            out_of_range: prediction.out_of_range().to_vec(),
            line: prediction.line(),
        }
    }
}
