//! Files that are cut short, altered, or not arrays of numbers.

use gemmnet::data::Npy;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use tempfile::tempdir;

use crate::npy::{expected, file_of, fixture};

fn file_with(descriptor: &str, shape: &str) -> Vec<u8> {
    file_of(&format!("{{'descr': {descriptor}, 'fortran_order': False, 'shape': {shape}, }}\n"))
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
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{'descr'".to_vec(), "claims 4294967295 bytes"),
        (b"\x93NUMPY\x01\x00\xff\xff{'descr'".to_vec(), "header is cut short"),
        (file_with("'<f4'", "(-2,)"), "an axis's length"),
        (file_of("{'descr': '<f4', 'shape': (2,)}"), "lacks `fortran_order`"),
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

/// Returns copies of a fixture, each with up to three of its first `span` bytes replaced.
fn mutations(name: &str, span: usize) -> impl Iterator<Item = Vec<u8>> {
    const SYNTAX: &[u8] = b"0123489(),:'{}[] L<>fiu\0\xff";
    let original = std::fs::read(fixture(name)).unwrap();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    (0..3000).map(move |_| {
        let mut bytes = original.clone();
        for _ in 0..rng.random_range(1..=3) {
            let byte = SYNTAX[rng.random_range(0..SYNTAX.len())];
            bytes[rng.random_range(0..span.min(original.len()))] = byte;
        }
        bytes
    })
}

#[test]
fn an_altered_header_is_refused_or_read_alike_in_both_ways() {
    let folder = tempdir().unwrap();
    let (path, mut accepted) = (folder.path().join("altered.npy"), 0);
    for bytes in mutations("fortran.npy", 80) {
        std::fs::write(&path, bytes).unwrap();
        let [read, mapped] = [Npy::read(&path), Npy::map(&path)].map(|outcome| {
            outcome
                .map(|array| array.to_f32().unwrap().mapv(f32::to_bits))
                .map_err(|error| error.to_string())
        });
        assert_eq!(read, mapped);
        accepted += usize::from(read.is_ok());
    }
    assert!(accepted > 0);
}

#[test]
fn an_altered_archive_never_gives_other_values() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("altered.npz");
    for bytes in mutations("mixed.npz", usize::MAX) {
        std::fs::write(&path, bytes).unwrap();
        for array in Npy::read_npz(&path).unwrap_or_default().values() {
            assert_eq!(array.to_f32().unwrap(), expected('f'));
        }
    }
}
