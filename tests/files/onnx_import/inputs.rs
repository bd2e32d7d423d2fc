//! Which axes of an imported network are free, and which is the batch.

use gemmnet::loss::Mse;
use gemmnet::ndarray::Axis;
use gemmnet::optim::Sgd;
use gemmnet::{Dataset, Trainer};

use super::writer::{Model, counting};
use crate::networks::assert_refused;

#[test]
fn a_batch_that_the_file_fixes_may_vary_if_rows_stay_apart() {
    let model = Model::of("1 2 3").ints("flat", &[1, -1]).nodes("y = Reshape(x, flat)");
    for rows in [1, 4] {
        assert_eq!(model.run(counting(&[rows, 2, 3])), counting(&[rows, 6]));
    }
}

#[test]
fn only_the_batch_is_widened() {
    let model = Model::of("1 1").input("list", "n").ints("row", &[1, -1]);
    let net = model.nodes("a = Reshape(list, row); y = Add(x, a)").load().unwrap();
    let y = net.predict_named(&[("x", &counting(&[2, 1])), ("list", &counting(&[3]))]).unwrap();
    assert_eq!(y["y"], counting(&[2, 1]) + counting(&[3]));
}

#[test]
fn a_batch_stays_fixed_if_rows_mix() {
    let model = Model::of("2 3").nodes("y = ReduceMean(x) axes=[0] keepdims=0");
    assert_eq!(model.run(counting(&[2, 3])), counting(&[3]) + 1.5);
    assert_refused(model.load().unwrap().predict(&counting(&[4, 3])), &["(2, 3)"]);
}

#[test]
fn axes_of_one_name_must_be_equal_and_of_two_names_may_have_to_be() {
    let sum = |second: &str| {
        Model::of("n steps").input("z", second).nodes("y = Add(x, z)").load().unwrap()
    };
    let x = counting(&[2, 3]);
    assert_refused(
        sum("n steps").predict_named(&[("x", &x), ("z", &counting(&[2, 1]))]),
        &["`steps`"],
    );
    assert_eq!(sum("m length").predict_named(&[("x", &x), ("z", &x)]).unwrap()["y"], &x * 2.0);
}

#[test]
fn the_batch_need_not_come_first() {
    let model = Model::of("steps batch 2").input("state", "batch 2").nodes("y = Add(x, state)");
    let x = counting(&[5, 3, 2]);
    let state = x.index_axis(Axis(0), 0);
    assert_eq!(
        model.load().unwrap().predict_named(&[("x", &x), ("state", &state)]).unwrap()["y"],
        &x + &state
    );
}

#[test]
fn a_free_axis_is_fixed_if_a_reshape_holds_its_extent() {
    let model = Model::of("batch steps").ints("shape", &[0, 7, 1]).nodes("y = Reshape(x, shape)");
    assert_eq!(model.run(counting(&[3, 7])), counting(&[3, 7, 1]));
}

#[test]
fn a_slice_of_a_table_as_long_as_the_input_leaves_rows_apart() {
    let model = Model::of("1 steps")
        .floats("table", counting(&[100]))
        .ints("zero", &[0])
        .nodes("steps = Shape(x) start=1; places = Slice(table, zero, steps); y = Add(x, places)");
    assert_eq!(model.run(counting(&[600, 9])), counting(&[600, 9]) + counting(&[9]));

    let mut net = model.load().unwrap();
    let data = Dataset::new(counting(&[4, 2]), counting(&[4, 2])).unwrap();
    Trainer::new(Mse::new(), Sgd::new(0.5)).epochs(1).fit(&mut net, &data).unwrap();
    assert_eq!(net.param("table").unwrap().values()[..3], [0.0, 0.5, 2.0]);
}
