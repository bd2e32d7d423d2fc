//! Files that release 0.2.0 wrote, which must open as they did then.

use gemmnet::loss::{CrossEntropy, Link};
use gemmnet::models::{self, Loader, Pooling, Tokenizer};
use gemmnet::ndarray::array;
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Trainer};

use crate::common::{assert_close, assert_refused, weights};
use crate::folders::fixture;
use crate::tiny::load;

const TEXTS: [&str; 2] = ["The cat is in my card, and how is the cat?", "where"];

#[test]
fn a_tuned_folder_gives_the_same_answers() {
    let released = fixture("release-0.2.0/tuned");
    let saved_again = tempfile::tempdir().unwrap();
    models::save(&models::load(&released).unwrap(), &saved_again).unwrap();
    for folder in [&released, saved_again.path()] {
        let net = models::load(folder).unwrap();
        let logits =
            Tokenizer::load(folder).unwrap().encode(&TEXTS).unwrap().predict(&net).unwrap();
        let expected = array![[-1.4682207, -0.9077863], [-1.6486841, -0.62640923]];
        assert_close("logits", &logits, &expected, 1e-5);
        assert_eq!(models::labels(&net).unwrap(), ["no", "yes"]);
        assert_eq!(net.link("logits").unwrap(), Some(Link::Softmax));
    }
}

#[test]
fn an_embedder_in_one_file_keeps_its_pooling_in_a_folder() {
    let net = Network::load(fixture("release-0.2.0/embedder.safetensors")).unwrap();
    assert_refused(Tokenizer::of(&net), &["no tokenizer"]);
    let folder = tempfile::tempdir().unwrap();
    models::save(&net, &folder).unwrap();

    let tokens = Tokenizer::load(fixture("bert")).unwrap().encode(&TEXTS).unwrap();
    let fresh = Loader::new(fixture("bert")).pooling(Pooling::FirstToken).normalize().load();
    let expected = tokens.predict(&fresh.unwrap()).unwrap();
    for net in [net, models::load(&folder).unwrap()] {
        assert_eq!(tokens.predict(&net).unwrap(), expected);
    }
}

#[test]
fn a_checkpoint_of_gpt2_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    std::fs::copy(fixture("release-0.2.0/gpt2-checkpoint.safetensors"), &path).unwrap();
    let data = Dataset::new(array![[5, 9, 2]], array![[9, 2, 7]]).unwrap();
    let trainer = || Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).epochs(3);

    let mut unbroken = load("gpt2");
    trainer().fit(&mut unbroken, &data).unwrap();
    // Only the checkpoint can give this network a table again.
    let mut resumed = load("gpt2");
    resumed.param_mut("wte.weight").unwrap().value_mut().fill(0.0);
    trainer().checkpoint(&path).fit(&mut resumed, &data).unwrap();
    assert_close("the weights", &weights(&resumed), &weights(&unbroken), 1e-5);
}
