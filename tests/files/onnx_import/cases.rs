//! Folders with a model, and with the inputs and outputs that `recording.py` wrote for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gemmnet::Network;
use gemmnet::ndarray::ArrayD;

use crate::networks::{Arrays, run};
use crate::raw::{parts, read_arrays, record};

/// A value may differ by this much, times its size if that is above 1.
const TOLERANCE: f32 = 1e-4;

#[derive(Default)]
pub struct Case {
    pub inputs: Arrays,
    pub outputs: Arrays,
}

pub fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let mut all: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    all.sort();
    all
}

pub fn read_cases(folder: &Path) -> Vec<Case> {
    let mut cases = BTreeMap::<_, Case>::new();
    for (name, array) in read_arrays(&folder.join("cases.safetensors")) {
        if let [number, side, name] = name.splitn(3, '/').collect::<Vec<_>>()[..] {
            let case = cases.entry(number.to_owned()).or_default();
            let arrays = if side == "input" { &mut case.inputs } else { &mut case.outputs };
            arrays.insert(name.to_owned(), array);
        }
    }
    cases.into_values().collect()
}

/// Returns the largest difference, relative to each expected value that is above 1.
pub fn difference(found: &ArrayD<f32>, expected: &ArrayD<f32>) -> f32 {
    if found.shape() != expected.shape() {
        return f32::INFINITY;
    }
    let of_pair = |(found, expected): (&f32, &f32)| match (found - expected).abs()
        / expected.abs().max(1.0)
    {
        _ if found == expected => 0.0,
        difference if difference.is_nan() => f32::INFINITY,
        difference => difference,
    };
    found.iter().zip(expected).map(of_pair).fold(0.0, f32::max)
}

impl Case {
    pub fn difference(&self, net: &Network) -> gemmnet::Result<f32> {
        let found = run(net, &self.inputs)?;
        let differences =
            self.outputs.iter().map(|(name, expected)| difference(&found[name], expected));
        Ok(differences.fold(0.0, f32::max))
    }
}

/// Checks a folder's model on at least `least_cases`, and returns the largest difference.
pub fn check(folder: &Path, least_cases: usize) -> Result<f32, String> {
    let check = || {
        let net = Network::load_onnx(folder.join("model.onnx"))?;
        read_cases(folder)
            .iter()
            .map(|case| case.difference(&net))
            .collect::<gemmnet::Result<Vec<_>>>()
    };
    match check().map_err(|error| format!("{}: {error}", folder.display()))? {
        all if all.len() >= least_cases && all.iter().all(|&own| own <= TOLERANCE) => {
            Ok(all.into_iter().fold(0.0, f32::max))
        }
        all => Err(format!("{}: the differences are {all:?}", folder.display())),
    }
}

/// Checks each model in a folder, and reports all that fail.
pub fn check_all(folder: &Path, least_cases: usize) {
    let mut failures = Vec::new();
    for folder in subfolders(folder) {
        match check(&folder, least_cases) {
            Ok(difference) => {
                println!("{}: {difference:.1e}", folder.file_name().unwrap().display())
            }
            Err(failure) => failures.push(failure),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Lists the kinds of a network's layers, as its file records them.
pub fn kinds(net: &Network) -> Vec<String> {
    let mut kinds = Vec::new();
    let mut header = parts(&net.to_bytes().unwrap()).0;
    for node in record(&mut header, "network")["nodes"].as_array().unwrap() {
        let layer = &node["apply"]["layer"];
        let key = layer.as_object().and_then(|record| record.keys().next().cloned());
        kinds.extend(key.or(layer.as_str().map(str::to_owned)));
    }
    kinds
}
