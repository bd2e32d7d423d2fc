//! GPT-2's padding, its head, and where its generation stops.

use gemmnet::ndarray::{Array2, ArrayD, array, s};
use gemmnet::network::{Generation, Sampler, Stop};
use gemmnet::{Network, Workspace, models};
use safetensors::tensor::{Dtype, TensorView};
use serde_json::json;

use crate::common::{assert_close, assert_refused};
use crate::folders::{copy_of, edit_tensors, set, with_settings};
use crate::tiny::load;

const PROMPT: [usize; 3] = [5, 9, 2];

fn logits(net: &Network, ids: Array2<usize>) -> ArrayD<f32> {
    net.predict_named(&[("input_ids", &ids)]).unwrap().remove("logits").unwrap()
}

fn continuation(net: &Network) -> Vec<usize> {
    let mut workspace = Workspace::new();
    let tokens = net.generate(&mut workspace, &PROMPT, Sampler::new(1)).unwrap();
    tokens.take(200).map(Result::unwrap).collect()
}

#[test]
fn a_prompt_has_the_same_logits_wherever_its_padding_lies() {
    let net = load("gpt2");
    let ids = array![[0, 0, 5, 9, 2], [5, 0, 0, 9, 2], [5, 9, 2, 0, 0]];
    let mask = ids.mapv(|id: usize| u8::from(id != 0));
    let padded = net.predict_named(&[("input_ids", &ids), ("attention_mask", &mask)]).unwrap();
    let alone = logits(&net, array![[5, 9, 2]]);
    for (row, last) in [4, 4, 2].into_iter().enumerate() {
        let found = padded["logits"].slice(s![row, last, ..]);
        assert_close(&format!("row {row}"), &found, &alone.slice(s![0, 2, ..]), 1e-5);
    }
}

#[test]
fn a_head_that_differs_from_the_table_is_used() {
    let with_head = |factor: f32| {
        let table = load("gpt2").param("wte.weight").unwrap().value().to_owned();
        let bytes = table.iter().flat_map(|value| (factor * value).to_le_bytes());
        let head = TensorView::new(Dtype::F32, vec![264, 16], Vec::from_iter(bytes).leak());
        let folder = copy_of("gpt2");
        edit_tensors(&folder, |tensors| {
            tensors.insert("lm_head.weight".to_owned(), head.unwrap());
        });
        models::load(&folder).unwrap()
    };
    let tied = logits(&load("gpt2"), array![[5, 9]]);
    assert_close("doubled", &logits(&with_head(2.0), array![[5, 9]]), &(tied * 2.0), 1e-5);
    assert!(with_head(1.0).param("lm_head.weight").is_err());

    let saved = tempfile::tempdir().unwrap();
    models::save(&with_head(2.0), &saved).unwrap();
    let reloaded = models::load(&saved).unwrap();
    assert_eq!(logits(&reloaded, array![[5, 9]]), logits(&with_head(2.0), array![[5, 9]]));
}

#[test]
fn a_tied_table_may_be_stored_as_the_head() {
    let folder = copy_of("gpt2");
    edit_tensors(&folder, |tensors| {
        let table = tensors.remove("transformer.wte.weight").unwrap();
        tensors.insert("lm_head.weight".to_owned(), table);
    });
    let net = models::load(&folder).unwrap();
    assert_eq!(logits(&net, array![[5, 9]]), logits(&load("gpt2"), array![[5, 9]]));
}

#[test]
fn a_model_that_is_not_causal_sees_later_tokens() {
    let folder = with_settings("gpt2", json!({"is_causal": false, "n_layer": 1}));
    edit_tensors(&folder, |tensors| tensors.retain(|name, _| !name.contains(".h.1.")));
    let both_ways = models::load(&folder).unwrap();
    set(&folder, "config.json", json!({"is_causal": true}));
    let causal = models::load(&folder).unwrap();

    // In a single block, the last token sees all the others either way.
    let [found, expected] = [&both_ways, &causal].map(|net| logits(net, array![[5, 9, 2]]));
    assert_close("last", &found.slice(s![0, 2, ..]), &expected.slice(s![0, 2, ..]), 1e-5);
    assert!((found - expected).slice(s![0, 0, ..]).iter().any(|change| change.abs() > 1e-3));
    let mut workspace = Workspace::new();
    assert_refused(both_ways.generate(&mut workspace, &PROMPT, Sampler::greedy()), &["earlier"]);
    assert_refused(models::load(with_settings("bert", json!({"is_causal": true}))), &["is_causal"]);
}

#[test]
fn generation_ends_with_the_context_or_with_an_end_token() {
    let folder = with_settings("gpt2", json!({"eos_token_id": null}));
    let all = continuation(&models::load(&folder).unwrap());
    // The last of the 64 positions still predicts a token.
    assert_eq!(PROMPT.len() + all.len(), 65);

    let up_to = |end: usize| &all[..=all.iter().position(|&token| token == end).unwrap()];
    set(&folder, "config.json", json!({"eos_token_id": all[9]}));
    assert_eq!(continuation(&models::load(&folder).unwrap()), up_to(all[9]));
    set(&folder, "generation_config.json", json!({"eos_token_id": [999, all[20]]}));
    let net = Network::from_bytes(&models::load(&folder).unwrap().to_bytes().unwrap()).unwrap();
    assert_eq!(continuation(&net), up_to(all[20]));

    let saved = tempfile::tempdir().unwrap();
    models::save(&net, &saved).unwrap();
    assert_eq!(continuation(&models::load(&saved).unwrap()), up_to(all[20]));
}

#[test]
fn generation_says_why_it_stopped_and_goes_on_only_if_asked_to() {
    fn outcome(mut tokens: Generation<'_>) -> (usize, Option<Stop>) {
        let count = tokens.by_ref().take(200).count();
        (count, tokens.stop_reason())
    }
    let net = load("gpt2");
    let first = continuation(&net)[0];
    let mut workspace = Workspace::new();
    let mut run = |end_tokens: &[usize], slides| {
        let tokens = net.generate(&mut workspace, &PROMPT, Sampler::new(1)).unwrap();
        outcome(tokens.stop_at(end_tokens).sliding_window(slides))
    };
    assert_eq!(run(&[first], false), (1, Some(Stop::EndToken)));
    assert_eq!(run(&[], false), (62, Some(Stop::ContextFull)));
    assert_eq!(run(&[], true), (200, None));
}
