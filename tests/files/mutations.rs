//! Saved files, changed at random: each is refused or works, with no panic and little memory.

pub mod layer_records;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use gemmnet::ndarray::ArrayD;
use gemmnet::optim::Adam;
use gemmnet::train::Control;
use gemmnet::{Network, Result, Workspace};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use serde_json::{Value, json};

use crate::checkpoints::{ROWS, fit, stopping_at, trainer};
use crate::child;
use crate::custom_loop::take_steps;
use crate::networks::*;
use crate::raw::{parts, sealed};

const MEGABYTES: usize = 64;
const WHOLE: [u64; 8] =
    [1000, 1 << 30, (1 << 31) - 2, 1 << 32, 1 << 61, (1 << 62) - 1, 1 << 63, u64::MAX];
const REAL: [f64; 8] = [0.0, -1.0, 1.0, 1e-45, 3e38, 1e39, 5e-324, f64::MAX];

/// The JSON pointer of everything within `value`.
fn places(value: &Value, pointer: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().zip(0..).map(|(v, i)| (i.to_string(), v)).collect(),
        Value::Object(map) => map.iter().map(|(key, v)| (key.replace('/', "~1"), v)).collect(),
        _ => Vec::new(),
    };
    let within = children.into_iter().flat_map(|(key, child)| {
        let pointer = format!("{pointer}/{key}");
        places(child, &pointer).into_iter().chain([pointer])
    });
    within.collect()
}

/// Mostly of the same type, since serde refuses the rest before any of our code sees it.
fn change(value: &mut Value, donor: Value, rng: &mut Random) {
    match value {
        _ if rng.random_ratio(1, 4) => *value = donor,
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(n) if n.is_f64() => *value = json!(REAL.choose(rng)),
        Value::Number(_) if rng.random() => *value = json!(WHOLE.choose(rng)),
        Value::Number(_) => *value = json!(rng.random_range(0..12)),
        Value::Array(items) if !items.is_empty() => {
            let (a, b) = (rng.random_range(0..items.len()), rng.random_range(0..items.len()));
            match rng.random_range(0..4) {
                0 => items.truncate(a),
                1 => items.swap(a, b),
                2 => items.insert(a, items[b].clone()),
                _ => items.insert(a, json!(1)),
            }
        }
        Value::Object(map) if rng.random_ratio(1, 4) => map.retain(|_, _| rng.random_ratio(3, 4)),
        _ => *value = donor,
    }
}

/// Changes one to three places. A donor has the same last key, so layers swap with layers.
fn change_header(header: &mut Value, places: &[String], rng: &mut Random) {
    for _ in 0..rng.random_range(1..=3) {
        let place = places.choose(rng).unwrap();
        let key = &place[place.rfind('/').unwrap()..];
        let alike: Vec<_> = places.iter().filter(|other| other.ends_with(key)).collect();
        let donor = header.pointer(alike.choose(rng).unwrap()).cloned().unwrap_or_default();
        header.pointer_mut(place).into_iter().for_each(|value| change(value, donor.clone(), rng));
    }
}

fn change_bytes(bytes: &mut [u8], rng: &mut Random) {
    for _ in 0..rng.random_range(1..=8) {
        // A layer without parameters leaves no bytes to change.
        if !bytes.is_empty() {
            bytes[rng.random_range(0..bytes.len())] = rng.random();
        }
    }
}

/// Gives `open` so many mutants of `file`. All but the first kind have a valid checksum.
fn mutate(file: &[u8], count: u64, open: impl Fn(&[u8]) -> Result<()>) {
    let (header, data) = parts(file);
    let (anywhere, records) =
        (places(&header, ""), places(&header["__metadata__"], "/__metadata__"));
    let works = |&seed: &u64| {
        let rng = &mut Random::seed_from_u64(seed);
        let (mut header, mut data) = (header.clone(), data.to_vec());
        match seed % 10 {
            0 => {}
            1 => change_bytes(&mut data, rng),
            2 => change_header(&mut header, &anywhere, rng),
            _ => change_header(&mut header, &records, rng),
        }
        let mut mutant = sealed(header, &data);
        if seed % 10 == 0 {
            change_bytes(&mut mutant, rng);
        }
        let result = catch_unwind(AssertUnwindSafe(|| open(&mutant)));
        result.unwrap_or_else(|_| panic!("mutant {seed} caused a panic")).is_ok()
    };
    let working = (0..count).filter(works).count() as u64;
    assert!((count / 10..count * 9 / 10).contains(&working), "{working} of {count} worked");
}

/// Does with a model all that a server or an exporter would, on inputs of the shapes that it wants.
pub fn serve(file: &[u8]) -> Result<()> {
    let net = Network::from_bytes(file)?;
    let saved = net.to_bytes().expect("what loads can be saved");
    Network::from_bytes(&saved).expect("what is saved can be loaded");
    #[cfg(feature = "onnx")]
    let _ = net.to_onnx();
    let summary = net.summary(3)?;
    assert!(!summary.to_string().is_empty());
    let input = |name: &str| Ok((name.to_owned(), ArrayD::ones(&*summary.shape(name)?)));
    let inputs: Arrays = net.input_names().map(input).collect::<Result<_>>()?;
    if let [x] = inputs.values().collect::<Vec<_>>()[..] {
        let _ = (net.predict_probabilities(x), net.predict_classes(x));
        let _ = net.forward(&mut Workspace::new(), x);
    }
    run(&net, &inputs).map(drop)
}

#[test]
fn mutated_models_are_refused_or_predict() {
    child::within_memory(MEGABYTES, |_| {
        mutate(&every_layer().to_bytes().unwrap(), 3000 * scale(), serve);
        mutate(&fit(trainer(), 1).0.to_bytes().unwrap(), 2000 * scale(), serve);
    });
}

#[test]
fn mutated_checkpoints_are_refused_or_resume() {
    child::within_memory(MEGABYTES, |folder| {
        let (path, data) = (folder.join("run"), classes(ROWS));
        fit(stopping_at(trainer().checkpoint(&path), 13), 1);
        mutate(&fs::read(&path).unwrap(), 1000 * scale(), |file| {
            fs::write(&path, file).unwrap();
            let trainer = trainer().checkpoint(&path).threads(1);
            let mut trainer = trainer.on_epoch(|_, _| Ok(Control::Stop));
            let history = trainer.fit(&mut classifier(1), &data)?;
            assert!(history.best_epoch().is_none_or(|best| history.epochs().contains(best)));
            Ok(())
        });
    });
}

#[test]
fn mutated_checkpoints_of_a_custom_loop_are_refused_or_resume() {
    child::within_memory(MEGABYTES, |folder| {
        let (path, mut net, mut adam) = (folder.join("run"), classifier(1), Adam::new(0.01));
        take_steps(&mut net, &mut adam, 0..2).unwrap();
        net.save_checkpoint(&path, &adam, 2).unwrap();
        mutate(&fs::read(&path).unwrap(), 1000 * scale(), |file| {
            fs::write(&path, file).unwrap();
            let (mut net, mut adam) = (classifier(1), Adam::new(0.01));
            let done = net.load_checkpoint(&path, &mut adam)?;
            take_steps(&mut net, &mut adam, done..done + 2)
        });
    });
}

/// `GEMMNET_MUTATIONS=100` tries a hundred times as many.
pub fn scale() -> u64 {
    std::env::var("GEMMNET_MUTATIONS").map_or(1, |times| times.parse().unwrap())
}
