//! T5, flan-T5 and Whisper, against `make_encoder_decoders.py`.

use std::path::PathBuf;

use gemmnet::data::Ragged;
use gemmnet::io::StateDict;
use gemmnet::loss::CrossEntropy;
use gemmnet::models::{self, Loader};
use gemmnet::ndarray::{Array2, Axis, Ix2, Slice, aview1, s};
use gemmnet::network::{Sampler, Sequence};
use gemmnet::optim::AdamW;
use gemmnet::{Dataset, Network, Trainer, Workspace};
use serde_json::json;
use tempfile::tempdir;

use crate::common::{assert_close, assert_refused, assert_same_bits};
use crate::expected::{Batch, Expected};
use crate::folders::{copy_of, edit_tensors, fixture, read_json, with_settings};

const STEPS: &str = "decoder_input_ids";
const MODELS: &[&str] = &[
    "t5",
    "flan-t5",
    #[cfg(feature = "audio")]
    "whisper",
];

fn folder_of(model: &str) -> String {
    format!("encoder-decoders/{model}")
}

/// A model, and what transformers computed for it.
pub struct Case {
    folder: PathBuf,
    pub net: Network,
    pub expected: Expected,
}

impl Case {
    fn new(model: &str, folder: PathBuf) -> Self {
        let net = models::load(&folder).unwrap();
        let case = Self { folder, net, expected: Expected::of(model) };
        #[cfg(feature = "audio")]
        let case = case.with_features();
        case
    }

    /// Gives Whisper's batches their spectrograms, and checks those. Most clips need padding.
    #[cfg(feature = "audio")]
    fn with_features(mut self) -> Self {
        let Ok(processor) = models::AudioProcessor::of(&self.net) else { return self };
        let rate = processor.rate() as usize;
        let audio = models::Audio::open(fixture("speech.flac")).unwrap();
        let clip = audio.into_samples(processor.rate()).unwrap();
        let long = clip.repeat(4);
        let sounds = [vec![&clip[..]], vec![&clip[2 * rate..], &clip], vec![&long, &clip[rate..]]];
        for (number, mut clips) in sounds.into_iter().enumerate() {
            clips.iter_mut().for_each(|x| *x = &x[..x.len().min(processor.max_samples())]);
            let features = processor.features(&clips).unwrap();
            let error = self.expected.distance(&format!("{number}/features"), &features);
            assert!(error < 1e-4, "the features of batch {number} are off by {error}");
            self.expected.batches[number].0.insert("input_features", features.into_dyn());
        }
        self
    }

    pub fn tiny(model: &str) -> Self {
        Self::new(model, fixture(&folder_of(model)))
    }

    fn served(&self) -> Network {
        let mut served = self.net.clone();
        served.optimize_for_serving().unwrap();
        served
    }

    fn check_outputs(&self, tolerance: f32) {
        self.expected.check_outputs(&self.net, tolerance);
        self.expected.check_outputs(&self.served(), tolerance);
    }

    /// Decodes all sources of a batch together, and then each alone.
    fn check_greedy_tokens(&self, batch: usize) {
        let expected = self.expected.tensor(&format!("{batch}/continuation")).mapv(|x| x as usize);
        let expected = expected.into_dimensionality::<Ix2>().unwrap();
        assert_eq!(expected.ncols(), 50);
        let net = self.served();
        let start = |row| start(&net, &self.expected.batches[batch], row);
        let sequences = Vec::from_iter((0..expected.nrows()).map(start));
        assert_eq!(self.greedy_tokens(&net, sequences.clone()), expected);
        for (sequence, expected) in sequences.into_iter().zip(expected.rows()) {
            assert_eq!(self.greedy_tokens(&net, vec![sequence]).row(0), expected);
        }
    }

    /// Returns 50 tokens for each sequence, none of which is the end token.
    fn greedy_tokens(&self, net: &Network, mut sequences: Vec<Sequence>) -> Array2<usize> {
        let end = read_json(self.folder.join("config.json"))["eos_token_id"].as_u64().unwrap();
        let prompt = self.expected.numbers("prompt");
        let mut steps = Array2::from_shape_fn((sequences.len(), prompt.len()), |(_, n)| prompt[n]);
        let mut tokens = Array2::zeros((sequences.len(), 50));
        let mut workspace = Workspace::new();
        for mut column in tokens.columns_mut() {
            let logits = net.advance(&mut workspace, &mut sequences, &steps).unwrap();
            for (token, logits) in column.iter_mut().zip(logits.rows()) {
                let mut logits = logits.to_vec();
                logits[end as usize] = f32::NEG_INFINITY;
                *token = Sampler::greedy().sample(&logits).unwrap();
            }
            steps = column.to_owned().insert_axis(Axis(1));
        }
        tokens
    }
}

/// Runs the encoder on one row of a batch, without its padding.
fn start(net: &Network, batch: &Batch, row: usize) -> Sequence {
    let length = batch.0.get("attention_mask").map(|mask| mask.slice(s![row, ..]).sum() as isize);
    let mut source = Batch(batch.0.clone());
    source.0.remove(STEPS);
    for x in source.0.values_mut() {
        x.slice_axis_inplace(Axis(0), Slice::from(row..=row));
        x.slice_axis_inplace(Axis(1), Slice::new(0, length, 1));
    }
    net.start(&mut Workspace::new(), &source.inputs()).unwrap()
}

pub fn tiny_cases() -> impl Iterator<Item = (&'static str, Case)> {
    MODELS.iter().map(|&model| (model, Case::tiny(model)))
}

/// T5 does not scale its scores, and scales its states before a tied head. flan-T5 has a gated tanh
/// GELU and a head of its own.
#[test]
fn logits_are_those_of_transformers() {
    tiny_cases().for_each(|(_, case)| case.check_outputs(1e-5));
}

#[test]
fn gradients_are_those_of_transformers() {
    tiny_cases().for_each(|(_, case)| case.expected.check_gradients(&case.net, 1e-4));
}

#[test]
fn greedy_tokens_are_those_of_transformers_alone_and_in_a_batch() {
    for (_, case) in tiny_cases() {
        (0..3).for_each(|batch| case.check_greedy_tokens(batch));
    }
}

/// The steps reach past the last of T5's buckets of distances.
#[test]
fn a_cache_gives_the_logits_of_the_whole_sequence_at_every_step() {
    for (model, Case { net, expected, .. }) in tiny_cases() {
        let batch = &expected.batches[2];
        let whole = batch.output(&net);
        let mut sequences = [0, 1].map(|row| start(&net, batch, row));
        let mut workspace = Workspace::new();
        assert!(whole.shape()[1] > 128);
        for step in 0..whole.shape()[1] {
            let tokens = batch.0[STEPS].slice(s![.., step..=step]);
            let logits = net.advance(&mut workspace, &mut sequences, &tokens).unwrap();
            assert_close(model, &logits, &whole.slice(s![.., step, ..]), 1e-5);
        }
    }
}

#[test]
fn a_model_is_saved_as_transformers_saves_it() {
    for (model, case) in tiny_cases() {
        let net = Network::from_bytes(&case.net.to_bytes().unwrap()).unwrap();
        case.expected.check_outputs(&net, 1e-5);
        let saved = tempdir().unwrap();
        models::save(&net, &saved).unwrap();
        assert_same_bits(model, &models::load(&saved).unwrap(), &case.net);
        let ours = StateDict::read(&saved).unwrap();
        assert!(ours.shapes().eq(StateDict::read(&case.folder).unwrap().shapes()), "{model}");
    }
}

#[test]
fn a_model_learns_replies_of_different_lengths() {
    for (model, Case { mut net, expected, .. }) in tiny_cases() {
        let mut source = Batch(expected.batches[2].0.clone());
        source.0.remove(STEPS);
        let replies = [&[0, 5, 9, 7, 11][..], &[0, 8, 6]].map(aview1);
        let steps = Ragged::new(replies.map(|reply| reply.slice_move(s![..-1]))).unwrap();
        let targets = Ragged::new(replies.map(|reply| reply.slice_move(s![1..]))).unwrap();
        let data = source.0.iter().fold(Dataset::builder(), |data, (name, x)| data.input(name, x));
        let data = data.input(STEPS, steps).target("logits", targets).build().unwrap();
        let mut trainer = Trainer::new(CrossEntropy::new(), AdamW::new(0.02)).epochs(40);
        let before = trainer.evaluate(&net, &data).unwrap().loss;
        trainer.fit(&mut net, &data).unwrap();
        let after = trainer.evaluate(&net, &data).unwrap().loss;
        assert!(after < before / 2.0, "{model}: from {before} to {after}");
    }
}

#[test]
fn t5_embeds_with_its_encoder_alone() {
    let Case { folder, expected, .. } = Case::tiny("t5");
    let mut source = Batch(expected.batches[0].0.clone());
    source.0.remove(STEPS);
    let net = Loader::new(folder).embedding().load().unwrap();
    assert_close("embedding", &source.output(&net), &expected.tensor("embedding"), 1e-5);

    let saved = tempdir().unwrap();
    models::save(&net, &saved).unwrap();
    assert_eq!(read_json(saved.path().join("config.json"))["architectures"][0], "T5EncoderModel");
    assert_eq!(source.output(&models::load(&saved).unwrap()), source.output(&net));
}

#[test]
fn t5_loads_with_copies_of_its_table() {
    let folder = copy_of(&folder_of("t5"));
    edit_tensors(&folder, |tensors| {
        for twin in ["encoder.embed_tokens", "decoder.embed_tokens", "lm_head"] {
            tensors.insert(format!("{twin}.weight"), tensors["shared.weight"].clone());
        }
    });
    assert_same_bits("t5", &models::load(&folder).unwrap(), &Case::tiny("t5").net);
}

/// Version 5 of transformers calls every T5's head tied, and has a setting for the factor.
#[test]
fn flan_t5_keeps_its_own_head_where_the_configuration_calls_it_tied() {
    let settings = json!({"tie_word_embeddings": true, "scale_decoder_outputs": false});
    let net = models::load(with_settings(&folder_of("flan-t5"), settings)).unwrap();
    Expected::of("flan-t5").check_outputs(&net, 1e-5);
}

#[test]
fn a_setting_that_is_not_implemented_is_named() {
    for (model, settings) in [
        ("t5", json!({"feed_forward_proj": "gated-mish", "dense_act_fn": "mish"})),
        ("t5", json!({"architectures": ["T5ForQuestionAnswering"], "is_decoder": true})),
        ("whisper", json!({"scale_embedding": true, "apply_spec_augment": true})),
        ("whisper", json!({"encoder_layerdrop": 0.1, "decoder_attention_heads": 3})),
    ] {
        for (key, value) in settings.as_object().unwrap() {
            let loaded = models::load(with_settings(&folder_of(model), json!({key: value})));
            assert_refused(loaded, &["config.json", key]);
        }
    }
    let embedding = Loader::new(fixture(&folder_of("whisper"))).embedding().load();
    assert_refused(embedding, &["Whisper", "transcribes"]);
}

#[cfg(all(feature = "hf-hub", feature = "tokenizers"))]
mod real {
    use super::*;

    fn check(model: &str) -> Case {
        let case = Case::new(model, models::fetch(model).unwrap());
        case.check_outputs(1e-4);
        case.expected.check_gradients(&case.net, 1e-4);
        case.check_greedy_tokens(2);
        case
    }

    fn check_t5(model: &str) {
        let Case { net, expected, .. } = check(model);
        let texts = read_json(fixture("texts.json"));
        let prompted = |text: &serde_json::Value| {
            format!("translate English to German: {}", text.as_str().unwrap())
        };
        let texts = Vec::from_iter(texts["batches"][2].as_array().unwrap().iter().map(prompted));
        let tokens = models::Tokenizer::of(&net).unwrap().encode(&texts).unwrap();
        let ids = crate::texts::input_of(&tokens, "input_ids");
        let mask = expected.numbers("2/attention_mask");
        let padded_with_zeros = ids.iter().zip(mask).map(|(id, kept)| id * kept);
        assert_eq!(Vec::from_iter(padded_with_zeros), expected.numbers("2/input_ids"));
    }

    #[test]
    #[ignore = "downloads 242 MB"]
    fn t5_small() {
        check_t5("google-t5/t5-small");
    }

    #[test]
    #[ignore = "downloads 308 MB"]
    fn larger_flan_t5_small() {
        check_t5("google/flan-t5-small");
    }

    #[test]
    #[cfg(feature = "audio")]
    #[ignore = "downloads 151 MB"]
    fn larger_whisper_tiny() {
        check("openai/whisper-tiny");
    }
}
