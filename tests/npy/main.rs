//! NumPy files, against arrays that NumPy wrote (see `make_fixtures.py`).
#![cfg(feature = "npy")]

use std::path::{Path, PathBuf};

use gemmnet::data::Npy;
use gemmnet::loss::{CrossEntropy, Mse};
use gemmnet::ndarray::{Array, Array1, Array2, ArrayD, ShapeBuilder};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Result, Trainer};
use ndarray_npy::write_npy;
use tempfile::tempdir;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/npy").join(name)
}

/// What the fixtures hold, by the kind of their type.
fn expected(kind: char) -> ArrayD<f32> {
    let value = |count: u8| match (kind, f32::from(count)) {
        ('b', count) => count % 2.0,
        ('u', count) => count * 10.0,
        ('i', count) => count - 12.0,
        (_, count) => count / 4.0 - 3.0,
    };
    Array::from_iter((0..24).map(value)).into_shape_with_order(vec![2, 3, 4]).unwrap()
}

#[test]
fn every_type_order_and_byte_order_reads_the_same() {
    let arrays = Npy::read_npz(fixture("types.npz")).unwrap();
    assert_eq!(arrays.len(), 12 * 2 * 2);
    for (name, array) in arrays {
        assert_eq!(array.to_f32(), expected(name.chars().next().unwrap()), "{name}");
    }
}

#[test]
fn a_file_reads_and_maps_alike() {
    for array in [Npy::read(fixture("fortran.npy")), Npy::map(fixture("fortran.npy"))] {
        assert_eq!(array.unwrap().to_f32(), expected('f'));
    }
}

#[test]
fn scalars_and_empty_arrays_keep_their_shapes() {
    let arrays = Npy::read_npz(fixture("edges.npz")).unwrap();
    assert_eq!(arrays["scalar"].to_f32(), gemmnet::ndarray::arr0(2.5).into_dyn());
    assert_eq!(arrays["empty"].to_f32().shape(), [0, 4]);
    assert!(Dataset::new(&arrays["scalar"], &arrays["scalar"]).is_err());
}

#[test]
fn a_mapped_file_trains_to_the_same_bits_as_its_array() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("images.npy");
    let labels = Array1::from_shape_fn(70, |row| row % 3);
    for is_fortran in [false, true] {
        let pixel = |(row, column): (usize, usize)| (row * 31 + column * 17) as u8;
        let images = Array2::from_shape_fn((70, 9).set_f(is_fortran), pixel);
        write_npy(&path, &images).unwrap();
        let outputs = |data: Result<Dataset<'_>>| {
            let mut network = Network::mlp(&[9, 5, 3]).build().unwrap();
            let mut trainer =
                Trainer::new(CrossEntropy::new(), Sgd::new(0.1)).epochs(2).standardize();
            trainer.fit(&mut network, &data.unwrap()).unwrap();
            network.predict(&images).unwrap()
        };
        let mapped = Dataset::new(Npy::map(&path).unwrap(), &labels);
        assert_eq!(outputs(mapped), outputs(Dataset::new(&images, &labels)));
    }
}

#[test]
fn nan_in_a_mapped_file_is_named_when_its_batch_comes() {
    let folder = tempdir().unwrap();
    let (path, mut x) = (folder.path().join("x.npy"), Array2::<f64>::ones((8, 2)));
    x[[5, 1]] = f64::NAN;
    write_npy(&path, &x).unwrap();
    let data = Dataset::new(Npy::map(&path).unwrap(), Array1::<f32>::ones(8)).unwrap();
    let mut network = Network::mlp(&[2, 1]).build().unwrap();
    let error = Trainer::new(Mse::new(), Sgd::new(0.1)).fit(&mut network, &data).unwrap_err();
    assert!(error.to_string().contains("row 5, column 1"), "{error}");
}

fn file_with(descriptor: &str, shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': {descriptor}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), &[0; 8]]
        .concat()
}

#[test]
fn bad_files_are_refused_by_name() {
    let nested = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    let cases = [
        (file_with("'<f4'", "(3,)"), "cut short"),
        (file_with("'<f4'", "(1,)"), "damaged"),
        (file_with("'<f8'", "(1000000000000, 1000)"), "cut short"),
        (file_with("'<f8'", "(4294967296, 4294967296, 0)"), "damaged"),
        (file_with("'<c8'", "(1,)"), "astype"),
        (file_with("'|O'", "(1,)"), "astype"),
        (file_with("[('a', '<f8')]", "(1,)"), "astype"),
        (file_with(&nested, "(1,)"), "astype"),
        (b"1,2,3\n4,5,6\n".to_vec(), "not a readable .npy"),
        (Vec::new(), "not a readable .npy"),
        (std::fs::read(fixture("edges.npz")).unwrap(), "read_npz"),
    ];
    let folder = tempdir().unwrap();
    let path = folder.path().join("bad.npy");
    for (bytes, problem) in cases {
        std::fs::write(&path, bytes).unwrap();
        for outcome in [Npy::read(&path), Npy::map(&path)] {
            let message = outcome.unwrap_err().to_string();
            assert!(message.contains("bad.npy") && message.contains(problem), "{message}");
        }
    }
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("cut");
    for name in ["fortran.npy", "edges.npz"] {
        let bytes = std::fs::read(fixture(name)).unwrap();
        for length in 0..bytes.len() {
            std::fs::write(&path, &bytes[..length]).unwrap();
            assert!(Npy::read(&path).is_err() && Npy::read_npz(&path).is_err(), "{name}, {length}");
        }
    }
}
