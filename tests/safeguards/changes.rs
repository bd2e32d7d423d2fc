//! A checkpoint notices that its data or its recipe has changed, and loads as its run ended.

use std::path::Path;

use gemmnet::data::{Pixels, Ragged};
use gemmnet::layer::{Linear, Mean};
use gemmnet::loss::{CrossEntropy, Huber, Mae, Mse};
use gemmnet::ndarray::{Array1, Array2, array};
use gemmnet::optim::{Adam, Schedule, Sgd};
use gemmnet::train::Control;
use gemmnet::{Dataset, Network, Shape, Trainer};

use crate::common::{assert_refused, assert_same_bits, classified, random};
use crate::safeguards::losses::Pinball;
use crate::safeguards::resuming::checkpoint;

/// Together these make four times as many values as a sample of the rows would hold.
const ROWS: usize = 4_000;
const WIDTH: usize = 260;

/// Pauses a run on `first` after one step, and asserts that it goes on with `same` but not `other`.
#[track_caller]
fn assert_tells_apart(
    start: &Network,
    first: &Dataset<'_>,
    same: &Dataset<'_>,
    other: &Dataset<'_>,
) {
    let (_folder, path) = checkpoint();
    let one_step = || {
        let trainer = Trainer::new(Mse::new(), Sgd::new(0.0)).batch_size(1).epochs(2);
        trainer.checkpoint(&path).on_step(|_, _| Ok(Control::Stop))
    };
    one_step().fit(&mut start.clone(), first).unwrap();
    let saved = std::fs::read(&path).unwrap();
    let refused = one_step().fit(&mut start.clone(), other);
    assert_refused(refused, &["other data", "`resume_on_other_data`"]);
    assert_eq!(std::fs::read(&path).unwrap(), saved);
    assert!(one_step().fit(&mut start.clone(), same).unwrap().notices().is_empty());
}

fn changed<A: Clone>(values: &Array2<A>, change: impl Fn(&mut A)) -> Array2<A> {
    let mut values = values.clone();
    change(&mut values[[1_001, 0]]);
    values
}

#[test]
fn one_changed_value_label_or_weight_is_refused() {
    let net = Network::mlp(&[WIDTH, 1]).build().unwrap();
    let x = random((ROWS, WIDTH), 1);
    let y = random((ROWS, 1), 2).abs();
    let data = |x: &Array2<f32>, y: &Array2<f32>| Dataset::new(x.clone(), y.clone()).unwrap();
    let first = data(&x, &y);
    let as_f64_columns = x.t().as_standard_layout().mapv(f64::from).reversed_axes();
    let same = Dataset::new(as_f64_columns, &y).unwrap();
    assert_tells_apart(&net, &first, &same, &data(&changed(&x, |value| *value += 1.0), &y));
    assert_tells_apart(&net, &first, &first, &data(&x, &changed(&y, |value| *value += 1.0)));

    let weighted = |weights: Array2<f32>| first.clone().weighted(weights).unwrap();
    let other = weighted(changed(&y, |weight| *weight = 0.0));
    assert_tells_apart(&net, &weighted(y.clone()), &weighted(y.clone()), &other);
}

#[test]
fn bytes_doubles_and_ragged_rows_are_compared_exactly() {
    let net = Network::mlp(&[WIDTH, 1]).build().unwrap();
    let y = Array1::<f32>::zeros(ROWS);
    let bytes = random((ROWS, WIDTH), 1).mapv(|value| (128.0 * value + 128.0) as u8);
    let by_columns = bytes.t().as_standard_layout().into_owned().reversed_axes();
    let [first, same, other] = [bytes.clone(), by_columns, changed(&bytes, |byte| *byte ^= 1)]
        .map(|bytes| Dataset::new(Pixels::new(bytes), &y).unwrap());
    assert_tells_apart(&net, &first, &same, &other);

    // No f32 tells these times apart, but `standardize` would.
    let times = Array2::from_elem((ROWS, WIDTH), 1.7e9_f64);
    let later = Dataset::new(changed(&times, |time| *time += 1.0), &y).unwrap();
    let first = Dataset::new(times, &y).unwrap();
    assert_tells_apart(&net, &first, &first, &later);

    let steps = Network::sequential(&[Shape::ANY, 1]).layer(Linear::new(1, 1));
    let [first, other] = [[2, 1], [1, 2]].map(|lengths| {
        let rows = Ragged::new(lengths.map(|length| Array2::<f32>::zeros((length, 1))));
        Dataset::new(rows.unwrap(), array![0.0, 1.0]).unwrap()
    });
    assert_tells_apart(&steps.layer(Mean::new(1)).build().unwrap(), &first, &first, &other);
}

#[cfg(feature = "npy")]
#[test]
fn a_mapped_file_is_hashed_whole() {
    let folder = tempfile::tempdir().unwrap();
    let mapped = |name: &str, x: &Array2<f32>| {
        let header =
            format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {:?}}}\n", x.dim());
        let mut file = b"\x93NUMPY\x01\x00".to_vec();
        file.extend((header.len() as u16).to_le_bytes());
        file.extend(header.bytes().chain(x.iter().flat_map(|value| value.to_le_bytes())));
        let path = folder.path().join(name);
        std::fs::write(&path, file).unwrap();
        Dataset::new(gemmnet::data::Npy::map(path).unwrap(), Array1::<f32>::zeros(ROWS)).unwrap()
    };
    let x = random((ROWS, WIDTH), 1);
    let in_memory = Dataset::new(&x, Array1::<f32>::zeros(ROWS)).unwrap();
    let other = mapped("other.npy", &changed(&x, |value| *value = 2.0));
    let net = Network::mlp(&[WIDTH, 1]).build().unwrap();
    assert_tells_apart(&net, &mapped("first.npy", &x), &in_memory, &other);
}

#[test]
fn a_finished_run_is_refused_under_another_recipe() {
    let data = Dataset::new(random((16, 2), 1), random(16, 2)).unwrap();
    let fit = |trainer: Trainer<'_>, path: &Path| {
        trainer.checkpoint(path).fit(&mut Network::mlp(&[2, 1]).build().unwrap(), &data)
    };
    let plain = || Trainer::new(Mse::new(), Adam::new(0.01));
    let huber = |delta| Trainer::new(Huber::new().delta(delta), Adam::new(0.01));
    let pinball =
        |share| Trainer::new(Pinball { quantiles: vec![share], link: None }, Adam::new(0.01));
    type Make<'a> = &'a dyn Fn() -> Trainer<'static>;
    let cases: [(Make<'_>, Trainer<'_>, &str); 10] = [
        (&plain, Trainer::new(Mse::new(), Adam::new(0.02)), "learning rate is 0.01, not 0.02"),
        (&plain, Trainer::new(Mae::new(), Adam::new(0.01)), "loss"),
        (&plain, plain().output_loss("output", Mse::new(), 2.0), "loss"),
        (&|| huber(5.0), huber(6.0), "loss"),
        (&|| pinball(0.1), pinball(0.9), "loss"),
        (&plain, Trainer::new(Mse::new(), Adam::new(0.01).betas(0.5, 0.9)), "optimizer"),
        (&plain, Trainer::new(Mse::new(), Adam::new(0.01).weight_decay(0.1)), "decay"),
        (&plain, plain().schedule(Schedule::exp(0.9)), "schedule"),
        (&plain, plain().clip_norm(1.0), "norm to clip at"),
        (&plain, plain().average_weights(0.9), "average"),
    ];
    for (first, other, difference) in cases {
        let (_folder, path) = checkpoint();
        fit(first().epochs(2), &path).unwrap();
        assert!(fit(first().epochs(2).threads(1), &path).unwrap().notices().is_empty());
        assert_refused(fit(other.epochs(2), &path), &["finished", difference]);
    }

    let (_folder, path) = checkpoint();
    fit(plain().epochs(2), &path).unwrap();
    assert_refused(fit(plain().epochs(1), &path), &["finished", "number of epochs is 2, not 1"]);
    let augmented = data.clone().augment(|_| Ok(()));
    let mut net = Network::mlp(&[2, 1]).build().unwrap();
    let refused = plain().epochs(2).checkpoint(&path).fit(&mut net, &augmented);
    assert_refused(refused, &["finished", "number of augmentations"]);
    let mut frozen = Network::mlp(&[2, 1]).build().unwrap();
    frozen.param_mut("0.bias").unwrap().set_frozen(true);
    let refused = plain().epochs(2).checkpoint(&path).fit(&mut frozen, &data);
    assert_refused(refused, &["finished", "`0.bias`"]);

    // With epochs left to train, the new recipe takes effect.
    let history = fit(Trainer::new(Mae::new(), Adam::new(0.02)).epochs(3), &path).unwrap();
    assert_eq!(history.last().unwrap().learning_rate, 0.02);
}

#[test]
fn a_finished_checkpoint_loads_as_the_network_that_fit_gave() {
    let (x, labels) = classified((40, 4), 3);
    let data = Dataset::new(&x, &labels).unwrap();
    let contrary = Dataset::new(&x, labels.mapv(|label| (label + 1) % 3)).unwrap();
    let plain = || Trainer::new(CrossEntropy::new(), Adam::new(0.05)).batch_size(8).epochs(4);
    let finishing = plain()
        .average_weights(0.9)
        .on_step(|step, _| Ok(if step.step == 7 { Control::Finish } else { Control::Continue }));
    let stopping_early = plain().validation(&contrary).early_stopping(2);
    for trainer in [plain().average_weights(0.9), finishing, stopping_early] {
        let (_folder, path) = checkpoint();
        let [mut net, mut filled] = [(); 2].map(|()| Network::mlp(&[4, 3]).build().unwrap());
        trainer.checkpoint(&path).fit(&mut net, &data).unwrap();
        assert_same_bits("load", &Network::load(&path).unwrap(), &net);
        filled.load_weights(&path).unwrap();
        assert_same_bits("load_weights", &filled, &net);
    }
}
