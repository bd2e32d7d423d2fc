//! Damaged and hostile files get a quick error, in little memory.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use gemmnet::Network;
use gemmnet::ndarray::array;
use onnx_protobuf::attribute_proto::AttributeType;
use onnx_protobuf::tensor_proto::{DataLocation, DataType};
use onnx_protobuf::{AttributeProto, GraphProto, Message, ModelProto, StringStringEntryProto};
use rand::seq::{IndexedMutRandom, IndexedRandom};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use super::cases::subfolders;
use super::exporters::fixtures;
use super::writer::Model;
use crate::mutations::{scale, serve};
use crate::networks::assert_refused;
use crate::{child, interop};

const MEGABYTES: usize = 300;
const INTS: [i64; 12] = [0, 1, -1, 2, -2, 3, 5, 1000, (1 << 31) - 1, 1 << 40, i64::MAX, i64::MIN];

fn fixture_files() -> Vec<Vec<u8>> {
    subfolders(&fixtures())
        .iter()
        .map(|folder| fs::read(folder.join("model.onnx")).unwrap())
        .collect()
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let file = Model::of("batch 3").weight("w", &[3, 2]).nodes("y = MatMul(x, w)").bytes();
    for len in 0..file.len() {
        assert_refused(Network::from_onnx(&file[..len]), &["the ONNX model"]);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    fs::write(&path, "version https://git-lfs.github.com/spec/v1\n").unwrap();
    assert_refused(Network::load_onnx(&path), &["model.onnx", "git lfs pull"]);
}

#[test]
fn nodes_may_come_in_any_order_but_not_in_a_cycle() {
    let model = Model::of("batch 1");
    let backwards = model.clone().nodes("y = Neg(z); z = Abs(x)");
    assert_eq!(backwards.run(array![[2.0]]), array![[-2.0]].into_dyn());
    assert_refused(model.clone().nodes("a = Add(x, y); y = Relu(a)").load(), &["cycle"]);
    assert_refused(model.clone().nodes("y = Relu(z)").load(), &["nothing defines", "`z`"]);
    assert_refused(model.nodes("y = Relu(x); y = Neg(x)").load(), &["`y`", "twice"]);
}

#[test]
fn sizes_that_the_file_cannot_back_are_refused() {
    child::within_memory(MEGABYTES, |_| {
        let model = Model::of("batch 1").ints("huge", &[1 << 20, 1 << 14]);
        let claimed = model.clone().tensor("w", DataType::FLOAT, &[1 << 20, 1 << 20], vec![0; 4]);
        assert_refused(claimed.nodes("y = Add(x, w)").load(), &["`w`", "4398046511104 bytes"]);
        for nodes in [
            "w = ConstantOfShape(huge); y = MatMul(x, w)",
            "y = Tile(x, huge)",
            "r = Range(0, 99999999999, 1); y = Add(x, r)",
        ] {
            assert!(model.clone().nodes(nodes).load().is_err(), "{nodes}");
        }

        // Each of these nodes doubles a list, squares a size, or folds a large array.
        let starts = ["v0 = Shape(x)", "v0 = Shape(x)", "v0 = Range(0, 65536, 1)"];
        for (start, step) in
            starts.into_iter().zip(["Concat(@, @) axis=0", "Mul(@, @)", "Add(@, 1)"])
        {
            let steps =
                (0..2000).map(|n| format!("v{} = {}", n + 1, step.replace('@', &format!("v{n}"))));
            let chain = steps.fold(model.clone().nodes(start), |model, node| model.nodes(&node));
            assert!(chain.nodes("y = Add(x, v2000)").load().is_err(), "{step}");
        }

        let mut nested = model.nodes("y = If(x)");
        for _ in 0..50 {
            let g = Some(nested.graph.clone()).into();
            let branch =
                AttributeProto { type_: AttributeType::GRAPH.into(), g, ..Default::default() };
            nested.graph.node[0].attribute = vec![branch];
        }
        assert_refused(nested.load(), &["nesting"]);
    });
}

/// Writes a model whose weight of two values lies in another file, and opens it.
fn with_external_weight(folder: &Path, location: &str, offset: u64) -> gemmnet::Result<Network> {
    let mut model = Model::of("batch 2").tensor("w", DataType::FLOAT, &[2], Vec::new());
    let tensor = &mut model.graph.initializer[0];
    tensor.data_location = DataLocation::EXTERNAL.into();
    for (key, value) in [("location", location.to_owned()), ("offset", offset.to_string())] {
        tensor.external_data.push(StringStringEntryProto {
            key: key.into(),
            value,
            ..Default::default()
        });
    }
    fs::write(folder.join("model.onnx"), model.nodes("y = Mul(x, w)").bytes()).unwrap();
    Network::load_onnx(folder.join("model.onnx"))
}

#[test]
fn external_data_is_read_only_from_within_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("model");
    let outside = root.path().join("secret");
    fs::create_dir_all(folder.join("data")).unwrap();
    for path in [&folder.join("data/weights"), &outside] {
        fs::write(path, crate::raw::f32_bytes(&[9.0, 2.0, 3.0])).unwrap();
    }
    std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();

    let net = with_external_weight(&folder, "data/weights", 4).unwrap();
    assert_eq!(net.predict_one(&[1.0, 1.0]).unwrap(), [2.0, 3.0]);
    for location in
        ["../secret", "data/../../secret", outside.to_str().unwrap(), "link", "data", ""]
    {
        assert_refused(
            with_external_weight(&folder, location, 0),
            &["`w`", "within the model's folder"],
        );
    }
    assert_refused(with_external_weight(&folder, "data/weights", u64::MAX), &["has only 12"]);
    assert_refused(with_external_weight(&folder, "missing", 0), &["missing"]);
    assert_refused(
        Network::from_onnx(&fs::read(folder.join("model.onnx")).unwrap()),
        &["load_onnx"],
    );
}

/// Changes one thing in a graph, mostly to something that another node has.
fn change(graph: &mut GraphProto, donors: &GraphProto, rng: &mut Random) -> Option<()> {
    let int = *INTS.choose(rng)?;
    let donor = donors.node.choose(rng)?;
    let name = graph.node.choose(rng)?.input.choose(rng)?.clone();
    let node = graph.node.choose_mut(rng)?;
    match rng.random_range(0..9) {
        0 => *node.input.choose_mut(rng)? = name,
        1 => node.input.truncate(rng.random_range(0..3)),
        2 => {
            node.op_type.clone_from(&donor.op_type);
            node.attribute.clone_from(&donor.attribute);
        }
        3 => node.attribute.choose_mut(rng)?.i = int,
        4 => *node.attribute.choose_mut(rng)?.ints.choose_mut(rng)? = int,
        5 => {
            *node
                .attribute
                .choose_mut(rng)?
                .t
                .as_mut()?
                .raw_data
                .as_chunks_mut()
                .0
                .choose_mut(rng)? = int.to_le_bytes()
        }
        6 => {
            *graph.initializer.choose_mut(rng)?.raw_data.as_chunks_mut().0.choose_mut(rng)? =
                int.to_le_bytes()
        }
        7 => graph.initializer.choose_mut(rng)?.dims.insert(0, 1),
        _ => {
            let input = graph.input.choose_mut(rng)?.type_.as_mut()?.mut_tensor_type();
            input.shape.as_mut()?.dim.choose_mut(rng)?.set_dim_value(int);
        }
    }
    Some(())
}

fn mutant(model: &ModelProto, donors: &GraphProto, seed: u64) -> Vec<u8> {
    let rng = &mut Random::seed_from_u64(seed);
    let mut model = model.clone();
    for _ in 0..rng.random_range(1..=2) {
        while change(model.graph.as_mut().unwrap(), donors, rng).is_none() {}
    }
    let mut bytes = model.write_to_bytes().unwrap();
    if seed.is_multiple_of(5) {
        *bytes.choose_mut(rng).unwrap() = rng.random();
    }
    bytes
}

#[test]
fn mutated_files_are_refused_or_predict() {
    child::within_memory(MEGABYTES, |_| {
        let exports = interop::cases().into_iter().filter(|(name, ..)| *name != "mlp");
        let files =
            fixture_files().into_iter().chain(exports.map(|(_, net, _)| net.to_onnx().unwrap()));
        let models: Vec<_> =
            files.map(|file| ModelProto::parse_from_bytes(&file).unwrap()).collect();
        let mut donors = GraphProto::new();
        donors.node.extend(models.iter().flat_map(|model| model.graph.node.clone()));

        let mut working = 0;
        let mut panicked = Vec::new();
        let count = 600 * scale();
        for (seed, model) in (0..count).zip(models.iter().cycle()) {
            let file = mutant(model, &donors, seed);
            match catch_unwind(|| serve(&Network::from_onnx(&file)?.to_bytes().unwrap())) {
                Ok(result) => working += u64::from(result.is_ok()),
                Err(_) => panicked.push(seed),
            }
        }
        assert!(panicked.is_empty(), "these mutants caused a panic: {panicked:?}");
        assert!((count / 20..count * 9 / 10).contains(&working), "{working} of {count} worked");
    });
}
