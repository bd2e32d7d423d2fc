//! The places where an operator is easily misread.

use gemmnet::ndarray::{Array1, Array2, ArrayD, Axis, array, s};
use half::f16;
use onnx_protobuf::tensor_proto::DataType;

use super::cases::difference;
use super::writer::{Model, counting, scattered};
use crate::networks::assert_refused;

#[test]
fn arithmetic_on_shapes_is_right_at_every_size() {
    let model = Model::of("batch steps 6").ints("axes", &[0]).ints("rest", &[-1]).nodes(
        "shape = Shape(x); rows = Gather(shape, 0); steps = Gather(shape, -2); twice = Mul(steps, 2);
         a = Unsqueeze(twice, axes); b = Unsqueeze(rows, axes); target = Concat(a, b, rest) axis=0;
         y = Reshape(x, target)",
    );
    for (rows, steps) in [(1, 1), (2, 64), (300, 5), (3, 2)] {
        assert_eq!(model.run(counting(&[rows, steps, 6])), counting(&[2 * steps, rows, 3]));
    }
}

#[test]
fn an_extent_can_be_a_value() {
    let model = Model::of("batch steps").nodes(
        "shape = Shape(x); steps = Gather(shape, 1); less = Sub(steps, 3); real = Cast(less) to=1;
         half = Div(real, 2.0); places = Range(0, steps, 1); ramp = Cast(places) to=1;
         scaled = Mul(x, half); y = Add(scaled, ramp)",
    );
    for steps in [1, 3, 8] {
        let x = counting(&[2, steps]);
        assert_eq!(model.run(x.clone()), x * (steps as f32 - 3.0) / 2.0 + counting(&[steps]));
    }
}

#[test]
fn a_slice_may_end_at_the_largest_number_and_count_from_the_end() {
    let slice = |start, end, step| {
        let model = Model::of("batch steps").ints("start", &[start]).ints("end", &[end]);
        let model = model.ints("axis", &[-1]).ints("step", &[step]);
        model.nodes("y = Slice(x, start, end, axis, step)")
    };
    for steps in [2, 3, 9] {
        let x = counting(&[2, steps]);
        let last_three = steps.saturating_sub(3);
        assert_eq!(slice(1, i64::MAX, 1).run(x.clone()), x.slice(s![.., 1..]).into_dyn());
        assert_eq!(slice(-3, i64::MAX, 1).run(x.clone()), x.slice(s![.., last_three..]).into_dyn());
        assert_eq!(slice(0, -1, 2).run(x.clone()), x.slice(s![.., ..-1;2]).into_dyn());
        assert_eq!(slice(-1, i64::MIN, -1).run(x.clone()), x.slice(s![.., ..;-1]).into_dyn());
    }
}

#[test]
fn negative_indices_count_from_the_end() {
    let table =
        Model::of("batch 2").floats("table", counting(&[4, 1])).nodes("y = Gather(table, x)");
    assert_eq!(
        table.run(array![[-1.0, 1.0], [-4.0, 3.0]]),
        array![[[3.0], [1.0]], [[0.0], [3.0]]].into_dyn()
    );
    assert_refused(table.load().unwrap().predict(&array![[-5, 0]]), &["-5"]);

    let columns =
        Model::of("batch steps").ints("list", &[-1, 0]).nodes("y = Gather(x, list) axis=-1");
    assert_eq!(columns.run(counting(&[1, 7])), array![[6.0, 0.0]].into_dyn());
}

#[test]
fn indices_above_2_to_the_24_stay_exact() {
    const LONG: usize = 1 << 24;
    let mut table = Array2::zeros((LONG + 3, 1));
    table[[LONG + 1, 0]] = 1.0;
    let model = Model::of("batch").floats("table", table).ints("fixed", &[LONG as i64 + 1, -2]);
    let net = model.nodes(
        "a = Gather(table, x); b = Gather(table, fixed); sum = ReduceSum(b); y = Mul(a, sum)",
    );
    let y = net.load().unwrap().predict(&array![LONG, LONG + 1, LONG + 2]).unwrap();
    assert_eq!(y, array![[0.0], [2.0], [0.0]]);
}

#[test]
fn whole_arithmetic_that_would_round_is_an_error() {
    let model = Model::of("batch 1").nodes("whole = Cast(x) to=7; y = Mul(whole, 4097)");
    assert_eq!(model.run(array![[-2.9]]), array![[-8194.0]].into_dyn());
    assert!(model.load().unwrap().predict(&array![[4097.0]]).is_err());
    assert_refused(Model::of("batch 1").nodes("y = Equal(x, 16777217)").load(), &["16777217"]);
}

#[test]
fn softmax_joins_axes_before_opset_13() {
    let x = scattered(&[2, 3, 4], 1);
    let model = Model::of("batch 3 4").nodes("y = Softmax(x) axis=1");
    let along_axis = x.exp().sum_axis(Axis(1)).insert_axis(Axis(1));
    let of_example = along_axis.sum_axis(Axis(2)).insert_axis(Axis(2));
    assert!(difference(&model.clone().opset(13).run(x.clone()), &(x.exp() / along_axis)) < 1e-6);
    assert!(difference(&model.opset(12).run(x.clone()), &(x.exp() / of_example)) < 1e-6);
}

#[test]
fn squeeze_takes_its_axes_as_an_attribute_or_an_input() {
    let old = Model::of("batch 1 2 1").opset(11).nodes("y = Squeeze(x) axes=[-1]");
    let new = Model::of("batch 1 2 1").ints("axes", &[-1]).nodes("y = Squeeze(x, axes)");
    for model in [old, new] {
        assert_eq!(model.run(counting(&[1, 1, 2, 1])), counting(&[1, 1, 2]));
    }
    assert_refused(Model::of("batch 1 2").nodes("y = Squeeze(x)").load(), &["Squeeze", "`axes`"]);
}

#[test]
fn auto_pad_puts_the_odd_pixel_where_it_says_at_every_length() {
    let sums = |mode: &str, len: usize| {
        let model = Model::of("batch 1 steps").floats("w", ArrayD::ones(vec![1, 1, 3]));
        let model = model.nodes(&format!("y = Conv(x, w) strides=[2] auto_pad={mode}"));
        Vec::from_iter(model.run(counting(&[1, 1, len]) + 1.0))
    };
    assert_eq!(sums("SAME_UPPER", 4), [6.0, 7.0]);
    assert_eq!(sums("SAME_LOWER", 4), [3.0, 9.0]);
    assert_eq!(sums("SAME_UPPER", 5), [3.0, 9.0, 9.0]);
    assert_eq!(sums("VALID", 4), [6.0]);
}

#[test]
fn the_size_after_many_strides_with_same_padding_stays_simple() {
    let mut model =
        Model::of("batch 1 steps").floats("w", array![[[0.0, 1.0, 0.0]]]).nodes("v0 = Abs(x)");
    for level in 0..12 {
        let next = level + 1;
        model = model.nodes(&format!(
            "v{next} = MaxPool(v{level}) kernel_shape=[3] strides=[2] auto_pad=SAME_UPPER"
        ));
    }
    let y = model.nodes("y = Conv(v12, w) pads=[1,1]").run(counting(&[1, 1, 4000]));
    assert_eq!(y, array![[[3999.0]]].into_dyn());
}

#[test]
fn a_listed_initializer_is_a_weight_and_an_empty_name_is_absent() {
    let model = Model::of("batch 2").input("gain", "2").floats("gain", array![2.0, 3.0]);
    let model = model.nodes("z = Mul(x, gain); y = Clip(z, , 5.0)");
    let net = model.load().unwrap();
    assert!(net.input_names().eq(["x"]) && net.param("gain").unwrap().is_trainable());
    assert_eq!(model.run(array![[-9.0, 2.0]]), array![[-18.0, 5.0]].into_dyn());
}

#[test]
fn resize_shrinks_and_rounds_as_onnx_runtime_does() {
    let resized = |scale: f32, attributes: &str| {
        let model = Model::of("batch 1 1 width").floats("scales", array![1.0, 1.0, 1.0, scale]);
        Vec::from_iter(
            model
                .nodes(&format!("y = Resize(x, , scales) {attributes}"))
                .run(counting(&[1, 1, 1, 5])),
        )
    };
    assert_eq!(resized(0.5, "mode=linear"), [0.5, 2.5]);
    assert_eq!(resized(0.5, "nearest_mode=round_prefer_ceil"), [1.0, 3.0]);
    assert_eq!(
        resized(2.0, "nearest_mode=floor"),
        [0.0, 0.0, 0.0, 1.0, 1.0, 2.0, 2.0, 3.0, 3.0, 4.0]
    );
}

#[test]
fn weights_may_be_f16_or_f64() {
    let gains = [0.5, -3.0];
    let halves = gains.iter().flat_map(|&gain| f16::from_f64(gain).to_le_bytes()).collect();
    let doubles = gains.iter().flat_map(|gain| gain.to_le_bytes()).collect();
    for (element, bytes) in [(DataType::FLOAT16, halves), (DataType::DOUBLE, doubles)] {
        let model = Model::of("batch 2").tensor("w", element, &[2], bytes);
        let y = model.nodes("gain = Cast(w) to=1; y = Mul(x, gain)").run(Array2::ones((1, 2)));
        assert_eq!(y.flatten(), Array1::from_iter(gains.map(|gain| gain as f32)));
    }
}
