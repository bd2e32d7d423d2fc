//! A tiny encoder of each family with each of its heads, against `make_encoders.py`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use gemmnet::io::StateDict;
use gemmnet::loss::{CrossEntropy, Link};
use gemmnet::models::{self, Head, Loader, Pooling};
use gemmnet::ndarray::{ArrayD, Axis, concatenate, s};
use gemmnet::optim::AdamW;
use gemmnet::{Dataset, Network, Trainer};
use safetensors::SafeTensors;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::common::{assert_close, assert_refused, assert_same_bits};
use crate::expected::{Batch, Expected};
use crate::folders::{copy_of, edit_tensors, fixture, read_json, set, with_settings};

pub const FAMILIES: [&str; 6] =
    ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert"];
const HEADS: [Head; 5] = [
    Head::Features,
    Head::MaskedWord,
    Head::Classification,
    Head::TokenClassification,
    Head::QuestionAnswering,
];

fn folder_of(family: &str) -> String {
    format!("encoders/{family}")
}

pub fn expected(family: &str, head: Head) -> Expected {
    Expected::of_head(&format!("tiny-{family}"), head)
}

/// Makes the folder that transformers publishes a family's model in, with this head.
fn published(family: &str, head: Head) -> TempDir {
    let folder = copy_of(&folder_of(family));
    let (ending, classes) = match head {
        Head::Classification => ("SequenceClassification", 3),
        Head::TokenClassification => ("TokenClassification", 3),
        Head::QuestionAnswering => ("QuestionAnswering", 2),
        _ => return folder,
    };
    let config = read_json(folder.path().join("config.json"));
    let class = config["architectures"][0].as_str().unwrap().replace("MaskedLM", ending);
    set(&folder, "config.json", json!({"architectures": [class], "num_labels": classes}));

    let results = fs::read(fixture(&format!("expected/tiny-{family}.safetensors"))).unwrap();
    let results = SafeTensors::deserialize(results.leak()).unwrap().tensors();
    let prefix = format!("{}/weights/", Expected::name_of(head));
    edit_tensors(&folder, |tensors| {
        let of_masked_words = ["cls.", "lm_head.", "vocab_", "decoder."];
        tensors.retain(|name, _| !of_masked_words.iter().any(|start| name.starts_with(start)));
        for (name, tensor) in results {
            tensors.extend(name.strip_prefix(&prefix).map(|name| (name.to_owned(), tensor)));
        }
    });
    folder
}

pub fn load(family: &str, head: Head) -> Network {
    let folder = published(family, head);
    Loader::new(&folder).head(head).load().unwrap()
}

pub fn each_model() -> impl Iterator<Item = (&'static str, Head)> {
    FAMILIES.into_iter().flat_map(|family| HEADS.map(|head| (family, head)))
}

fn tensors_in(folder: impl AsRef<Path>) -> BTreeMap<String, ArrayD<f32>> {
    let weights = StateDict::read(folder).unwrap();
    weights.shapes().map(|(name, _)| (name.to_owned(), weights.tensor(name).unwrap())).collect()
}

#[test]
fn each_head_gives_the_outputs_of_transformers() {
    for (family, head) in each_model() {
        let folder = published(family, head);
        // Only the head for masked words has to be asked for.
        let mut net = match head {
            Head::MaskedWord => Loader::new(&folder).head(head).load().unwrap(),
            _ => models::load(&folder).unwrap(),
        };
        assert_eq!(models::head(&net).unwrap(), head, "{family}");
        let expected = expected(family, head);
        expected.check_outputs(&net, 1e-5);
        net.optimize_for_serving().unwrap();
        expected.check_outputs(&net, 1e-5);
        #[cfg(feature = "tokenizers")]
        expected.check_texts(&net, 1e-5);
    }
}

#[test]
fn gradients_are_those_of_transformers() {
    for family in FAMILIES {
        expected(family, Head::MaskedWord).check_gradients(&load(family, Head::MaskedWord), 1e-4);
    }
}

#[test]
fn each_head_is_saved_as_transformers_saves_it() {
    for (family, head) in each_model() {
        let theirs = published(family, head);
        let net = Loader::new(&theirs).head(head).load().unwrap();
        let net = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
        let ours = tempdir().unwrap();
        models::save(&net, &ours).unwrap();

        let reloaded = models::load(&ours).unwrap();
        assert_eq!(models::head(&reloaded).unwrap(), head, "{family}");
        assert_same_bits(family, &reloaded, &net);
        expected(family, head).check_outputs(&reloaded, 1e-5);
        if head != Head::Features {
            let mut tensors = tensors_in(&theirs);
            // A head that is not tied has a bias of its own, and this one is never used.
            tensors.retain(|name, _| !(family == "xlm-roberta" && name == "lm_head.bias"));
            assert!(tensors_in(&ours) == tensors, "{family}, {head:?}");
        }
    }
}

#[test]
fn a_new_head_of_each_kind_learns_and_is_saved_as_its_class() {
    for (family, head) in each_model().filter(|(_, head)| HEADS[2..4].contains(head)) {
        let loader = Loader::new(fixture(&folder_of(family))).head(head);
        let mut net = loader.new_head_for(&["a", "b", "c"]).load().unwrap();
        let batch = expected(family, head).batches.remove(1);
        let ids = &batch.0["input_ids"];
        let targets = match head {
            Head::Classification => ArrayD::from_shape_fn(vec![3], |row| row[0]),
            _ => ids.mapv(|id| id as usize % 3),
        };
        let data = batch.0.iter().fold(Dataset::builder(), |data, (name, x)| data.input(name, x));
        let data = data.target("logits", targets).build().unwrap();
        let mut trainer = Trainer::new(CrossEntropy::new(), AdamW::new(0.02)).epochs(50);
        let before = trainer.evaluate(&net, &data).unwrap().loss;
        trainer.fit(&mut net, &data).unwrap();
        let after = trainer.evaluate(&net, &data).unwrap().loss;
        assert!(after < before / 2.0, "{family}, {head:?}: from {before} to {after}");

        let (ours, theirs) = (tempdir().unwrap(), published(family, head));
        models::save(&net, &ours).unwrap();
        let class =
            |folder: &TempDir| read_json(folder.path().join("config.json"))["architectures"].take();
        assert_eq!(class(&ours), class(&theirs));
        assert!(tensors_in(&ours).keys().eq(tensors_in(&theirs).keys()), "{family}, {head:?}");
        assert_eq!(batch.output(&models::load(&ours).unwrap()), batch.output(&net));
    }
}

#[test]
fn both_outputs_of_a_new_head_for_answers_keep_their_link() {
    let loader = Loader::new(fixture(&folder_of("distilbert"))).head(Head::QuestionAnswering);
    let mut net = loader.new_head(2).load().unwrap();
    let outputs = ["start_logits", "end_logits"];
    outputs.iter().for_each(|output| net.set_link(output, Link::Softmax).unwrap());
    let folder = tempdir().unwrap();
    models::save(&net, &folder).unwrap();
    let reloaded = models::load(&folder).unwrap();
    assert_eq!(outputs.map(|output| reloaded.link(output).unwrap()), [Some(Link::Softmax); 2]);
}

#[test]
fn each_family_embeds_and_takes_a_classifier_of_pooled_vectors() {
    for family in FAMILIES {
        let batch = &expected(family, Head::Features).batches[1];
        let states = batch.output(&load(family, Head::Features));
        let classifier = published(family, Head::Classification);
        let first = Loader::new(&classifier).pooling(Pooling::FirstToken);
        assert_close(
            family,
            &batch.output(&first.load().unwrap()),
            &states.slice(s![.., 0, ..]),
            1e-6,
        );
        for net in [first.load().unwrap(), first.new_head(4).load().unwrap()] {
            let folder = tempdir().unwrap();
            models::save(&net, &folder).unwrap();
            assert_eq!(
                batch.output(&models::load(&folder).unwrap()),
                batch.output(&net),
                "{family}"
            );
        }
    }
}

/// ModernBERT's `classifier_pooling` is for its classifier, and says nothing of its embedding.
#[test]
fn modernberts_embedding_is_not_pooled_as_its_classifier_is() {
    let settings = json!({"architectures": ["ModernBertModel"], "classifier_pooling": "cls"});
    let folder = with_settings(&folder_of("modernbert"), settings);
    edit_tensors(&folder, |tensors| tensors.retain(|name, _| name.starts_with("model.")));
    assert_eq!(Pooling::published(&folder).unwrap(), Pooling::Mean);
    assert_eq!(models::head(&models::load(&folder).unwrap()).unwrap(), Head::Features);
}

#[test]
fn modernberts_older_settings_mean_the_same() {
    let older = |local_base| {
        let settings = json!({
            "layer_types": null,
            "rope_parameters": null,
            "global_attn_every_n_layers": 2,
            "global_rope_theta": 160_000.0,
            "local_rope_theta": local_base,
        });
        models::load(with_settings(&folder_of("modernbert"), settings)).unwrap()
    };
    let expected = expected("modernbert", Head::Features);
    expected.check_outputs(&older(Some(10_000.0)), 1e-5);
    let output = |local_base| expected.batches[1].output(&older(local_base));
    assert_ne!(output(Some(160_000.0)), output(Some(10_000.0)));
    assert_eq!(output(Some(160_000.0)), output(None));
}

#[test]
fn robertas_positions_start_after_the_padding_index_and_skip_padding() {
    let net = load("roberta", Head::Features);
    let alone = &expected("roberta", Head::Features).batches[0];
    let padded = |name: &'static str, padding: f32| {
        let padding = ArrayD::from_elem(vec![1, 3], padding);
        (name, concatenate![Axis(1), padding, alone.0[name]])
    };
    let on_the_left = Batch([padded("input_ids", 1.0), padded("attention_mask", 0.0)].into());
    let states = on_the_left.output(&net);
    assert_close("states", &states.slice(s![.., 3.., ..]), &alone.output(&net), 1e-5);

    let mut workspace = gemmnet::Workspace::new();
    let pass = net.forward_named(&mut workspace, &on_the_left.inputs()).unwrap();
    let positions = pass.data("embeddings.position_ids").unwrap();
    assert!(positions.iter().take(6).eq(&[1.0, 1.0, 1.0, 2.0, 3.0, 4.0]));

    let ones = ArrayD::<f32>::ones(vec![1, 65]);
    let too_long = net.predict_named(&[("input_ids", &(&ones + 9.0)), ("attention_mask", &ones)]);
    assert_refused(too_long, &["at most 64", "65"]);
}

#[test]
fn a_setting_that_is_not_implemented_is_named() {
    for (family, settings) in [
        ("roberta", json!({"architectures": ["RobertaForCausalLM"], "is_decoder": true})),
        ("roberta", json!({"position_embedding_type": "relative_key", "pad_token_id": 65})),
        ("distilbert", json!({"activation": "mish", "num_attention_heads": 4, "n_heads": 3})),
        ("mpnet", json!({"relative_attention_num_buckets": 16, "pad_token_id": 0})),
        ("modernbert", json!({"rope_scaling": {"rope_type": "yarn"}, "head_dim": 2})),
        ("modernbert", json!({"layer_types": ["full_attention"], "classifier_pooling": "max"})),
        ("modernbert", json!({"rope_parameters": {"full_attention": {"rope_type": "yarn"}}})),
    ] {
        for (key, value) in settings.as_object().unwrap() {
            let loaded = models::load(with_settings(&folder_of(family), json!({key: value})));
            assert_refused(loaded, &["config.json", key]);
        }
    }
}

#[cfg(feature = "tokenizers")]
#[test]
fn a_plain_vocabulary_does_for_a_tokenizer() {
    for family in ["distilbert", "mpnet", "roberta"] {
        let folder = copy_of(&folder_of(family));
        let path = |name| folder.path().join(name);
        let model = read_json(path("tokenizer.json"))["model"].take();
        if let Some(merges) = model["merges"].as_array() {
            let line = |pair: &serde_json::Value| {
                format!("{} {}\n", pair[0].as_str().unwrap(), pair[1].as_str().unwrap())
            };
            fs::write(path("merges.txt"), String::from_iter(merges.iter().map(line))).unwrap();
            fs::write(path("vocab.json"), model["vocab"].to_string()).unwrap();
        } else {
            let mut pieces = Vec::from_iter(model["vocab"].as_object().unwrap());
            pieces.sort_by_key(|(_, id)| id.as_u64());
            let lines = String::from_iter(pieces.iter().map(|(piece, _)| format!("{piece}\n")));
            fs::write(path("vocab.txt"), lines).unwrap();
        }
        for name in ["tokenizer.json", "tokenizer_config.json"] {
            fs::remove_file(path(name)).unwrap();
        }
        expected(family, Head::Features).check_texts(&models::load(&folder).unwrap(), 1e-5);
    }
}
