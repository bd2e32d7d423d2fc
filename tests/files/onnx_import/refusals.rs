//! What is not supported is named.

use super::writer::Model;
use crate::networks::assert_refused;

#[test]
fn all_unsupported_operators_are_listed_at_once() {
    let mut model = Model::of("batch 4").nodes(
        "a = QuantizeLinear(x); b = Relu(a); c = Loop(b); d = NonZero(c); e = NonZero(d); y = Relu(e)",
    );
    model.graph.node[5].domain = "com.example".into();
    assert_refused(
        model.load(),
        &["not supported: Loop, NonZero, QuantizeLinear, com.example.Relu"],
    );
    let control = Model::of("batch 4").nodes("a = If(x); y = Loop(a)");
    assert_refused(control.load(), &["not supported: If, Loop"]);
}

#[test]
fn a_setting_is_implemented_or_named() {
    let images = || Model::of("batch 2 4 4").ints("sizes", &[1, 2, 2, 2]).weight("w", &[1, 3, 2]);
    for (nodes, cause) in [
        ("y = Relu(x) leak=1", "`leak`"),
        ("y = Resize(x, , , sizes) antialias=1", "antialias"),
        ("y = MaxPool(x) kernel_shape=[2,2] dilations=[2,2]", "dilations"),
        ("z, y = MaxPool(x) kernel_shape=[2,2]", "output 1"),
        ("y = Conv(x, x)", "depends on an input"),
        ("y = GRU(x, w, w)", "linear_before_reset"),
        ("y = Cast(x) to=8", "strings"),
        ("y = Softmax(x) axis=4", "axis"),
        ("y = Reshape(x, x)", "depends on an input"),
    ] {
        assert_refused(images().nodes(nodes).load(), &["node `", cause]);
    }
    assert_refused(images().nodes("y = Relu(x)").opset(6).load(), &["opset", "6"]);
}
