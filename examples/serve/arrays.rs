//! A network takes an array for each input, and answers with one for each output.

use std::collections::BTreeMap;

use gemmnet::data::AnyArray;
use gemmnet::{Error, Network, Result, Workspace};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::nested::Nested;
use crate::routes::Model;

/// The first axis of each input counts the examples.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    inputs: BTreeMap<String, Nested<f64>>,
}

#[derive(Serialize)]
pub struct Answer {
    outputs: BTreeMap<String, Nested<f32>>,
}

impl Model for Network {
    type Request = Request;
    type Answer = Answer;

    fn describe(&self) -> Value {
        let inputs: Vec<_> = self.input_names().collect();
        let outputs: Vec<_> = self.output_names().collect();
        json!({ "inputs": inputs, "outputs": outputs })
    }

    fn answer(&self, request: &Request) -> Result<Answer> {
        let mut arrays = Vec::new();
        for (name, nested) in &request.inputs {
            let uneven = || Error::shape(name, "lists of one length at each level", "uneven lists");
            arrays.push((name.as_str(), nested.to_array().ok_or_else(uneven)?));
        }
        let inputs: Vec<_> = arrays.iter().map(|(name, x)| (*name, x as &dyn AnyArray)).collect();

        let mut workspace = Workspace::new().threads(1);
        let predictions = self.predict_named_with(&mut workspace, &inputs)?;
        let mut outputs = BTreeMap::new();
        for name in self.output_names() {
            outputs.insert(name.to_owned(), Nested::from_array(&predictions.get(name)?));
        }
        Ok(Answer { outputs })
    }
}
