//! Gather, scatter-add, segment mean and cumulative sum.

use gemmnet::layer::{
    CumSum, Extent, Gather, Layer, LayerGradients, Linear, Reshape, ScatterAdd, SegmentMean,
};
use gemmnet::loss::Mse;
use gemmnet::ndarray::{Array1, Array2, Array3, ArrayD, Axis, array};
use gemmnet::optim::Adam;
use gemmnet::{Dataset, Gradients, Network, Shape, Trainer, Workspace};

use crate::common::{assert_close, assert_refused, random};
use crate::formulas::{Outcome, TOLERANCE, check_graph, pytorch};

#[test]
fn each_layer_has_the_values_and_the_gradient_of_pytorch() {
    fn check<const N: usize>(name: &str, layer: impl Layer + Clone) {
        check_graph::<N>(name, Outcome::Values, |graph, inputs| {
            let y = graph.add(layer, &inputs);
            graph.formula([y], |[y]| y.sin())
        });
    }
    check::<2>("gather", Gather::new(2));
    check::<2>("index_select", Gather::new(1));
    check::<2>("index_add", ScatterAdd::new(1, 4));
    check::<2>("segment_mean", SegmentMean::new(1, 4));
    check::<1>("cumsum", CumSum::new(1));
}

/// Kipf and Welling's layer, for (B, nodes, 4) and any list of edges that has each node's loop.
fn graph_convolution() -> Network {
    let mut graph = Network::graph();
    let x = graph.input("x", &[Shape::ANY, 4]);
    let [source, target] = ["source", "target"].map(|name| graph.fixed_input(name, &[Shape::ANY]));

    let features = graph.add_named("linear", Linear::new(4, 3).no_bias(), &[x]);
    let ones = graph.formula([target], |[edge]| edge.ge(0.0));
    let ones = graph.add(Reshape::to([1.into(), Extent::of(0, 0), 1.into()]), &[ones]);
    let degree = graph.add(ScatterAdd::like(1), &[ones, target, x]);
    let scaled = graph.formula([features, degree], |[h, degree]| h / degree.sqrt());
    let messages = graph.add_named("messages", Gather::new(1), &[scaled, source]);
    let sums = graph.add(ScatterAdd::like(1), &[messages, target, x]);
    let y = graph.formula_named("y", [sums, degree], |[sum, degree]| (sum / degree.sqrt()).tanh());
    graph.output("y", y);
    graph.build().unwrap()
}

#[test]
fn a_graph_convolution_has_the_numbers_of_pytorch() {
    let case = pytorch("graph convolution");
    let mut network = graph_convolution();
    network.param_mut("linear.weight").unwrap().set(case.get("weight")).unwrap();
    let inputs = ["x", "source", "target"].map(|name| (name, case.get(name) as _));
    let mut workspace = Workspace::new().input_gradients(true);
    let pass = network.forward_named(&mut workspace, &inputs).unwrap();
    case.check("result", &pass.data("y").unwrap(), TOLERANCE);

    let mut gradients = Gradients::new();
    let pass =
        pass.backward(&network, &[("y", &Array3::<f32>::ones((2, 6, 3)))], &mut gradients).unwrap();
    case.check("gradient x", &pass.gradient("x").unwrap(), TOLERANCE);
    case.check("gradient weight", &gradients.get("linear.weight").unwrap(), TOLERANCE);
}

#[test]
fn a_trainer_fits_a_graph_convolution_on_one_list_of_edges() {
    let source = array![0, 1, 2, 0, 1];
    let target = array![0, 1, 2, 1, 2];
    let x = random((64, 3, 4), 1);
    let mut teacher = graph_convolution();
    teacher.param_mut("linear.weight").unwrap().set(&random((3, 4), 2)).unwrap();
    let mut y =
        teacher.predict_named(&[("x", &x), ("source", &source), ("target", &target)]).unwrap();
    let data = Dataset::new(&x, y.remove("y").unwrap()).unwrap();
    let data = data.fixed_input("source", &source).unwrap().fixed_input("target", &target).unwrap();

    let mut student = graph_convolution();
    let mut trainer = Trainer::new(Mse::new(), Adam::new(0.05)).batch_size(16).epochs(60);
    trainer.fit(&mut student, &data).unwrap();
    assert_close(
        "weight",
        &student.param("linear.weight").unwrap().value(),
        &random((3, 4), 2),
        0.01,
    );
}

#[test]
fn every_shape_of_indices_gives_what_loops_do() {
    let x = random((2, 5, 3), 1);
    let each = random((2, 5, 3), 2).mapv(|value| ((value + 1.0) * 2.0) as usize);
    let by_example = each.index_axis(Axis(2), 0);
    let shared = by_example.index_axis(Axis(0), 0);
    let forms = [
        (each.view().into_dyn(), each.clone()),
        (
            by_example.into_dyn(),
            by_example.insert_axis(Axis(2)).broadcast((2, 5, 3)).unwrap().to_owned(),
        ),
        (shared.into_dyn(), shared.insert_axis(Axis(1)).broadcast((2, 5, 3)).unwrap().to_owned()),
    ];
    for (indices, spread) in forms {
        let mut picked = Array3::<f32>::zeros((2, 5, 3));
        let mut sums = Array3::<f32>::zeros((2, 5, 3));
        let mut counts = Array3::<f32>::zeros((2, 5, 3));
        for ((example, place, column), &index) in spread.indexed_iter() {
            picked[[example, place, column]] = x[[example, index, column]];
            sums[[example, index, column]] += x[[example, place, column]];
            counts[[example, index, column]] += 1.0;
        }
        let means = &sums / counts.mapv(|count| count.max(1.0));
        assert_eq!(Gather::new(1).apply(&[&x, &indices]).unwrap(), picked.view().into_dyn());
        assert_close("sums", &ScatterAdd::new(1, 5).apply(&[&x, &indices]).unwrap(), &sums, 1e-6);
        assert_close(
            "means",
            &SegmentMean::new(1, 5).apply(&[&x, &indices]).unwrap(),
            &means,
            1e-6,
        );

        let gradient = |of: LayerGradients| of.inputs[0].clone();
        assert_close(
            "gather",
            &gradient(Gather::new(1).gradients(&[&x, &indices], &x).unwrap()),
            &sums,
            1e-6,
        );
        let of_sums = ScatterAdd::new(1, 5).gradients(&[&x, &indices], &x).unwrap();
        assert_eq!(gradient(of_sums), picked.into_dyn());
    }
}

#[test]
fn long_sums_do_not_drift() {
    let tenths = Array2::from_elem((1, 200_000), 0.1_f32);
    let mean = SegmentMean::new(1, 1).apply(&[&tenths, &Array1::<u8>::zeros(200_000)]).unwrap();
    assert_close("mean", &mean, &array![[0.1]], 1e-5);
    assert_eq!(CumSum::new(1).apply(&[&tenths]).unwrap()[[0, 199_999]], 20_000.0);
    let infinite = ScatterAdd::new(1, 1).apply(&[&array![[f32::INFINITY, 1.0]], &array![0, 0]]);
    assert_eq!(infinite.unwrap()[[0, 0]], f32::INFINITY);
}

#[test]
fn an_empty_list_of_indices_adds_nothing() {
    let none = Array1::<usize>::zeros(0);
    let sums = SegmentMean::new(1, 2).apply(&[&Array3::<f32>::zeros((1, 0, 3)), &none]).unwrap();
    assert_eq!(sums, ArrayD::<f32>::zeros(vec![1, 2, 3]));
}

#[test]
fn an_index_out_of_range_names_its_node() {
    let network = graph_convolution();
    let x = random((2, 3, 4), 1);
    for (bad, shown) in [(3.0, "found 3"), (-1.0, "found -1"), (0.5, "found 0.5")] {
        let inputs =
            [("x", &x as _), ("source", &array![0.0, bad] as _), ("target", &array![0, 1] as _)];
        assert_refused(
            network.predict_named(&inputs),
            &["`messages`", "index 1", "below 3", shown],
        );
    }
    let by_row = ScatterAdd::new(1, 2).apply(&[&random((2, 2), 1), &array![[0, 1], [2, 0]]]);
    assert_refused(by_row, &["ScatterAdd", "index, row 1, column 0", "below 2"]);
}

#[test]
fn indices_of_the_wrong_shape_are_refused() {
    let x = random((2, 5, 3), 1);
    let indices = |shape: &[usize]| ArrayD::<usize>::zeros(shape);
    assert_refused(
        Gather::new(1).apply(&[&x, &indices(&[3, 4])]),
        &["indices", "(2, 5, 3)", "(3, 4)"],
    );
    assert_refused(Gather::new(1).apply(&[&x, &indices(&[2, 4, 2])]), &["indices", "(2, 4, 2)"]);
    assert_refused(Gather::new(3).apply(&[&x, &indices(&[2])]), &["an axis 3"]);
    assert_refused(ScatterAdd::new(1, 2).apply(&[&x, &indices(&[4])]), &["one for each place"]);
    assert_refused(SegmentMean::like(1).apply(&[&x, &indices(&[5])]), &["number of inputs"]);
    assert_refused(CumSum::new(3).apply(&[&x]), &["an axis 3"]);
}
