//! What transformers or timm computed for one model, and the comparisons with it.

use std::collections::BTreeMap;

use gemmnet::data::AnyArray;
use gemmnet::io::StateDict;
use gemmnet::models::Head;
use gemmnet::ndarray::{Array1, ArrayD, ArrayRef, Axis, Dimension, s, stack};
use gemmnet::network::Sampler;
use gemmnet::{Gradients, Network, Workspace};

use crate::folders::fixture;

const OUTPUT_SAMPLES: usize = 500;
const TINY_ENCODER_SAMPLES: usize = 60;
const GRADIENT_SAMPLES: usize = 24;
/// This batch has several examples, and gave the gradients.
const GRADIENT_BATCH: usize = 1;

/// The arrays of one batch, by the names of their inputs.
pub struct Batch(pub BTreeMap<&'static str, ArrayD<f32>>);

impl Batch {
    /// Scales bytes as `make_fixtures.py` does.
    pub fn of_pictures(bytes: ArrayD<f32>) -> Self {
        Self([("pixel_values", bytes / 64.0 - 2.0)].into())
    }

    pub fn inputs(&self) -> Vec<(&str, &dyn AnyArray)> {
        self.0.iter().map(|(name, values)| (*name, values as &dyn AnyArray)).collect()
    }

    pub fn output(&self, net: &Network) -> ArrayD<f32> {
        output_of(net, &self.inputs())
    }
}

/// Returns the network's only output, or the two of a head that finds answers side by side.
fn output_of(net: &Network, inputs: &[(&str, &dyn AnyArray)]) -> ArrayD<f32> {
    let mut outputs = net.predict_named(inputs).unwrap();
    if outputs.len() == 1 {
        return outputs.pop_first().unwrap().1;
    }
    stack![Axis(2), outputs["start_logits"], outputs["end_logits"]]
}

pub struct Expected {
    model: String,
    tensors: StateDict,
    /// The results of an encoder are under the name of a head, and are zeros at padding.
    head: Option<Head>,
    pub batches: Vec<Batch>,
}

impl Expected {
    pub fn of(model: &str) -> Self {
        let model = model.rsplit('/').next().unwrap().to_owned();
        let tensors = StateDict::read(fixture(&format!("expected/{model}.safetensors"))).unwrap();
        let batch = |number: usize| {
            let input = |name| tensors.tensor(&format!("{number}/{name}")).ok();
            let names = ["input_ids", "attention_mask", "token_type_ids", "decoder_input_ids"];
            let names = names.into_iter();
            let texts = Batch(names.filter_map(|name| Some((name, input(name)?))).collect());
            input("bytes").map(Batch::of_pictures).or((!texts.0.is_empty()).then_some(texts))
        };
        let batches = (0..).map_while(batch).collect();
        Self { model, tensors, head: None, batches }
    }

    /// Reads what `make_encoders.py` recorded for one head of a model.
    pub fn of_head(model: &str, head: Head) -> Self {
        Self { head: Some(head), ..Self::of(model) }
    }

    pub fn name_of(head: Head) -> &'static str {
        match head {
            Head::MaskedWord => "masked",
            Head::Classification => "sequence",
            Head::TokenClassification => "token",
            Head::QuestionAnswering => "answer",
            _ => "features",
        }
    }

    fn prefix(&self) -> String {
        self.head.map_or(String::new(), |head| format!("{}/", Self::name_of(head)))
    }

    /// Makes an encoder's values zeros at the padding of a batch, if it has some for each token.
    fn without_padding(&self, batch: usize, values: ArrayD<f32>) -> ArrayD<f32> {
        if self.head.is_none() || values.ndim() < 3 {
            return values;
        }
        values * self.batches[batch].0["attention_mask"].view().insert_axis(Axis(2))
    }

    pub fn tensor(&self, name: &str) -> ArrayD<f32> {
        self.tensors.tensor(name).unwrap()
    }

    pub fn numbers(&self, name: &str) -> Vec<usize> {
        self.tensor(name).iter().map(|&value| value as usize).collect()
    }

    /// Returns the largest difference between these values and the sample of that name.
    pub fn distance(&self, name: &str, found: &ArrayRef<f32, impl Dimension>) -> f32 {
        let count =
            if self.model.starts_with("tiny-") { TINY_ENCODER_SAMPLES } else { OUTPUT_SAMPLES };
        distance(&sample(found, count), self.tensor(name).as_slice().unwrap())
    }

    /// No output of any batch may be further off than this.
    pub fn check_outputs(&self, net: &Network, tolerance: f32) {
        assert!(self.batches.len() >= 2);
        for (number, batch) in self.batches.iter().enumerate() {
            self.check_output(number, batch.output(net), tolerance);
        }
    }

    fn check_output(&self, batch: usize, found: ArrayD<f32>, tolerance: f32) {
        let name = format!("{}{batch}/output", self.prefix());
        let error = self.distance(&name, &self.without_padding(batch, found));
        println!("{}, {name}: off by {error:.1e}", self.model);
        assert!(error <= tolerance, "{}, {name}: off by {error}", self.model);
    }

    /// Checks an encoder's tokens and outputs from the texts themselves, which run without padding.
    #[cfg(feature = "tokenizers")]
    pub fn check_texts(&self, net: &Network, tolerance: f32) {
        let tokenizer = gemmnet::models::Tokenizer::of(net).unwrap();
        let texts = crate::folders::read_json(fixture("texts.json"));
        let batches: Vec<Vec<String>> = serde_json::from_value(texts["batches"].clone()).unwrap();
        let pairs: Vec<(String, String)> = serde_json::from_value(texts["pairs"].clone()).unwrap();
        let long = vec![batches[2].join(" "); 7].join(" ");
        let last = [&long, " a  <pad> [PAD] b <mask> [MASK]. "];
        let mut all = Vec::from_iter(batches.iter().map(|batch| tokenizer.encode(batch)));
        all.extend([tokenizer.encode_pairs(&pairs), tokenizer.encode(&last)]);
        assert_eq!(all.len(), self.batches.len());
        for (number, tokens) in all.into_iter().map(Result::unwrap).enumerate() {
            let Batch(expected) = &self.batches[number];
            let real = |ids: Vec<usize>| {
                let pairs = ids.into_iter().zip(&expected["attention_mask"]);
                Vec::from_iter(pairs.filter(|(_, kept)| **kept == 1.0).map(|(id, _)| id))
            };
            let ids = crate::texts::input_of(&tokens, "input_ids");
            let expected_ids = self.numbers(&format!("{number}/input_ids"));
            assert_eq!(ids.len(), expected_ids.len(), "{}", self.model);
            assert_eq!(real(ids), real(expected_ids), "{}", self.model);
            self.check_output(number, output_of(net, &tokens.inputs()), tolerance);
        }
    }

    /// No gradient may be further off than this share of its tensor's largest value.
    pub fn check_gradients(&self, net: &Network, tolerance: f32) {
        let gradients = self.gradients(net);
        let prefix = format!("{}gradient/", self.prefix());
        let names = self.tensors.shapes().filter_map(|(name, _)| name.strip_prefix(&prefix));
        let expected: Vec<_> =
            names.map(|name| (name, self.tensor(&format!("{prefix}{name}")))).collect();
        assert!(expected.len() >= 20);
        let largest_of_all = expected.iter().map(|(_, own)| own[1]).fold(0.0, f32::max);
        let mut worst = 0.0_f32;
        for (name, expected) in expected {
            // The bias of a tied head is a layer of its own here.
            let found = gradients.get(name).or_else(|_| gradients.get(&format!("{name}.weight")));
            let found = found.unwrap();
            let (norm, largest) = (expected[0], expected[1]);
            let samples = expected.slice(s![2..]).to_vec();
            let error = distance(&sample(&found, GRADIENT_SAMPLES), &samples);
            let found_norm = found.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt() as f32;
            // Softmax cancels a bias of the keys, so that its gradient is nothing but rounding.
            let error =
                match ["key.bias", "k.bias", "k_lin.bias"].iter().any(|end| name.ends_with(end)) {
                    true => error / largest_of_all,
                    false => (error / largest).max((found_norm / norm - 1.0).abs()),
                };
            assert!(
                error <= tolerance,
                "{}: the gradient of `{name}` is off by {error}",
                self.model
            );
            worst = worst.max(error);
        }
        println!("{}: gradients off by {worst:.1e}", self.model);
    }

    /// Differentiates the sum of the outputs, each weighted by the sine of its place.
    fn gradients(&self, net: &Network) -> Gradients {
        // BatchNorm uses the batch's statistics, but the texts have no dropout.
        let mut workspace = Workspace::new().training(net.input_names().eq(["pixel_values"]));
        let pass =
            net.forward_named(&mut workspace, &self.batches[GRADIENT_BATCH].inputs()).unwrap();
        let output = net.output_names().next().unwrap();
        let shape = self.batches[GRADIENT_BATCH].output(net).raw_dim();
        let sines =
            (0..pass.output(output).unwrap().len()).map(|place| (place as f64).sin() as f32);
        let weights = ArrayD::from_shape_vec(shape, sines.collect()).unwrap();
        let weights = self.without_padding(GRADIENT_BATCH, weights);
        let mut gradients = Gradients::new();
        pass.backward(net, &[(output, &weights)], &mut gradients).unwrap();
        gradients
    }

    pub fn check_greedy_generation(&self, net: &Network) {
        let (expected, mut workspace) = (self.numbers("continuation"), Workspace::new());
        let tokens = net.generate(&mut workspace, &self.numbers("prompt"), Sampler::greedy());
        let tokens = tokens.unwrap().stop_at(&[]);
        let found: Vec<_> = tokens.take(expected.len()).map(Result::unwrap).collect();
        assert!(expected.len() >= 40);
        assert_eq!(found, expected);
    }
}

fn sample(values: &ArrayRef<f32, impl Dimension>, count: usize) -> Array1<f32> {
    values.iter().step_by((values.len() / count) | 1).copied().collect()
}

fn distance(found: &Array1<f32>, expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let differences = found.iter().zip(expected).map(|(found, expected)| (found - expected).abs());
    differences.max_by(f32::total_cmp).unwrap()
}
