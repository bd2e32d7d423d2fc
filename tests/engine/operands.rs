//! Inputs that hold indices or masks, as layers declare.

use gemmnet::data::Ragged;
use gemmnet::layer::{
    Backward, Embedding, Flatten, Forward, Layer, Linear, Operand, Reshape, Scale,
};
use gemmnet::loss::Mse;
use gemmnet::ndarray::{Array2, array, aview1};
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Init, Network, Result, Shape, Trainer};

use crate::common::assert_refused;

const LONG: usize = 1 << 24;
const ENTRIES: usize = LONG + 4;

/// Makes a table of zeros whose last five rows hold 1 to 5, which follows this layer.
fn long_table(before: impl Layer + Clone) -> Network {
    let table = Embedding::new(ENTRIES, 1).init(Init::Constant(0.0));
    let chain = Network::sequential(&[Shape::ANY]).layer(before).layer(table);
    let mut net = chain.layer(Flatten::new()).build().unwrap();
    let mut weight = net.param_mut("1.weight").unwrap().value_mut();
    for step in 0..5 {
        weight[[LONG - 1 + step, 0]] = 1.0 + step as f32;
    }
    net
}

#[test]
fn indices_beyond_the_precision_of_f32_find_and_train_their_own_rows() {
    let mut net = long_table(Reshape::new(&[Shape::ANY]));
    let ids = array![[LONG + 1, LONG, 7], [LONG - 1, LONG + 3, LONG + 2]];
    let expected = array![[3.0, 2.0, 0.0], [1.0, 5.0, 4.0]];
    assert_eq!(net.predict(&ids).unwrap(), expected);
    assert_eq!(net.predict(&ids.mapv(|id| id as f64)).unwrap(), expected);
    assert_eq!(net.predict(&array![[(LONG + 2) as f32]]).unwrap(), array![[4.0]]);
    let rows = [vec![LONG + 1], vec![LONG + 3, 0]];
    let ragged = Ragged::new(rows.iter().map(|row| aview1(row))).unwrap();
    assert_eq!(net.predict(&ragged).unwrap().column(0), array![3.0, 5.0]);

    // The gradient of the mean of two squares is the error itself, so one step lands on the targets.
    let data = Dataset::new([[LONG + 1], [LONG + 3]], [-1.0, -2.0]).unwrap();
    let mut trainer = Trainer::new(Mse::new(), Sgd::new(1.0)).epochs(1);
    trainer.fit(&mut net, &data).unwrap();
    let loaded = Network::from_bytes(&net.to_bytes().unwrap()).unwrap();
    assert_eq!(loaded.predict(&ids).unwrap(), array![[-1.0, 2.0, 0.0], [1.0, -2.0, 4.0]]);

    assert_refused(net.predict(&[[ENTRIES]]), &["below 16777220"]);
    assert_refused(net.predict(&[[-(LONG as i64) - 2]]), &["input `input`", "from 0"]);
    assert_refused(net.predict(&[[LONG as f64 + 1.5]]), &["whole number"]);
    assert_refused(net.predict(&[[u64::MAX]]), &["whole number"]);
    let beyond = Dataset::new([[0], [ENTRIES]], [0.0, 0.0]).unwrap();
    assert_refused(trainer.fit(&mut net, &beyond), &["input `input`", "row 1", "below 16777220"]);
}

#[test]
fn a_long_index_that_may_have_been_rounded_is_refused() {
    let net = long_table(Scale::new(1.0));
    assert_eq!(net.predict(&[[LONG - 1]]).unwrap(), array![[1.0]]);
    assert_refused(net.predict(&[[LONG + 1]]), &["below 16777216", "exact"]);
}

/// Takes the column of each row that its second operand names.
#[derive(Clone)]
struct Pick([Operand; 2]);

impl Layer for Pick {
    fn kind(&self) -> &'static str {
        "Pick"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        Ok(inputs[1])
    }

    fn operands(&self, _inputs: &[Shape]) -> &[Operand] {
        &self.0
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.input(0);
        let columns = pass.input(1);
        for (row, y) in pass.output().iter_mut().enumerate() {
            *y = x[[row, columns[[row, 0]] as usize]];
        }
        Ok(())
    }

    fn backward(&self, _pass: &mut Backward<'_>) -> Result<()> {
        Ok(())
    }
}

#[test]
fn standardizing_asks_a_users_layer_what_its_operands_are() {
    let x = array![[10.0, 1.0], [30.0, 3.0]];
    let columns: Array2<f32> = array![[0.0], [1.0]];
    let data = Dataset::builder().input("x", &x).input("columns", &columns);
    let data = data.target("y", [0.0, 1.0]).build().unwrap();
    let seen_columns = |second: Operand| {
        let mut graph = Network::graph();
        let inputs = [graph.input("x", &[2]), graph.input("columns", &[1])];
        let picked = graph.add(Pick([Operand::Real("input"), second]), &inputs);
        let y = graph.add(Linear::new(1, 1), &[picked]);
        graph.output("y", y);
        let mut net = graph.build().unwrap();
        let mut trainer = Trainer::new(Mse::new(), Sgd::new(0.1)).standardize().epochs(1);
        assert!(trainer.fit(&mut net, &data).unwrap().notices().is_empty());
        let seen = net.predict_part(&[("columns", &columns)], &["columns"]).unwrap();
        seen["columns"].iter().copied().collect::<Vec<_>>()
    };
    assert_eq!(seen_columns(Operand::Index("columns")), [0.0, 1.0]);
    assert_eq!(seen_columns(Operand::Mask("mask")), [0.0, 1.0]);
    assert_eq!(seen_columns(Operand::Real("amounts")), [-1.0, 1.0]);
}
