//! Pooling, new heads, and settings by prefix.

use gemmnet::loss::CrossEntropy;
use gemmnet::models::{self, Head, Loader, Pooling};
use gemmnet::ndarray::{Array2, Axis, array, s};
use gemmnet::network::Sampler;
use gemmnet::optim::{AdamW, Optimizer, Sgd};
use gemmnet::{Dataset, Network, Trainer, Workspace};
use serde_json::json;

use crate::common::{assert_close, assert_refused};
use crate::expected::Expected;
use crate::folders::{fixture, with_settings};
use crate::tiny::load;

/// Each family with each kind of new head, and the name of that head's layer.
pub const NEW_HEADS: [(&str, Option<Pooling>, &str); 7] = [
    ("resnet-basic", None, "fc"),
    ("bert", None, "classifier"),
    ("bert-tagger", None, "classifier"),
    ("bert-old", Some(Pooling::Mean), "classifier"),
    ("bert-classifier", Some(Pooling::FirstToken), "classifier"),
    ("gpt2", None, "classifier"),
    ("gpt2", Some(Pooling::Mean), "classifier"),
];

pub fn with_new_head(model: &str, pooling: Option<Pooling>) -> Network {
    let loader = pooling.into_iter().fold(Loader::new(fixture(model)), Loader::pooling);
    loader.new_head_for(&["no", "yes"]).load().unwrap()
}

/// Trains on three examples, and returns the loss on them before and after.
pub fn train(net: &mut Network, model: &str, optimizer: impl Optimizer, steps: usize) -> [f64; 2] {
    let inputs = Expected::of(model).batches.remove(1).0.into_iter();
    let data = inputs.fold(Dataset::builder(), |data, (name, x)| data.input(name, x));
    let data = data.target("logits", array![0, 1, 1]).build().unwrap();
    let mut trainer = Trainer::new(CrossEntropy::new(), optimizer).epochs(steps);
    let before = trainer.evaluate(net, &data).unwrap().loss;
    trainer.fit(net, &data).unwrap();
    [before, trainer.evaluate(net, &data).unwrap().loss]
}

#[test]
fn pooling_takes_the_mean_of_the_real_tokens_or_the_first() {
    let batch = &Expected::of("bert").batches[1];
    let (states, mask) = (batch.output(&load("bert")), &batch.0["attention_mask"]);
    let mean = Array2::from_shape_fn((3, 12), |(row, column)| {
        let real = mask.index_axis(Axis(0), row).sum();
        states.slice(s![row, ..real as usize, column]).sum() / real
    });
    let pooled = |pooling| Loader::new(fixture("bert")).pooling(pooling);
    let embed = |loader: Loader| batch.output(&loader.load().unwrap());
    assert_close("mean", &embed(pooled(Pooling::Mean)), &mean, 1e-6);
    assert_close("first", &embed(pooled(Pooling::FirstToken)), &states.slice(s![.., 0, ..]), 1e-6);
    let lengths = mean.map_axis(Axis(1), |row| row.dot(&row).sqrt()).insert_axis(Axis(1));
    assert_close("unit", &embed(pooled(Pooling::Mean).normalize()), &(&mean / &lengths), 1e-6);
}

#[test]
fn a_pictures_embedding_is_what_the_published_head_reads() {
    let (whole, batch) = (load("resnet-basic"), &Expected::of("resnet-basic").batches[1]);
    let body = Loader::new(fixture("resnet-basic")).pooling(Pooling::Mean).load().unwrap();
    let embedding: Array2<f32> = batch.output(&body).into_dimensionality().unwrap();
    let [weight, bias] = ["fc.weight", "fc.bias"].map(|name| whole.param(name).unwrap().value());
    assert_close("logits", &batch.output(&whole), &(embedding.dot(&weight.t()) + bias), 1e-5);
}

#[test]
fn a_new_head_starts_on_the_published_body_and_learns() {
    for (model, pooling, head) in NEW_HEADS {
        let (mut net, published) = (with_new_head(model, pooling), load(model));
        for (name, param) in net.params().filter(|(name, _)| !name.starts_with(head)) {
            match published.param(name) {
                Ok(published) => assert_eq!(param.value(), published.value(), "{model}: {name}"),
                Err(_) => assert!(model == "bert-tagger" && name.starts_with("pooler"), "{name}"),
            }
        }
        assert_eq!(models::labels(&net).unwrap(), ["no", "yes"]);
        let [before, after] = train(&mut net, model, AdamW::new(0.01), 60);
        assert!(after < before / 3.0, "{model}: from {before} to {after}");
    }
}

#[test]
fn gpt2_learns_a_text_through_its_tied_table_and_then_continues_it() {
    let (mut net, text) = (load("gpt2"), array![[5_usize, 9, 2, 7, 7, 30, 1, 4]]);
    let data = Dataset::new(text.slice(s![.., ..7]), text.slice(s![.., 1..])).unwrap();
    Trainer::new(CrossEntropy::new(), AdamW::new(0.02)).epochs(80).fit(&mut net, &data).unwrap();
    let mut workspace = Workspace::new();
    let tokens = net.generate(&mut workspace, &[5, 9], Sampler::greedy()).unwrap().take(6);
    assert_eq!(tokens.map(Result::unwrap).collect::<Vec<_>>(), [2, 7, 7, 30, 1, 4]);
}

#[test]
fn the_seed_chooses_the_new_head() {
    let head = |seed| {
        let net = Loader::new(fixture("resnet-basic")).new_head(4).seed(seed).load().unwrap();
        net.param("fc.weight").unwrap().value().to_owned()
    };
    assert_eq!((head(1).dim(), head(1)), ((4, 8), head(1)));
    assert_ne!(head(1), head(2));
}

#[test]
fn a_prefix_is_frozen_or_given_its_own_rate() {
    let start = with_new_head("resnet-basic", None);
    let (mut plain, mut tuned) = (start.clone(), start.clone());
    for net in [&mut plain, &mut tuned] {
        net.set_frozen_by_prefix("layer1.", true).unwrap();
    }
    tuned.set_learning_rate_by_prefix("fc", 4.0).unwrap();
    for net in [&mut plain, &mut tuned] {
        train(net, "resnet-basic", Sgd::new(0.1), 1);
    }
    for (name, first) in start.params() {
        let [plain, tuned] =
            [&plain, &tuned].map(|net| &net.param(name).unwrap().value() - &first.value());
        assert_eq!(plain.iter().all(|&moved| moved == 0.0), name.starts_with("layer1."), "{name}");
        let multiplier = if name.starts_with("fc.") { 4.0 } else { 1.0 };
        assert_close(name, &tuned, &(plain * multiplier), 1e-4);
    }
}

#[test]
fn a_prefix_is_whole_parts_of_a_name() {
    let mut net = Network::mlp(&[2; 8]).build().unwrap();
    assert!(net.param("10.weight").is_ok());
    assert_refused(net.set_frozen_by_prefix("1", true), &["no prefix named `1`", "10"]);
    assert_refused(net.set_learning_rate_by_prefix("0", -1.0), &["multiplier"]);
    net.set_frozen_by_prefix("", true).unwrap();
    net.set_frozen_by_prefix("2.bias", false).unwrap();
    let thawed = net.params().filter(|(_, param)| !param.is_frozen());
    assert!(thawed.map(|(name, _)| name).eq(["2.bias"]));
}

#[test]
fn a_head_that_makes_no_sense_is_refused() {
    let loader = |model| Loader::new(fixture(model));
    assert_refused(loader("resnet-basic").new_head(0).load(), &["classes", "found 0"]);
    assert_refused(loader("resnet-basic").normalize().load(), &["`normalize` needs `pooling`"]);
    for model in ["resnet-basic", "gpt2"] {
        assert_refused(loader(model).pooling(Pooling::FirstToken).load(), &["first token"]);
    }
}

#[test]
fn a_network_tells_which_head_it_has() {
    for (model, head) in [
        ("resnet-basic", Head::Classification),
        ("bert", Head::Features),
        ("bert-old", Head::Features),
        ("bert-classifier", Head::Classification),
        ("bert-tagger", Head::TokenClassification),
        ("gpt2", Head::NextToken),
    ] {
        assert_eq!(models::head(&load(model)).unwrap(), head, "{model}");
        let loader = Loader::new(fixture(model));
        let head_of = |loader: Loader| models::head(&loader.load().unwrap()).unwrap();
        assert_eq!(head_of(loader.clone().head(head)), head, "{model}");
        assert_eq!(head_of(loader.clone().head(Head::Features)), Head::Features, "{model}");
        assert_eq!(head_of(loader.clone().embedding()), Head::Features, "{model}");
        assert_eq!(head_of(loader.new_head(2)), Head::Classification, "{model}");
    }
}

#[test]
fn a_head_that_the_model_lacks_is_never_made_up() {
    let asking = |model, head| Loader::new(fixture(model)).head(head);
    assert_refused(asking("bert", Head::Classification).load(), &["has no head", "`new_head`"]);
    assert_refused(asking("bert", Head::MaskedWord).load(), &["has no head", "masked words"]);
    // Both classifiers have tensors of the same names and shapes.
    let tagger = asking("bert-classifier", Head::TokenClassification);
    assert_refused(tagger.load(), &["whole examples", "tokens"]);
    let claimed = with_settings("bert", json!({"architectures": ["BertForMaskedLM"]}));
    assert_refused(Loader::new(&claimed).head(Head::MaskedWord).load(), &["missing: cls."]);

    assert_refused(asking("bert", Head::MaskedWord).new_head(2).load(), &["no classes"]);
    assert_refused(asking("bert", Head::QuestionAnswering).new_head(3).load(), &["found 3"]);
    assert_refused(tagger.embedding().new_head(2).load(), &["`embedding`"]);
    for model in ["gpt2", "resnet-basic"] {
        assert_refused(asking(model, Head::TokenClassification).new_head(2).load(), &["tokens"]);
    }
}

#[test]
fn a_configuration_without_a_class_takes_the_files_classifier() {
    let folder = with_settings("bert-classifier", json!({"architectures": null}));
    Expected::of("bert-classifier").check_outputs(&models::load(&folder).unwrap(), 1e-5);
}
