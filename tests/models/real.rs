//! Real models, which these tests download.

use gemmnet::Network;
use gemmnet::models::{self, Head, ImageProcessor, Loader, Tokenizer};
use gemmnet::ndarray::Array4;

use crate::composition;
use crate::expected::{Batch, Expected};
use crate::folders::fixture;
use crate::pictures::check_cat;
use crate::processors::check_from_file;
use crate::texts::{check_tokens, ids_of};

const TOLERANCE: f32 = 1e-4;
/// The logits of masked words reach 36, and PyTorch's own in f32 are up to 2.2e-4 from those in f64.
const MASKED_WORD_TOLERANCE: f32 = 3e-4;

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

/// Checks an encoder with one of its heads, on padded tokens and from the texts.
fn checked_encoder(model: &str, head: Head) -> (Network, Expected) {
    let net = Loader::new(models::fetch(model).unwrap()).head(head).load().unwrap();
    let expected = Expected::of_head(model, head);
    let mut served = net.clone();
    served.optimize_for_serving().unwrap();
    let tolerance = if head == Head::MaskedWord { MASKED_WORD_TOLERANCE } else { TOLERANCE };
    expected.check_outputs(&net, tolerance);
    expected.check_texts(&served, tolerance);
    (net, expected)
}

/// The first head's gradients are checked too.
fn check_encoder_with_gradients(model: &str, heads: &[Head]) {
    let (net, expected) = checked_encoder(model, heads[0]);
    expected.check_gradients(&net, TOLERANCE);
    for &head in &heads[1..] {
        checked_encoder(model, head);
    }
}

/// Reads what Python computed, with its batches of parts of the cat, which is repeated endlessly.
fn expected_for_crops(model: &str) -> Expected {
    let mut expected = Expected::of(model);
    let cat = image::open(fixture("cat.png")).unwrap().into_rgb8();
    for number in 0..3 {
        let crops = expected.numbers(&format!("{number}/crops"));
        let crops: &[[usize; 4]] = crops.as_chunks().0;
        let bytes =
            Array4::from_shape_fn((crops.len(), 3, crops[0][2], crops[0][3]), |(n, c, y, x)| {
                let row = (crops[n][0] + y) as u32 % cat.height();
                let column = (crops[n][1] + x) as u32 % cat.width();
                f32::from(cat[(column, row)][c])
            });
        expected.batches.push(Batch::of_pictures(bytes.into_dyn()));
    }
    expected
}

fn checked_on_pictures(model: &str) -> (Network, Expected) {
    let folder = models::fetch(model).unwrap();
    let net = models::load(&folder).unwrap();
    let expected = expected_for_crops(model);
    if model.starts_with("timm/") {
        check_cat(&ImageProcessor::load(&folder).unwrap(), &net, &expected);
    } else {
        check_from_file(&folder, &expected, TOLERANCE);
    }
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
#[ignore = "downloads 88 MB"]
fn dinov2() {
    let (net, expected) = checked_on_pictures("facebook/dinov2-small");
    expected.check_gradients(&net, TOLERANCE);
}

#[test]
#[ignore = "downloads 346 MB"]
fn larger_vit() {
    let (net, expected) = checked_on_pictures("google/vit-base-patch16-224");
    expected.check_gradients(&net, TOLERANCE);
}

#[test]
#[ignore = "downloads 102 MB"]
fn larger_resnet50_from_transformers() {
    checked_on_pictures("microsoft/resnet-50");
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
#[ignore = "downloads 269 MB"]
fn smollm2() {
    let model = "HuggingFaceTB/SmolLM2-135M-Instruct";
    let net = models::load(models::fetch(model).unwrap()).unwrap();
    let expected = Expected::of_head(model, Head::NextToken);
    expected.check_outputs(&net, TOLERANCE);
    expected.check_greedy_generation(&net);
    #[cfg(feature = "chat")]
    crate::templates::check_prompts(&Tokenizer::of(&net).unwrap(), "SmolLM2-135M-Instruct");
}

#[test]
#[ignore = "downloads 268 MB"]
fn distilbert() {
    let model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
    check_encoder_with_gradients(model, &[Head::Classification, Head::Features]);
}

#[test]
#[ignore = "downloads 261 MB"]
fn larger_distilbert_that_finds_answers() {
    checked_encoder("distilbert/distilbert-base-cased-distilled-squad", Head::QuestionAnswering);
}

#[test]
#[ignore = "downloads 499 MB"]
fn larger_roberta() {
    check_encoder_with_gradients("FacebookAI/roberta-base", &[Head::Features, Head::MaskedWord]);
}

#[test]
#[ignore = "downloads 1.1 GB"]
fn larger_xlm_roberta() {
    check_encoder_with_gradients(
        "FacebookAI/xlm-roberta-base",
        &[Head::Features, Head::MaskedWord],
    );
}

#[test]
#[ignore = "downloads 438 MB"]
fn larger_mpnet() {
    check_encoder_with_gradients("sentence-transformers/all-mpnet-base-v2", &[Head::Features]);
}

#[test]
#[ignore = "downloads 599 MB"]
fn larger_modernbert() {
    check_encoder_with_gradients(
        "answerdotai/ModernBERT-base",
        &[Head::Features, Head::MaskedWord],
    );
}

#[test]
#[ignore = "downloads 433 MB"]
fn larger_bert_with_only_a_vocabulary() {
    let (net, _) = checked_encoder("dslim/bert-base-NER", Head::TokenClassification);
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
