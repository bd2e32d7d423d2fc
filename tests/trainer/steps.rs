//! What a step and an epoch are: accumulation, clipping, schedules and further calls of `fit`.

use gemmnet::loss::{CrossEntropy, Loss};
use gemmnet::ndarray::{Array1, arr0};
use gemmnet::optim::{Adam, Optimizer, Schedule, Sgd};
use gemmnet::{Dataset, Network, Trainer};

use crate::common::{assert_close, assert_refused, assert_same_bits, classified, weights};
use crate::trainer::{data, network, trained, trainer};

#[test]
fn accumulated_batches_equal_one_larger_batch() {
    // 29 rows end in a short step of a whole and a short batch.
    let weighted = data(29).weighted(Array1::from_shape_fn(29, |row| row % 4)).unwrap();
    for data in [data(29), weighted] {
        let [accumulated, larger] = [(4, 3), (12, 1)].map(|(rows, batches)| {
            let loss = CrossEntropy::new().class_weights(&[1.0, 3.0, 0.5]);
            let trainer = Trainer::new(loss, Sgd::new(0.2).momentum(0.9)).epochs(3);
            weights(&trained(trainer.batch_size(rows).accumulate(batches), &data))
        });
        assert_close("weights", &accumulated, &larger, 1e-5);
    }
}

#[test]
fn a_boxed_loss_and_optimizer_train_as_bare_ones_do() {
    let loss: Box<dyn Loss> = Box::new(CrossEntropy::new());
    let optimizer: Box<dyn Optimizer> = Box::new(Adam::new(0.02));
    let boxed = trained(Trainer::new(loss, optimizer).batch_size(8), &data(20));
    assert_same_bits("boxed", &boxed, &trained(trainer(), &data(20)));
    assert_eq!(boxed.link("output").unwrap(), CrossEntropy::new().link());
}

#[test]
fn clipping_limits_the_global_norm_and_leaves_smaller_gradients_alone() {
    let sgd = || Trainer::new(CrossEntropy::new(), Sgd::new(1.0));
    let step = weights(&trained(sgd(), &data(20))) - weights(&network());
    let clipped = weights(&trained(sgd().clip_norm(0.1), &data(20))) - weights(&network());
    let length = step.pow2().sum().sqrt();
    assert!(length > 0.2);
    assert_close("clipped", &clipped, &(step * (0.1 / length)), 1e-4);
    assert_same_bits(
        "loose",
        &trained(sgd().clip_norm(1e3), &data(20)),
        &trained(sgd(), &data(20)),
    );
}

#[test]
fn fit_again_goes_on_with_the_optimizer_schedule_and_shuffling() {
    let scheduled = || trainer().schedule(Schedule::exp(0.95));
    let (mut network, mut twice) = (network(), scheduled().epochs(2));
    twice.fit(&mut network, &data(20)).unwrap();
    let history = twice.epochs(3).fit(&mut network, &data(20)).unwrap();
    assert_same_bits("2 + 3 epochs", &network, &trained(scheduled().epochs(5), &data(20)));
    let counts: Vec<_> = history.epochs().iter().map(|epoch| (epoch.epoch, epoch.steps)).collect();
    assert_eq!(counts, [(1, 3), (2, 6), (3, 9), (4, 12), (5, 15)]);
}

#[test]
fn schedules_count_steps_or_epochs_or_watch_the_loss() {
    let rates = |trainer: Trainer<'_>| -> Vec<_> {
        let history = trainer.epochs(4).fit(&mut network(), &data(16)).unwrap();
        history.epochs().iter().map(|epoch| epoch.learning_rate / 0.02).collect()
    };
    let halving = || Schedule::exp(0.5);
    assert_eq!(rates(trainer().schedule(halving())), [0.5, 0.125, 0.031_25, 0.007_812_5]);
    assert_eq!(rates(trainer().schedule(halving().per_epoch())), [1.0, 0.5, 0.25, 0.125]);
    // The weight of 0 keeps the validation loss at 0.
    let flat = trainer().output_loss("output", CrossEntropy::new(), 0.0).validation(&data(4));
    let watching = flat.schedule(Schedule::reduce_on_plateau(0.5, 0));
    assert_eq!(rates(watching), [1.0, 1.0, 0.5, 0.25]);
}

#[test]
fn an_epochs_figures_weight_rows_not_batches() {
    let (x, labels) = classified((522, 4), 3);
    let (data, mut network) =
        (Dataset::new(&x, &labels).unwrap(), Network::mlp(&[4, 8, 3]).build().unwrap());
    let trainer = Trainer::new(CrossEntropy::new(), Sgd::new(0.0)).batch_size(256);
    let history = trainer.validation(&data).fit(&mut network, &data).unwrap();
    let (epoch, logits) = (&history.epochs()[0], network.predict(&x).unwrap());

    let loss = arr0(CrossEntropy::new().mean(logits.view(), &labels, None).unwrap().0);
    let validation = epoch.validation.unwrap();
    assert_close("training", &arr0(epoch.loss), &loss, 1e-6);
    assert_close("validation", &arr0(validation.loss), &loss, 1e-6);
    let classes = network.predict_classes(&x).unwrap();
    let right = classes.iter().zip(&labels).filter(|(class, label)| class == label).count();
    assert_eq!(validation.accuracy, Some(right as f64 / 522.0));
    assert_eq!((epoch.rows, epoch.steps), (522, 3));
    assert_eq!(epoch.multiplications, network.summary(522).unwrap().step_multiplications());
}

#[test]
fn a_batch_larger_than_the_data_is_all_of_it() {
    let huge = trainer().batch_size(usize::MAX).accumulate(usize::MAX);
    assert_same_bits(
        "huge",
        &trained(huge, &data(20)),
        &trained(trainer().batch_size(20), &data(20)),
    );
}

#[test]
fn a_trainer_that_has_trained_refuses_another_network_of_the_same_shape() {
    let (mut trainer, mut first, mut second) = (trainer(), network(), network());
    trainer.fit(&mut first, &data(20)).unwrap();
    assert_refused(trainer.fit(&mut second, &data(20)), &["different network", "new trainer"]);
    assert_same_bits("refused", &second, &network());
    trainer.fit(&mut first.clone(), &data(20)).unwrap();
}
