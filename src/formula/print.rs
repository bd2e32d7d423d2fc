//! A formula as a line of mathematics.

use std::fmt;

use super::expression::Expression;
use super::term::{Binary, Reduction, Term, Unary};
use crate::array::Tuple;

/// A constant with more values than this is shown by its shape.
const MAX_SHOWN_VALUES: usize = 8;
/// An error quotes at most this many characters of a formula.
const MAX_QUOTED: usize = 120;

/// How tightly a piece of text holds together, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Condition,
    Sum,
    Product,
    Negation,
    Power,
    Atom,
}

struct Piece {
    text: String,
    binding: Binding,
}

impl Piece {
    fn atom(text: String) -> Self {
        Self { text, binding: Binding::Atom }
    }

    /// Returns the text, in brackets if it holds together less tightly than `least`.
    fn at_least(&self, least: Binding) -> String {
        if self.binding < least { format!("({})", self.text) } else { self.text.clone() }
    }
}

/// The inputs are `a`, `b`, `c` and so on.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text_with(letter))
    }
}

impl Expression {
    /// Writes the formula with a name for each input.
    pub(crate) fn text_with(&self, name: impl Fn(usize) -> String) -> String {
        text(self.terms(), name)
    }

    /// Writes the start of one term for an error message.
    pub(super) fn quote(&self, place: usize) -> String {
        let whole = text(&self.terms()[..=place], letter);
        match whole.char_indices().nth(MAX_QUOTED) {
            Some((end, _)) => format!("`{}…`", &whole[..end]),
            None => format!("`{whole}`"),
        }
    }
}

fn letter(input: usize) -> String {
    ('a'..='s').nth(input).map_or_else(|| format!("x{input}"), String::from)
}

/// Writes the last term. What is used twice is written once, after "where", or the text could double
/// with each term.
fn text(terms: &[Term], name: impl Fn(usize) -> String) -> String {
    let mut uses = vec![0; terms.len()];
    uses[terms.len() - 1] = 1;
    for (place, term) in terms.iter().enumerate().rev() {
        if uses[place] > 0 {
            term.operands().iter().for_each(|&operand| uses[operand] += 1);
        }
    }

    let mut pieces: Vec<Piece> = Vec::new();
    let mut definitions = Vec::new();
    for (term, &uses) in terms.iter().zip(&uses) {
        let mut piece = match uses {
            0 => Piece::atom(String::new()),
            _ => piece_of(term, &pieces, &name),
        };
        if uses > 1 && !matches!(term, Term::Input(_) | Term::Number(_)) {
            let symbol = format!("u{}", definitions.len() + 1);
            definitions.push(format!("{symbol} = {}", piece.text));
            piece = Piece::atom(symbol);
        }
        pieces.push(piece);
    }
    let result = pieces.pop().expect("a formula has a term").text;
    if definitions.is_empty() {
        result
    } else {
        format!("{result}, where {}", definitions.join(", "))
    }
}

fn piece_of(term: &Term, pieces: &[Piece], name: impl Fn(usize) -> String) -> Piece {
    match *term {
        Term::Input(input) => Piece::atom(name(input)),
        Term::Number(value) => {
            let binding = if value.is_sign_negative() { Binding::Negation } else { Binding::Atom };
            Piece { text: number(value), binding }
        }
        Term::Constant { ref shape, ref values } => Piece::atom(constant(shape, values)),
        Term::Unary(function, x) => unary(function, &pieces[x]),
        Term::Binary(function, [a, b]) => binary(function, &pieces[a], &pieces[b]),
        Term::Select([condition, then, otherwise]) => {
            let then = pieces[then].at_least(Binding::Sum);
            let otherwise = pieces[otherwise].at_least(Binding::Sum);
            Piece::atom(format!("({then} if {} else {otherwise})", pieces[condition].text))
        }
        Term::Clamp(operands) => {
            let [x, least, most] = operands.map(|operand| &pieces[operand].text);
            Piece::atom(format!("clamp({x}, {least}, {most})"))
        }
        Term::Reduce { reduction, operand, axis } => {
            let name = match reduction {
                Reduction::Sum => "sum",
                Reduction::Mean => "mean",
                Reduction::Amax => "amax",
                Reduction::Logsumexp => "logsumexp",
            };
            let axis = axis.to_string().replace('-', "−");
            Piece::atom(format!("{name}({}, axis {axis})", pieces[operand].text))
        }
    }
}

fn number(value: f32) -> String {
    // Unlike `Display`, `Debug` writes an exponent where a number is very large or small.
    let text = format!("{value:?}");
    text.trim_end_matches(".0").replace("inf", "∞").replace('-', "−")
}

fn constant(shape: &[usize], values: &[f32]) -> String {
    if shape.len() != 1 || values.len() > MAX_SHOWN_VALUES {
        return format!("constant{}", Tuple(shape));
    }
    let values: Vec<_> = values.iter().copied().map(number).collect();
    format!("[{}]", values.join(", "))
}

fn unary(function: Unary, x: &Piece) -> Piece {
    let name = match function {
        Unary::Neg => {
            let text = format!("−{}", x.at_least(Binding::Power));
            return Piece { text, binding: Binding::Negation };
        }
        Unary::Abs => return Piece::atom(format!("|{}|", x.text)),
        Unary::Ln1p => return Piece::atom(format!("ln(1 + {})", x.at_least(Binding::Product))),
        Unary::Sign => "sign",
        Unary::Sqrt => "√",
        Unary::Exp => "exp",
        Unary::Ln => "ln",
        Unary::Sin => "sin",
        Unary::Cos => "cos",
        Unary::Tanh => "tanh",
        Unary::Sigmoid => "sigmoid",
        Unary::Softplus => "softplus",
        Unary::Relu => "relu",
        Unary::Erf => "erf",
        Unary::Detach => "detach",
    };
    Piece::atom(format!("{name}({})", x.text))
}

fn binary(function: Binary, a: &Piece, b: &Piece) -> Piece {
    use Binding::{Atom, Condition, Power, Product, Sum};
    let infix = |symbol: &str, binding, left, right| Piece {
        text: format!("{}{symbol}{}", a.at_least(left), b.at_least(right)),
        binding,
    };
    match function {
        Binary::Add => infix(" + ", Sum, Sum, Product),
        Binary::Sub => infix(" − ", Sum, Sum, Product),
        Binary::Mul => infix("·", Product, Product, Power),
        Binary::Div => infix(" / ", Product, Product, Power),
        Binary::Pow if b.text == "2" => {
            Piece { text: format!("{}²", a.at_least(Atom)), binding: Power }
        }
        Binary::Pow => infix("^", Power, Atom, Atom),
        Binary::Min => Piece::atom(format!("min({}, {})", a.text, b.text)),
        Binary::Max => Piece::atom(format!("max({}, {})", a.text, b.text)),
        Binary::Gt => infix(" > ", Condition, Sum, Sum),
        Binary::Ge => infix(" ≥ ", Condition, Sum, Sum),
        Binary::Lt => infix(" < ", Condition, Sum, Sum),
        Binary::Le => infix(" ≤ ", Condition, Sum, Sum),
        Binary::Eq => infix(" = ", Condition, Sum, Sum),
    }
}
