//! NumPy files, against arrays that NumPy wrote (see `make_fixtures.py`).
#![cfg(feature = "npy")]

mod damaged;
mod writer;

use std::path::{Path, PathBuf};

use gemmnet::data::Npy;
use gemmnet::loss::{CrossEntropy, Mse};
use gemmnet::ndarray::{Array, Array1, Array2, ArrayD, IxDyn, ShapeBuilder};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Network, Result, Trainer};
use tempfile::tempdir;
use writer::write_npy;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/npy").join(name)
}

/// Returns what the fixtures hold, by the kind of their type.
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
        assert_eq!(array.to_f32().unwrap(), expected(name.chars().next().unwrap()), "{name}");
    }
}

#[test]
fn a_file_reads_and_maps_alike() {
    for array in [Npy::read(fixture("fortran.npy")), Npy::map(fixture("fortran.npy"))] {
        assert_eq!(array.unwrap().to_f32().unwrap(), expected('f'));
    }
}

#[test]
fn scalars_and_empty_arrays_keep_their_shapes() {
    let arrays = Npy::read_npz(fixture("edges.npz")).unwrap();
    assert_eq!(arrays["scalar"].to_f32().unwrap(), gemmnet::ndarray::arr0(2.5).into_dyn());
    assert_eq!(arrays["empty"].to_f32().unwrap().shape(), [0, 4]);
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
        write_npy(&path, &images);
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
    write_npy(&path, &x);
    let data = Dataset::new(Npy::map(&path).unwrap(), Array1::<f32>::ones(8)).unwrap();
    let mut network = Network::mlp(&[2, 1]).build().unwrap();
    let error = Trainer::new(Mse::new(), Sgd::new(0.1)).fit(&mut network, &data).unwrap_err();
    assert!(error.to_string().contains("row 5, column 1"), "{error}");
}

#[test]
fn a_large_mapped_file_gives_every_value_in_either_order() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("large.npy");
    // These span several bands and pieces, have a row longer than a piece, or have trivial axes.
    for shape in [&[9001, 3, 2, 4][..], &[3, 40_000], &[1, 3, 4], &[5, 1], &[7], &[], &[2, 0, 3]] {
        for is_fortran in [false, true] {
            let mut counts = 0..;
            let count = || counts.next().unwrap();
            let array = ArrayD::<i32>::from_shape_simple_fn(IxDyn(shape).set_f(is_fortran), count);
            write_npy(&path, &array);
            let expected = array.mapv(|count| count as f32);
            assert!(
                Npy::map(&path).unwrap().to_f32().unwrap() == expected,
                "{shape:?}, {is_fortran}"
            );
        }
    }
}

#[test]
fn a_mapped_file_that_is_cut_short_later_is_an_error() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("x.npy");
    write_npy(&path, &Array2::<f32>::ones((4096, 2)));
    let (x, mut network) = (Npy::map(&path).unwrap(), Network::mlp(&[2, 1]).build().unwrap());
    let data = Dataset::new(&x, Array1::<f32>::ones(4096)).unwrap();
    std::fs::File::options().write(true).open(&path).unwrap().set_len(200).unwrap();
    let training = Trainer::new(Mse::new(), Sgd::new(0.1)).fit(&mut network, &data).unwrap_err();
    let errors = [training, network.predict(&x).unwrap_err(), x.to_f32().unwrap_err()];
    for message in errors.map(|error| error.to_string()) {
        assert!(message.contains("x.npy") && message.contains("cut short"), "{message}");
    }
}

#[test]
fn an_archives_other_arrays_are_left_out() {
    let arrays = Npy::read_npz(fixture("mixed.npz")).unwrap();
    assert_eq!(arrays.keys().collect::<Vec<_>>(), ["x"]);
    assert_eq!(arrays["x"].to_f32().unwrap(), expected('f'));

    let message = Npy::read_npz(fixture("strings.npz")).unwrap_err().to_string();
    assert!(message.contains("names.npy") && message.contains("'<U3'"), "{message}");
}

/// Returns a file of format 1.0 with this dictionary and eight bytes of values.
fn file_of(dictionary: &str) -> Vec<u8> {
    let length = (dictionary.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &length[..], dictionary.as_bytes(), &[0, 1, 2, 3, 4, 5, 6, 7]].concat()
}

#[test]
fn headers_of_python_2_and_of_other_writers_are_read() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("x.npy");
    let later_version = |version: u8| {
        let file = file_of("{'descr': '|u1', 'fortran_order': False, 'shape': (2, 4), }\n");
        [&file[..6], &[version, 0], &file[8..10], &[0, 0], &file[10..]].concat()
    };
    for bytes in [
        file_of("{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 4L), }   \n"),
        file_of("{u'descr': u'|u1', u'fortran_order': False, u'shape': (2L, 4L)}\n"),
        file_of(r#"{"shape":(2,4,),"fortran_order":False,"descr":"<u1"}"#),
        later_version(2),
        later_version(3),
    ] {
        std::fs::write(&path, bytes).unwrap();
        let values = Npy::read(&path).unwrap().to_f32().unwrap();
        assert_eq!(values, Array::range(0.0, 8.0, 1.0).into_shape_with_order(vec![2, 4]).unwrap());
    }
}
