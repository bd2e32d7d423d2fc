//! Real models, which these tests download.

use gemmnet::Network;
use gemmnet::models::{self, ImageProcessor, Tokenizer};
use gemmnet::ndarray::Array4;

use crate::composition;
use crate::expected::{Batch, Expected};
use crate::folders::fixture;
use crate::pictures::check_cat;
use crate::texts::{check_tokens, ids_of};

const TOLERANCE: f32 = 1e-4;

/// Checks the outputs, as the model is loaded and as it is prepared for serving.
fn check_outputs(net: &Network, expected: &Expected) {
    let mut served = net.clone();
    served.optimize_for_serving().unwrap();
    [net, &served].iter().for_each(|net| expected.check_outputs(net, TOLERANCE));
}

fn checked_on_texts(model: &str) -> (Network, Expected) {
    let folder = models::fetch(model).unwrap();
    let (net, expected) = (models::load(&folder).unwrap(), Expected::of(model));
    check_tokens(&Tokenizer::load(&folder).unwrap(), &net, &expected);
    check_outputs(&net, &expected);
    (net, expected)
}

fn checked_on_pictures(model: &str) -> (Network, Expected) {
    let folder = models::fetch(model).unwrap();
    let (net, mut expected) = (models::load(&folder).unwrap(), Expected::of(model));
    let cat = image::open(fixture("cat.png")).unwrap().into_rgb8();
    for number in 0..3 {
        let crops = expected.numbers(&format!("{number}/crops"));
        let crops: &[[usize; 4]] = crops.as_chunks().0;
        let bytes =
            Array4::from_shape_fn((crops.len(), 3, crops[0][2], crops[0][3]), |(n, c, y, x)| {
                f32::from(cat[((crops[n][1] + x) as u32, (crops[n][0] + y) as u32)][c])
            });
        expected.batches.push(Batch::of_pictures(bytes.into_dyn()));
    }
    check_cat(&ImageProcessor::load(&folder).unwrap(), &net, &expected);
    check_outputs(&net, &expected);
    (net, expected)
}

#[test]
#[ignore = "downloads 47 MB"]
fn resnet18() {
    let (net, expected) = checked_on_pictures("timm/resnet18.a1_in1k");
    expected.check_gradients(&net, TOLERANCE);
}

#[test]
#[ignore = "downloads 91 MB"]
fn minilm() {
    let (net, expected) = checked_on_texts("sentence-transformers/all-MiniLM-L6-v2");
    expected.check_gradients(&net, TOLERANCE);
}

#[test]
#[ignore = "downloads 91 MB"]
fn minilm_inside_other_graphs() {
    let folder = models::fetch("sentence-transformers/all-MiniLM-L6-v2").unwrap();
    let recipe = composition::Recipe { rate: 1e-4, epochs: 6 };
    composition::check_two_heads(&folder, recipe);
    composition::check_beside_columns(&folder, recipe);
    composition::check_two_towers(&folder, recipe);
}

#[test]
#[ignore = "downloads 91 MB"]
fn cross_encoder() {
    checked_on_texts("cross-encoder/ms-marco-MiniLM-L6-v2");
}

#[test]
#[ignore = "downloads 353 MB"]
fn distilgpt2() {
    let (mut net, expected) = checked_on_texts("distilbert/distilgpt2");
    expected.check_gradients(&net, TOLERANCE);
    expected.check_greedy_generation(&net);
    net.optimize_for_serving().unwrap();
    expected.check_greedy_generation(&net);
}

#[test]
#[ignore = "downloads 433 MB"]
fn larger_bert_with_only_a_vocabulary() {
    let net = models::load(models::fetch("dslim/bert-base-NER").unwrap()).unwrap();
    let ids = ids_of(&Tokenizer::of(&net).unwrap(), "Angela Merkel visited the Café in 東京.");
    assert_eq!(ids, [101, 10516, 2508, 4661, 1883, 3891, 1103, 21036, 1107, 1042, 984, 119, 102]);
}

#[test]
#[ignore = "downloads 102 MB"]
fn larger_resnet50() {
    checked_on_pictures("timm/resnet50.a1_in1k");
}

#[test]
#[ignore = "downloads 440 MB"]
fn larger_bert_base() {
    checked_on_texts("google-bert/bert-base-uncased");
}
