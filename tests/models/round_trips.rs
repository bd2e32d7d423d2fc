//! Every family, head, pooling and loss comes back from both kinds of file with the same answers.

use std::path::{Path, PathBuf};

use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Link, Loss, Mse, Poisson};
use gemmnet::models::{self, ImageProcessor, Loader, Pooling, Tokenizer};
use gemmnet::ndarray::ArrayD;
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Trainer};
use serde_json::json;
use tempfile::tempdir;

use crate::expected::Expected;
use crate::folders::{fixture, read_json, sentence_model, set};
use crate::heads::with_new_head;
use crate::tiny::MODELS;

const TEXTS: [&str; 2] = ["The cat is in my card, and how is the cat?", "where"];

/// What a user can learn from a network, given raw input.
#[derive(Debug, PartialEq)]
struct Answers {
    output: String,
    values: ArrayD<f32>,
    link: Option<Link>,
    labels: Vec<String>,
    metadata: Option<String>,
}

impl Answers {
    fn of(net: &Network) -> Self {
        let mut outputs = if net.input_names().eq(["pixel_values"]) {
            let pictures = ImageProcessor::of(net).unwrap().read(&[fixture("cat.png")]);
            net.predict_named(&[("pixel_values", &pictures.unwrap())]).unwrap()
        } else {
            let tokens = Tokenizer::of(net).unwrap().encode(&TEXTS).unwrap();
            net.predict_named(&tokens.inputs()).unwrap()
        };
        let (output, values) = outputs.pop_first().unwrap();
        let link = net.link(&output).unwrap();
        let metadata = net.metadata("units").map(str::to_owned);
        Self { output, values, link, labels: models::labels(net).unwrap(), metadata }
    }
}

/// Takes one step, on the inputs of the tiny model of this name.
fn tune(net: &mut Network, model: &str, loss: impl Loss) {
    let batch = Expected::of(model).batches.remove(1);
    let shape = batch.output(net).shape().to_vec();
    let classes = shape[shape.len() - 1];
    let targets = ArrayD::from_elem(shape, 1.0 / classes as f32);
    let output = net.output_names().next().unwrap().to_owned();
    let data = batch.0.into_iter().fold(Dataset::builder(), |data, (name, x)| data.input(name, x));
    let data = data.target(&output, targets).build().unwrap();
    Trainer::new(loss, Sgd::new(1e-3)).epochs(1).fit(net, &data).unwrap();
}

/// Returns a loader for each head and pooling that suits the model.
fn loaders(model: &str, folder: &Path) -> Vec<Loader> {
    let plain = Loader::new(folder);
    let mut bodies =
        vec![plain.clone(), plain.clone().embedding(), plain.clone().pooling(Pooling::Mean)];
    if model.starts_with("bert") {
        bodies.push(plain.pooling(Pooling::FirstToken).max_tokens(7));
    }
    let mut all = bodies.clone();
    all.extend(bodies[1..].iter().cloned().map(Loader::normalize));
    all.extend(bodies.iter().cloned().map(|body| body.new_head(1)));
    all.extend(bodies.into_iter().map(|body| body.new_head_for(&["a", "b", "c"])));
    all
}

fn check_every_combination(model: &str, source: PathBuf) {
    // Each model replaces the one before it, so nothing may be left of that.
    let saved = tempdir().unwrap();
    for loader in loaders(model, &source) {
        for loss in ["none", "cross-entropy", "binary", "mse", "poisson"] {
            let mut net = loader.load().unwrap();
            net.set_metadata("units", loss);
            let has_classes = Answers::of(&net).values.shape().last() != Some(&1);
            match loss {
                "cross-entropy" if has_classes => tune(&mut net, model, CrossEntropy::new()),
                "binary" => tune(&mut net, model, BinaryCrossEntropy::new()),
                "mse" => tune(&mut net, model, Mse::new()),
                "poisson" => tune(&mut net, model, Poisson::new()),
                _ => {}
            }
            let expected = Answers::of(&net);
            let from_file = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
            models::save(&from_file, &saved).unwrap();
            let from_folder = models::load(&saved).unwrap();
            for net in [from_file, from_folder] {
                assert_eq!(Answers::of(&net), expected, "{loader:?}, {loss}");
            }
        }
    }
}

#[test]
fn every_combination_of_family_head_pooling_and_loss_comes_back() {
    MODELS.into_iter().for_each(|model| check_every_combination(model, fixture(model)));
}

#[test]
fn every_combination_comes_back_with_the_settings_of_sentence_transformers() {
    let folder = sentence_model("cls", &["Normalize"]);
    set(&folder, "tokenizer_config.json", json!({"model_max_length": 9}));
    set(&folder, "1_Pooling/config.json", json!({"include_prompt": false}));
    let settings = json!({"prompts": {"q": "how "}, "default_prompt_name": "q", "truncate_dim": 5});
    set(&folder, "config_sentence_transformers.json", settings);
    check_every_combination("bert", folder.path().to_owned());
}

#[test]
fn transformers_is_told_the_link() {
    fn check(loss: impl Loss, problem_type: &str) {
        let mut net = with_new_head("bert", None);
        tune(&mut net, "bert", loss);
        let saved = tempdir().unwrap();
        models::save(&net, &saved).unwrap();
        assert_eq!(read_json(saved.path().join("config.json"))["problem_type"], problem_type);
        let under_new_head = Loader::new(&saved).new_head(4).load().unwrap();
        assert_eq!(under_new_head.link("logits").unwrap(), Some(Link::Softmax));
    }
    check(BinaryCrossEntropy::new(), "multi_label_classification");
    check(Mse::new(), "regression");
    check(Poisson::new(), "regression");
}
