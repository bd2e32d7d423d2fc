//! What the library offers any server: giving a pass up, and knowing its cost beforehand.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gemmnet::layer::Attention;
use gemmnet::ndarray::{Array2, Array3};
use gemmnet::tasks::{Embedder, Transcriber};
use gemmnet::{Error, Network, Shape, Workspace};

use crate::speech::WHISPER;
use crate::tasks::folders::fixture;

/// Returns a condition that holds only when it is asked for the second time.
fn second_time() -> impl Fn() -> bool {
    let calls = Arc::new(AtomicUsize::new(0));
    move || calls.fetch_add(1, Ordering::Relaxed) == 1
}

#[test]
fn after_an_interruption_the_next_call_has_its_usual_answer() {
    let network = Network::mlp(&[2, 8, 8, 3]).build().unwrap();
    let x = Array2::<f32>::ones((4, 2));
    let mut workspace = Workspace::new().interrupt_when(second_time());
    assert!(matches!(network.predict_with(&mut workspace, &x), Err(Error::Interrupted)));
    assert_eq!(network.predict_with(&mut workspace, &x).unwrap(), network.predict(&x).unwrap());

    let load = || Embedder::load(fixture("bert")).unwrap();
    let embedder = load().interrupt_when(second_time());
    assert!(matches!(embedder.embed(&["a cat"]), Err(Error::Interrupted)));
    assert_eq!(embedder.embed(&["a cat"]).unwrap(), load().embed(&["a cat"]).unwrap());
}

#[test]
fn a_long_silence_can_be_interrupted() {
    let transcriber = Transcriber::load(fixture(WHISPER)).unwrap().interrupt_when(second_time());
    let outcome = transcriber.transcribe_samples(&vec![0.0; 160_000], 16_000, 1);
    assert!(matches!(outcome, Err(Error::Interrupted)));
}

#[test]
fn an_estimate_follows_the_free_axes() {
    let mut graph = Network::graph();
    let x = graph.input("x", &[Shape::ANY, 4]);
    let once = graph.add(Attention::new(1), &[x, x, x]);
    let twice = graph.add(Attention::new(1), &[once, once, once]);
    graph.output("y", twice);
    let network = graph.build().unwrap();
    let mut workspace = Workspace::new();

    let estimate = network.estimate(&mut workspace, &[("x", &Array3::<f32>::zeros((3, 100, 4)))]);
    let estimate = estimate.unwrap();
    // Each of two products takes 100 × 100 × 4 multiplications for a row.
    assert_eq!(estimate.costliest_layer, 3 * 2 * 40_000);
    assert_eq!(estimate.multiplications, 2 * estimate.costliest_layer);
    assert_eq!([estimate.output_values, estimate.largest_array], [1200; 2]);
    assert!(estimate.keeps_rows_apart);
    assert!(network.estimate(&mut workspace, &[]).is_err());
}
