//! Real models, which these tests download.

use gemmnet::tasks::Classifier;

use crate::tasks::cases::check_real;
use crate::tasks::folders::fixture;

#[test]
#[ignore = "downloads 91 MB"]
fn minilm() {
    check_real("sentence-transformers/all-MiniLM-L6-v2");
}

#[test]
#[ignore = "downloads 91 MB"]
fn cross_encoder() {
    check_real("cross-encoder/ms-marco-MiniLM-L6-v2");
}

#[test]
#[ignore = "downloads 47 MB"]
fn resnet18_names_imagenets_classes() {
    let classifier = Classifier::load("timm/resnet18.a1_in1k").unwrap();
    let answers = classifier.classify_pictures(&[fixture("cat.png")]).unwrap();
    assert!(["tabby", "tiger cat", "Egyptian cat"].contains(&answers[0].best().name));
}

#[test]
#[ignore = "downloads 433 MB"]
fn larger_bert_of_entities() {
    check_real("dslim/bert-base-NER");

    // The pipeline would read only the first 512 tokens, which end before these names.
    let text = "It rained all day 🎉. ".repeat(80) + "Angela Merkel arrived in São Paulo.";
    let found = Classifier::load("dslim/bert-base-NER").unwrap().entities(&[&text]).unwrap();
    let words: Vec<_> = found[0].iter().map(|entity| &text[entity.span.clone()]).collect();
    assert_eq!(words, ["Angela Merkel", "São Paulo"]);
}

#[test]
#[ignore = "downloads 133 MB"]
fn larger_e5() {
    check_real("intfloat/e5-small-v2");
}

#[test]
#[ignore = "downloads 438 MB"]
fn larger_mpnet() {
    check_real("sentence-transformers/all-mpnet-base-v2");
}

#[test]
#[ignore = "downloads 268 MB"]
fn larger_distilbert_of_sentiment() {
    check_real("distilbert/distilbert-base-uncased-finetuned-sst-2-english");
}

#[test]
#[ignore = "downloads 346 MB"]
fn larger_vit() {
    check_real("google/vit-base-patch16-224");
}

#[test]
#[ignore = "downloads 103 MB"]
fn larger_resnet50() {
    check_real("microsoft/resnet-50");
}
