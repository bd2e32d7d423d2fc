//! The ONNX operators of a formula.

use crate::formula::{Binary, Expression, Reduction, Term, Unary};
use crate::onnx::Setting::Ints;
use crate::onnx::{Element, Program};

/// The name of a term's values. Those of a comparison are booleans until arithmetic reads them.
#[derive(Clone)]
enum Value {
    Floats(String),
    Booleans(String),
}

impl Value {
    fn floats(&self, onnx: &mut Program) -> String {
        match self {
            Self::Floats(name) => name.clone(),
            Self::Booleans(name) => onnx.cast(name, Element::Float),
        }
    }

    fn booleans(&self, onnx: &mut Program) -> String {
        match self {
            Self::Floats(name) => onnx.cast(name, Element::Bool),
            Self::Booleans(name) => name.clone(),
        }
    }
}

/// Appends an operator or a few for each term, and names the result.
pub(super) fn formula(expression: &Expression, onnx: &mut Program, inputs: &[&str]) -> String {
    let result = expression.fold(|term, operands: &[Value]| {
        let is_condition = |place| place == 0 && matches!(term, Term::Select(_));
        let mut names = Vec::new();
        for (place, operand) in operands.iter().enumerate() {
            names.push(if is_condition(place) {
                operand.booleans(onnx)
            } else {
                operand.floats(onnx)
            });
        }
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        Value::Floats(match *term {
            Term::Input(input) => inputs[input].to_owned(),
            Term::Number(number) => onnx.floats(&[], &[number]),
            Term::Constant { ref shape, ref values } => onnx.floats(shape, values),
            Term::Unary(function, _) => unary(onnx, function, names[0]),
            Term::Binary(function, _) => return binary(onnx, function, &names),
            Term::Select(_) => onnx.op("Where", &names),
            // Clip takes only scalar bounds.
            Term::Clamp(_) => {
                let raised = onnx.op("Max", &names[..2]);
                onnx.op("Min", &[&raised, names[2]])
            }
            Term::Reduce { reduction, axis, .. } => reduce(onnx, reduction, names[0], axis as i64),
        })
    });
    result.floats(onnx)
}

fn unary(onnx: &mut Program, function: Unary, x: &str) -> String {
    let kind = match function {
        Unary::Detach => return x.to_owned(),
        Unary::Ln1p => return ln_1p(onnx, x),
        Unary::Neg => "Neg",
        Unary::Abs => "Abs",
        Unary::Sign => "Sign",
        Unary::Sqrt => "Sqrt",
        Unary::Exp => "Exp",
        Unary::Ln => "Log",
        Unary::Sin => "Sin",
        Unary::Cos => "Cos",
        Unary::Tanh => "Tanh",
        Unary::Sigmoid => "Sigmoid",
        Unary::Softplus => "Softplus",
        Unary::Relu => "Relu",
        Unary::Erf => "Erf",
    };
    onnx.op(kind, &[x])
}

/// ONNX has no such operator, and `1 + x` loses the digits of a small `x`. Its series keeps them.
fn ln_1p(onnx: &mut Program, x: &str) -> String {
    /// Four terms of the series are exact to `f32` below this.
    const SMALL: f32 = 1.0 / 32.0;
    let sum = onnx.with_scalar("Add", x, 1.0);
    let logarithm = onnx.op("Log", &[&sum]);
    let mut series = onnx.with_scalar("Mul", x, -0.25);
    for coefficient in [1.0 / 3.0, -0.5, 1.0] {
        let shifted = onnx.with_scalar("Add", &series, coefficient);
        series = onnx.op("Mul", &[x, &shifted]);
    }
    let size = onnx.op("Abs", &[x]);
    let is_small = onnx.with_scalar("Less", &size, SMALL);
    onnx.op("Where", &[&is_small, &series, &logarithm])
}

fn binary(onnx: &mut Program, function: Binary, operands: &[&str]) -> Value {
    let mut op = |kind| onnx.op(kind, operands);
    match function {
        Binary::Add => Value::Floats(op("Add")),
        Binary::Sub => Value::Floats(op("Sub")),
        Binary::Mul => Value::Floats(op("Mul")),
        Binary::Div => Value::Floats(op("Div")),
        Binary::Pow => Value::Floats(op("Pow")),
        Binary::Min => Value::Floats(op("Min")),
        Binary::Max => Value::Floats(op("Max")),
        Binary::Gt => Value::Booleans(op("Greater")),
        Binary::Ge => Value::Booleans(op("GreaterOrEqual")),
        Binary::Lt => Value::Booleans(op("Less")),
        Binary::Le => Value::Booleans(op("LessOrEqual")),
        Binary::Eq => Value::Booleans(op("Equal")),
    }
}

/// ONNX keeps a reduced axis by default, as a formula does.
fn reduce(onnx: &mut Program, reduction: Reduction, x: &str, axis: i64) -> String {
    let kind = match reduction {
        Reduction::Sum => return onnx.along("ReduceSum", x, &[axis], []),
        Reduction::Mean => "ReduceMean",
        Reduction::Amax => "ReduceMax",
        Reduction::Logsumexp => "ReduceLogSumExp",
    };
    onnx.op_with(kind, &[x], [("axes", Ints(vec![axis]))])
}
