//! `gemmnet embed`.

use std::fs;

use gemmnet::data::Npy;
use gemmnet::ndarray::Array2;
use gemmnet::tasks::Embedder;
use serde_json::{Value, json};

use crate::shell::{Shell, lines_of};
use crate::tasks::cases::assert_alike;
use crate::tasks::folders::fixture;

fn saved(shell: &Shell, name: &str) -> Array2<f32> {
    Npy::read(shell.path(name)).unwrap().to_f32().unwrap().into_dimensionality().unwrap()
}

#[test]
fn every_form_of_output_has_the_vectors_of_sentence_transformers() {
    for (name, flags) in
        [("no modules", ""), ("dense", ""), ("named prompt", " --prompt-name query")]
    {
        let (shell, case) = Shell::with_case(name);
        shell.write("lines", lines_of(&case["inputs"]));
        let embed = format!("embed model lines{flags}");
        let printed = Value::from(shell.run(&format!("{embed} --json")).json());
        assert_alike(name, &printed, &case["expected"]);

        let rows = shell.run(&embed).stdout.trim_end().replace('\t', ",").replace('\n', "],[");
        assert_alike(name, &format!("[[{rows}]]").parse().unwrap(), &case["expected"]);

        assert_eq!(shell.run(&format!("{embed} --output out.npy")).stdout, "");
        let rows: Vec<_> = saved(&shell, "out.npy").outer_iter().map(|row| row.to_vec()).collect();
        assert_alike(name, &json!(rows), &case["expected"]);
    }
}

#[test]
fn a_long_input_gives_the_bits_of_one_call_on_any_threads() {
    let shell = Shell::new();
    let texts: Vec<_> = (0..2100).map(|row| "the cat ".repeat(row % 7)).collect();
    let embed = "embed #bert --output out.npy --json --threads 1";
    let printed = shell.pipe(texts.join("\n") + "\n", embed);
    assert_eq!(printed.json(), [json!({"rows": 2100, "dimensions": 12})]);
    let expected = Embedder::load(fixture("bert")).unwrap().embed(&texts).unwrap();
    assert_eq!(saved(&shell, "out.npy"), expected);
}

#[test]
fn an_empty_input_gives_a_file_with_numpys_header_and_no_rows() {
    let shell = Shell::new();
    shell.pipe("\u{feff}", "embed #bert - --output out.npy");
    let dictionary = "{'descr': '<f4', 'fortran_order': False, 'shape': (0, 12), }";
    let header = [b"\x93NUMPY\x01\x00v\x00", format!("{dictionary:117}\n").as_bytes()].concat();
    assert_eq!(shell.read("out.npy"), header);
}

#[test]
fn flags_set_the_length_of_vectors_and_of_texts() {
    let shell = Shell::new();
    let embed = "embed #bert --text the~cat --text the~cat~is~in --max-tokens 3 --normalize";
    let printed = shell.run(&format!("{embed} --output out.npy"));
    assert!(printed.stderr.contains("cut to 3 tokens"), "{}", printed.stderr);
    let vectors = saved(&shell, "out.npy");
    assert!((vectors.row(0).dot(&vectors.row(1)) - 1.0).abs() < 1e-5);
}

#[test]
fn pictures_come_from_files_a_list_or_a_pipe() {
    let shell = Shell::new();
    let cat = fixture("cat.png");
    let expected = Embedder::load(fixture("vision/vit")).unwrap().embed_pictures(&[&cat]).unwrap();
    shell.write("list", format!("{}\r\n\r\n", cat.display()));
    for inputs in ["#cat.png", "--list list", "-"] {
        shell.pipe(fs::read(&cat).unwrap(), &format!("embed #vision/vit {inputs} -o out.npy"));
        assert_eq!(saved(&shell, "out.npy"), expected, "{inputs}");
    }
    shell.assert_refused("embed #vision/vit --text cat", "reads pictures");
}

#[test]
fn an_old_output_outlives_a_run_that_fails() {
    let shell = Shell::new();
    shell.write("out.npy", "old");
    shell.write("lines", [&b"cat\n".repeat(1500)[..], b"caf\xe9\n"].concat());
    shell.assert_refused("embed #bert lines --output out.npy", "lines: line 1501: it is not text");
    assert_eq!(shell.read("out.npy"), b"old");
    assert_eq!(fs::read_dir(shell.path("")).unwrap().count(), 2);
}

#[test]
fn bad_paths_are_refused_before_the_model_is_looked_for() {
    let shell = Shell::new();
    shell.write("lines", "cat\n");
    shell.assert_refused("embed no/model absent", "absent: No such file");
    shell.assert_refused("embed no/model lines --output ./lines", "--output names an input");
    shell.assert_refused("embed no/model lines --output absent/out.npy", "absent/out.npy");
    shell.assert_refused("embed lines", "MODEL is a folder or a name");
    shell.assert_refused("embed no/model lines", "HF_HUB_OFFLINE");
}
