//! Weights in 16 and 8 bits, against the same values in `f32`.

use std::fs;

use gemmnet::blas::Precision;
use gemmnet::io::StateDict;
use gemmnet::loss::CrossEntropy;
use gemmnet::models::{self, Loader};
use gemmnet::ndarray::{Array2, Zip};
use gemmnet::network::Lora;
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Network, Trainer, Workspace};
use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::common::{assert_close, assert_refused, assert_same_bits, random};
use crate::folders::{fixture, with_settings};

const LLAMA: &str = "decoders/llama";
const GPT2: &str = "gpt2";
const WEIGHT: &str = "layers.1.mlp.down_proj.weight";

/// Copies a tiny model with five times its widths, and random weights that either narrow float holds.
fn wide(model: &str, dtype: Dtype) -> TempDir {
    let settings = match model {
        LLAMA => json!({"hidden_size": 80, "intermediate_size": 100, "head_dim": 40}),
        _ => json!({"n_embd": 80, "n_positions": 320}),
    };
    let folder = with_settings(model, settings);
    let tiny = StateDict::read(fixture(model)).unwrap();
    let mut tensors = Vec::new();
    for (seed, (name, shape)) in (0..).zip(tiny.shapes()) {
        let widen = |&extent: &usize| if extent <= 64 { 5 * extent } else { extent };
        let shape: Vec<_> = shape.iter().map(widen).collect();
        let values = random(&shape[..], seed).mapv(|value| (value * 200.0).round() / 1024.0);
        let encode = |&value: &f32| match dtype {
            Dtype::BF16 => bf16::from_f32(value).to_le_bytes().to_vec(),
            Dtype::F16 => f16::from_f32(value).to_le_bytes().to_vec(),
            _ => value.to_le_bytes().to_vec(),
        };
        let bytes: Vec<_> = values.iter().flat_map(encode).collect();
        tensors.push((name, shape, bytes));
    }
    let views = tensors
        .iter()
        .map(|(name, shape, bytes)| (name, TensorView::new(dtype, shape.clone(), bytes).unwrap()));
    let bytes = safetensors::serialize(views, None).unwrap();
    fs::write(folder.path().join("model.safetensors"), bytes).unwrap();
    folder
}

fn ids(rows: usize, steps: usize) -> Array2<usize> {
    Array2::from_shape_fn((rows, steps), |(row, step)| (row * 31 + step * 25) % 260)
}

fn precisions(net: &Network) -> Vec<Precision> {
    net.params().map(|(_, param)| param.precision()).collect()
}

/// Returns the same values in `f32`.
fn widened(net: &Network) -> Network {
    let mut wide = net.clone();
    wide.params_mut().for_each(|(_, param)| _ = param.value_mut());
    assert!(precisions(&wide).iter().all(|&precision| precision == Precision::F32));
    wide
}

fn assert_same_logits(found: &Network, expected: &Network) {
    for x in [ids(1, 1), ids(3, 1), ids(4, 30)] {
        let logits = found.predict(&x).unwrap();
        assert_close("the logits", &logits, &expected.predict(&x).unwrap(), 1e-5);
        assert!(found.predict_with(&mut Workspace::new().threads(3), &x).unwrap() == logits);
    }
}

#[test]
fn published_floats_stay_narrow_and_change_no_value() {
    let plain = models::load(wide(LLAMA, Dtype::F32)).unwrap();
    for (dtype, precision) in [(Dtype::BF16, Precision::Bf16), (Dtype::F16, Precision::F16)] {
        let mut net = models::load(wide(LLAMA, dtype)).unwrap();
        net.optimize_for_serving().unwrap();
        let weight = net.param(WEIGHT).unwrap();
        assert_eq!((weight.precision(), weight.bytes()), (precision, 80 * 128 * 2));
        assert_eq!(net.param("norm.weight").unwrap().precision(), Precision::F32);
        assert_same_logits(&net, &plain);
        assert_same_bits("the values", &net, &plain);
    }
}

#[test]
fn int8_rounds_to_the_nearest_of_255_values_in_each_row() {
    for model in [LLAMA, GPT2] {
        let folder = wide(model, Dtype::BF16);
        let plain = models::load(&folder).unwrap();
        let net = Loader::new(&folder).int8().load().unwrap();
        let mut later = plain.clone();
        later.quantize_to_int8().unwrap();
        assert!(later.to_bytes().unwrap() == net.to_bytes().unwrap());
        assert_same_logits(&net, &widened(&net));

        for ((name, found), (_, exact)) in net.params().zip(plain.params()) {
            // GPT-2's table of positions is added, not multiplied, and keeps its precision.
            let is_matrix = exact.shape().len() == 2 && !name.ends_with("wpe.weight");
            assert_eq!(found.precision() == Precision::Int8, is_matrix, "{name}");
            Zip::from(found.value().rows()).and(exact.value().rows()).for_each(|found, exact| {
                let largest = exact.fold(0.0, |largest, value| value.abs().max(largest));
                let error = (&found - &exact).fold(0.0, |worst, error| error.abs().max(worst));
                assert!(error <= if is_matrix { 0.5001 * largest / 127.0 } else { 0.0 }, "{name}");
            });
        }
    }
}

#[test]
fn rows_of_zeros_and_of_extreme_values_stay_finite_in_int8() {
    let mut net = Network::mlp(&[64, 4]).build().unwrap();
    let extremes = [0.0, f32::MAX, -1e-44, 1e-37];
    let weight = Array2::from_shape_fn((4, 64), |(row, _)| extremes[row]);
    net.param_mut("0.weight").unwrap().set(&weight).unwrap();
    let mut broken = net.clone();
    net.quantize_to_int8().unwrap();
    let net = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    for (found, exact) in net.param("0.weight").unwrap().value().iter().zip(weight) {
        assert!((found - exact).abs() <= exact.abs() / 254.0 + f32::MIN_POSITIVE, "{found}");
    }
    broken.param_mut("0.weight").unwrap().value_mut()[[1, 1]] = f32::NAN;
    assert_refused(broken.quantize_to_int8(), &["0.weight", "not finite"]);
}

#[test]
fn narrow_weights_are_saved_as_they_are() {
    let cases = [
        models::load(wide(LLAMA, Dtype::BF16)),
        models::load(wide(LLAMA, Dtype::F16)),
        Loader::new(wide(LLAMA, Dtype::F32).path()).int8().load(),
        Loader::new(wide(GPT2, Dtype::F32).path()).int8().load(),
    ];
    for net in cases.map(Result::unwrap) {
        let folder = tempdir().unwrap();
        models::save(&net, &folder).unwrap();
        let bytes = net.to_bytes().unwrap();
        assert!(bytes.len() < widened(&net).to_bytes().unwrap().len() * 6 / 10);
        let mut filled = widened(&net);
        filled.load_state_dict(&StateDict::from_bytes(&bytes).unwrap()).unwrap();
        for copy in [models::load(&folder).unwrap(), Network::from_bytes(&bytes).unwrap(), filled] {
            assert_eq!(precisions(&copy), precisions(&net));
            assert!(copy.predict(&ids(2, 9)).unwrap() == net.predict(&ids(2, 9)).unwrap());
        }
        let (name, table) = net.params().next().unwrap();
        let tensor = StateDict::from_bytes(&bytes).unwrap().tensor(name).unwrap();
        assert!(tensor == table.value().into_dyn());
    }
}

#[test]
fn a_scale_that_is_not_finite_is_refused() {
    let folder = wide(LLAMA, Dtype::F32);
    models::save(&Loader::new(&folder).int8().load().unwrap(), &folder).unwrap();
    let path = folder.path().join("model.safetensors");
    let mut bytes = fs::read(&path).unwrap();
    *bytes.last_chunk_mut().unwrap() = f32::INFINITY.to_le_bytes();
    fs::write(path, bytes).unwrap();
    assert_refused(models::load(&folder), &["model.safetensors", "has the scale inf"]);
}

#[test]
fn training_widens_only_what_it_changes() {
    let folder = wide(LLAMA, Dtype::BF16);
    let x = ids(4, 12);
    let data = Dataset::new(&x, &x).unwrap();
    let fit = |net: &mut Network| {
        let mut trainer = Trainer::new(CrossEntropy::new(), Adam::new(1e-3)).epochs(3);
        trainer.fit(net, &data).unwrap();
    };
    let mut whole = models::load(&folder).unwrap();
    let mut plain = widened(&whole);
    fit(&mut whole);
    fit(&mut plain);
    assert_same_bits("tuned whole", &whole, &plain);

    let loader = Loader::new(&folder).int8();
    let mut adapted = loader.load().unwrap();
    adapted.add_adapters(&Lora::new(2)).unwrap();
    let before = adapted.predict(&x).unwrap();
    let mut plain = widened(&adapted);
    fit(&mut adapted);
    fit(&mut plain);
    assert_eq!(adapted.param(WEIGHT).unwrap().precision(), Precision::Int8);
    assert!(adapted.predict(&x).unwrap() != before);
    assert_same_logits(&adapted, &plain);

    let adapter = tempdir().unwrap();
    adapted.save_adapter(&adapter).unwrap();
    let tensors = StateDict::read(adapter.path().join("adapter_model.safetensors")).unwrap();
    assert!(tensors.shapes().all(|(name, _)| name.contains("lora_")));
    let loaded = Loader::new(&adapter).int8().load().unwrap();
    assert!(loaded.predict(&x).unwrap() == adapted.predict(&x).unwrap());
}
