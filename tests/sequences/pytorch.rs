//! Outputs, gradients, losses and steps against PyTorch's in f64.

use gemmnet::layer::Embedding;
use gemmnet::loss::{BinaryCrossEntropy, CrossEntropy, Loss, Mse};
use gemmnet::ndarray::{Array1, arr0};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Gradients, Network, Trainer, Workspace};

use crate::fixture::Case;
use crate::sequences::{TOLERANCE, networks};

const FIXTURES: &str = include_str!("pytorch.json");

#[test]
fn every_layer_gives_pytorchs_outputs_and_gradients() {
    for (name, network) in networks::all() {
        let case = Case::named(FIXTURES, name);
        // The network goes through its file, so that every setting must be in its record.
        let net = Network::from_bytes(&case.start(network).to_bytes().unwrap()).unwrap();
        let inputs: Vec<_> = case.group("input ").map(|(name, x)| (name, x as _)).collect();
        assert_eq!(net.output_names().count(), case.group("output ").count());
        for (output, y) in net.predict_named(&inputs).unwrap() {
            case.check(&format!("output {output}"), &y, TOLERANCE);

            let seed = Array1::from_shape_fn(y.len(), |at| (at as f64).cos());
            let seed = seed.into_shape_with_order(y.shape()).unwrap();
            let mut workspace = Workspace::new().training(false).input_gradients(true);
            let (pass, mut gradients) =
                (net.forward_named(&mut workspace, &inputs).unwrap(), Gradients::new());
            let pass = pass.backward(&net, &[(&output, &seed)], &mut gradients).unwrap();
            let prefix = format!("d {output} / d ");
            assert!(case.group(&prefix).count() > 0);
            for (leaf, expected) in case.group(&prefix) {
                let found =
                    pass.gradient(leaf).or_else(|_| gradients.get(leaf).map(|own| own.into_dyn()));
                let found = found.unwrap().into_shape_with_order(expected.shape()).unwrap();
                case.check(&format!("{prefix}{leaf}"), &found, TOLERANCE);
            }
        }
    }
}

#[test]
fn lazy_adam_takes_the_steps_of_sparse_adam() {
    let case = Case::named(FIXTURES, "lazy adam");
    let start = case.start(Network::sequential(&[2]).layer(Embedding::new(6, 3)).build().unwrap());
    let (mut end, data) =
        (start.clone(), Dataset::new(case.get("rows"), case.get("targets")).unwrap());
    let trainer = Trainer::new(Mse::new(), Adam::new(0.1).epsilon(0.01).lazy());
    trainer.batch_size(2).shuffle(false).fit(&mut end, &data).unwrap();
    case.check_moves(&start, &end, TOLERANCE);
}

#[test]
fn ignored_labels_and_positive_weights_give_pytorchs_losses() {
    let weights = [0.5, 2.0, 3.0];
    let ignoring =
        CrossEntropy::new().class_weights(&weights).label_smoothing(0.125).ignore_index(-100);
    let losses: [(_, &dyn Loss); 2] = [
        ("ignore index", &ignoring),
        ("pos weight", &BinaryCrossEntropy::new().pos_weight(&weights)),
    ];
    for (name, loss) in losses {
        let case = Case::named(FIXTURES, name);
        let (value, gradient) =
            loss.mean(case.matrix("logits").view(), case.get("targets"), None).unwrap();
        case.check("loss", &arr0(value), TOLERANCE);
        case.check("gradient", &gradient, TOLERANCE);
    }
}
