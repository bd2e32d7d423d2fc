//! The terms of the loss and the norm of the gradients, in the history.

use approx::assert_relative_eq;
use gemmnet::layer::Linear;
use gemmnet::loss::{Mae, Mse};
use gemmnet::ndarray::Array2;
use gemmnet::optim::{Schedule, Sgd};
use gemmnet::train::{Control, Epoch, History};
use gemmnet::{Dataset, Network, Trainer};

use crate::common::{assert_same_bits, random, weights};

const ROWS: usize = 12;

fn network() -> Network {
    let mut graph = Network::graph();
    let x = graph.input("x", &[3]);
    for name in ["a", "b,c", "size"] {
        let y = graph.add(Linear::new(3, 2), &[x]);
        graph.output(name, y);
    }
    graph.build().unwrap()
}

fn data(targets: [&str; 2], seed: u64) -> Dataset<'static> {
    let builder = Dataset::builder().input("x", random((ROWS, 3), seed));
    let add = |builder: gemmnet::data::DatasetBuilder<'static>, name: &str| {
        builder.target(name, target(name))
    };
    targets.into_iter().fold(builder, add).build().unwrap()
}

fn target(name: &str) -> Array2<f32> {
    random((ROWS, 2), 10 + name.len() as u64)
}

/// Has two losses on `a`, the default one on `b,c`, and a penalty that is annealed.
fn trainer<'a>(rate: f32) -> Trainer<'a> {
    Trainer::new(Mse::new(), Sgd::new(rate))
        .output_loss("a", Mse::new(), 2.0)
        .output_loss("a", Mae::new(), 0.5)
        .penalty("size", 3.0)
        .anneal(Schedule::from_fn(|_| 0.25))
        .batch_size(5)
        .validation(&data(["b,c", "a"], 2))
}

fn fit(mut trainer: Trainer<'_>) -> History {
    trainer.fit(&mut network(), &data(["a", "b,c"], 1)).unwrap()
}

fn expected_terms(seed: u64) -> [f64; 4] {
    let x = random((ROWS, 3), seed);
    let outputs = network().predict_named(&[("x", &x)]).unwrap();
    let output = |name| outputs.get(name).unwrap().mapv(f64::from);
    let errors = |name| output(name) - target(name).mapv(f64::from);
    [errors("a").pow2(), errors("a").abs(), errors("b,c").pow2(), output("size")]
        .map(|values| values.mean().unwrap())
}

#[test]
fn each_term_is_reported_before_its_weight_and_its_annealing() {
    let history = fit(trainer(0.0));
    let epoch = history.last().unwrap();
    let names: Vec<_> = epoch.terms.iter().map(|term| &*term.name).collect();
    assert_eq!(names, ["a.1", "a.2", "b,c", "size"]);
    let training = expected_terms(1);
    let validation = expected_terms(2);
    for (index, term) in epoch.terms.iter().enumerate() {
        assert_relative_eq!(term.loss, training[index], epsilon = 1e-6);
        assert_relative_eq!(term.validation_loss.unwrap(), validation[index], epsilon = 1e-6);
    }
    let weighted = training.iter().zip([2.0, 0.5, 1.0, 0.75]).map(|(term, weight)| term * weight);
    assert_relative_eq!(epoch.loss, weighted.sum::<f64>(), epsilon = 1e-6);
}

#[test]
fn the_norm_is_the_distance_that_sgd_moves_at_the_rate_one() {
    let mut before = weights(&network());
    let mut norms = Vec::new();
    let history = fit(trainer(1.0).track_gradient_norm().on_step(|step, network| {
        let moved = weights(network) - std::mem::replace(&mut before, weights(network));
        let distance = moved.mapv(f64::from).pow2().sum().sqrt();
        assert_relative_eq!(step.gradient_norm.unwrap(), distance, max_relative = 1e-6);
        norms.push(distance);
        Ok(Control::Continue)
    }));
    let mean = norms.iter().sum::<f64>() / 3.0;
    assert_relative_eq!(history.last().unwrap().gradient_norm.unwrap(), mean, max_relative = 1e-6);
}

#[test]
fn the_norm_is_that_before_clipping_and_is_measured_only_on_request() {
    let norm = |trainer: Trainer<'_>| fit(trainer.batch_size(ROWS)).last().unwrap().gradient_norm;
    assert_eq!(norm(trainer(0.1)), None);
    assert_eq!(norm(trainer(0.1).clip_norm(1e-3)), norm(trainer(0.1).track_gradient_norm()));
    let [tracked, plain] = [trainer(0.1).track_gradient_norm(), trainer(0.1)].map(|mut trainer| {
        let mut network = network();
        trainer.fit(&mut network, &data(["a", "b,c"], 1)).unwrap();
        network
    });
    assert_same_bits("tracked", &tracked, &plain);
}

#[test]
fn a_run_that_resumes_in_mid_epoch_has_the_figures_of_an_unbroken_one() {
    let folder = tempfile::tempdir().unwrap();
    let new = || trainer(0.1).epochs(3).track_gradient_norm();
    let saving = || new().checkpoint(folder.path().join("run"));
    let stopped = fit(saving()
        .on_step(|step, _| Ok(if step.step == 5 { Control::Stop } else { Control::Continue })));
    assert!(stopped.was_interrupted());
    let figures = |history: History| -> Vec<_> {
        let of_epoch = |epoch: &Epoch| (epoch.terms.clone(), epoch.gradient_norm);
        history.epochs().iter().map(of_epoch).collect()
    };
    assert_eq!(figures(fit(saving())), figures(fit(new())));
}

#[test]
fn the_csv_has_a_column_for_each() {
    let history = fit(trainer(0.1).track_gradient_norm());
    let csv = history.to_csv();
    let (header, line) = csv.split_once('\n').unwrap();
    let added = "gflops,gradient_norm,loss/a.1,validation_loss/a.1,loss/a.2,validation_loss/a.2,\
                 \"loss/b,c\",\"validation_loss/b,c\",loss/size,validation_loss/size";
    assert!(header.ends_with(added), "{header}");
    let epoch = history.last().unwrap();
    let terms = epoch.terms.iter().flat_map(|term| [Some(term.loss), term.validation_loss]);
    let expected: Vec<_> = [epoch.gradient_norm].into_iter().chain(terms).collect();
    let cells = line.trim_end().split(',').skip(10).map(|cell| cell.parse().ok());
    assert_eq!(cells.collect::<Vec<_>>(), expected);
}
