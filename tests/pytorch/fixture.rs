//! A fixture file holds named cases, and a case named arrays.

use std::collections::BTreeMap;

use gemmnet::Network;
use gemmnet::ndarray::{Array2, ArrayD, ArrayRef, Dimension};

use crate::common::assert_close;

pub struct Case {
    pub name: String,
    arrays: BTreeMap<String, ArrayD<f64>>,
}

impl Case {
    pub fn all(file: &str) -> Vec<Self> {
        type Arrays = BTreeMap<String, (Vec<usize>, Vec<f64>)>;
        let array =
            |(name, (shape, values))| (name, ArrayD::from_shape_vec(shape, values).unwrap());
        let case = |(name, arrays): (_, Arrays)| Self {
            name,
            arrays: arrays.into_iter().map(array).collect(),
        };
        serde_json::from_str::<BTreeMap<_, _>>(file).unwrap().into_iter().map(case).collect()
    }

    pub fn named(file: &str, name: &str) -> Self {
        Self::all(file).into_iter().find(|case| case.name == name).expect(name)
    }

    pub fn get(&self, name: &str) -> &ArrayD<f64> {
        self.arrays.get(name).unwrap_or_else(|| panic!("{} has no `{name}`", self.name))
    }

    pub fn matrix(&self, name: &str) -> Array2<f32> {
        self.get(name).mapv(|value| value as f32).into_dimensionality().unwrap()
    }

    /// The arrays whose names begin with `prefix`, by the rest of their names.
    pub fn group(&self, prefix: &str) -> impl Iterator<Item = (&str, &ArrayD<f64>)> {
        self.arrays.iter().filter_map(move |(name, x)| Some((name.strip_prefix(prefix)?, x)))
    }

    /// Gives the network PyTorch's first weights, which must have exactly its names and shapes.
    pub fn start(&self, mut network: Network) -> Network {
        assert_eq!(network.params().count(), self.group("start ").count(), "{}", self.name);
        for (name, values) in self.group("start ") {
            let param = network.param_mut(name).unwrap();
            assert_eq!(param.shape(), values.shape(), "{}: {name}", self.name);
            param.set(values).unwrap();
        }
        network
    }

    #[track_caller]
    pub fn check<A: Copy + Into<f64>>(
        &self,
        name: &str,
        found: &ArrayRef<A, impl Dimension>,
        tolerance: f64,
    ) {
        assert_close(&format!("{}: {name}", self.name), found, self.get(name), tolerance);
    }

    /// Compares how far each parameter has moved from `start`, which is stricter than comparing
    /// where it has arrived.
    #[track_caller]
    pub fn check_moves(&self, start: &Network, end: &Network, tolerance: f64) {
        for (name, expected) in self.group("end ") {
            let [start, end] =
                [start, end].map(|net| net.param(name).unwrap().value().mapv(f64::from));
            let expected = &expected.to_shape(start.dim()).unwrap() - &start;
            assert_close(&format!("{}: {name}", self.name), &(end - &start), &expected, tolerance);
        }
    }
}
