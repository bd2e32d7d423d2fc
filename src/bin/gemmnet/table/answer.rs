//! A table model's answer for one row, as JSON.

use gemmnet::table::Prediction;
use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub struct RecordAnswer<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    class: Option<&'a str>,
    #[serde(skip_serializing_if = "Probabilities::is_empty")]
    probabilities: Probabilities<'a>,
    unseen: &'a [String],
    out_of_range: &'a [String],
    /// A record that came from no file has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
}

/// These are written as an object, with each class's probability under its name.
struct Probabilities<'a> {
    classes: &'a [String],
    values: &'a [f32],
}

impl<'a> RecordAnswer<'a> {
    pub fn new(prediction: &'a Prediction, classes: &'a [String]) -> Self {
        Self {
            value: prediction.value(),
            class: prediction.class(),
            probabilities: Probabilities { classes, values: prediction.probabilities() },
            unseen: prediction.unseen(),
            out_of_range: prediction.out_of_range(),
            line: prediction.line(),
        }
    }
}

impl Probabilities<'_> {
    fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}

impl Serialize for Probabilities<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.classes.iter().zip(self.values))
    }
}
