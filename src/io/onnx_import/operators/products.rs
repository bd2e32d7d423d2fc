//! Matrix products. One with a constant matrix on its right is a Linear.

use super::Call;
use super::arithmetic::kept_exact;
use crate::error::{Error, Result};
use crate::formula::Reduction;
use crate::io::onnx_import::draft::{Draft, Id, Op, broadcast};
use crate::io::onnx_import::file::Attribute;
use crate::io::onnx_import::size::{Size, with_size};

pub fn matmul(call: &mut Call<'_>) -> Result<Id> {
    let a = call.input_with_axes(0, 1)?;
    let b = call.input_with_axes(1, 1)?;
    let draft = &mut *call.draft;
    let is_row = draft.rank(a) == 1;
    let is_column = draft.rank(b) == 1;
    let a = if is_row { draft.unsqueeze(a, 0)? } else { a };
    let b = if is_column { draft.unsqueeze(b, 1)? } else { b };
    let y = multiply(draft, a, b)?;
    let rank = draft.rank(y);
    let added = [is_row.then_some(rank - 2), is_column.then_some(rank - 1)];
    let y = draft.squeeze(y, &Vec::from_iter(added.into_iter().flatten()))?;
    kept_exact(call, y)
}

pub fn gemm(call: &mut Call<'_>) -> Result<Id> {
    let mut operand = |place, flag| {
        let x = call.input_of_rank(place, 2..=2)?;
        if call.flag(flag, false)? { call.draft.swap_axes(x, 0, 1) } else { Ok(x) }
    };
    let a = operand(0, "transA")?;
    let b = operand(1, "transB")?;
    let alpha = call.float("alpha", 1.0)?;
    let beta = call.float("beta", 1.0)?;
    let y = multiply(call.draft, a, b)?;
    match call.optional(2) {
        Some(c) => call.draft.formula([y, c], |[y, c]| y * alpha + c * beta),
        None => call.draft.formula([y], |[y]| y * alpha),
    }
}

/// Multiplies operands of at least two axes each.
fn multiply(draft: &mut Draft, a: Id, b: Id) -> Result<Id> {
    if draft.rank(b) == 2 && draft[b].is_constant && !draft[a].is_constant {
        return linear(draft, a, b);
    }
    let (a_batch, a_sides) = draft[a].shape.split_at(draft.rank(a) - 2);
    let (b_batch, b_sides) = draft[b].shape.split_at(draft.rank(b) - 2);
    let mut shape = broadcast(a_batch, b_batch)?;
    shape.extend([a_sides[0].clone(), b_sides[1].clone()]);
    draft.push(Op::MatMul, &[a, b], shape)
}

/// Applies the layer to the rows as they lay before any rearrangement, where the batch is still first.
fn linear(draft: &mut Draft, x: Id, matrix: Id) -> Result<Id> {
    let mut weight = draft.weight_of(matrix)?;
    weight.values = weight.values.reversed_axes();
    let rows = with_leading_axes_apart(draft, x)?;
    let source = draft.source_of_rows(rows);
    let with_outputs = |shape: &[Size]| with_size(shape, shape.len() - 1, weight.values.shape()[0]);
    let shape = with_outputs(&draft[x].shape);
    let source_shape = with_outputs(&draft[source].shape);
    let y = draft.push(Op::Linear { weight, bias: None }, &[source], source_shape)?;
    let y = draft.arrange_rows_like(rows, source, y)?;
    draft.reshape(y, shape)
}

/// Undoes the part of a reshape that joins the axes before the features.
fn with_leading_axes_apart(draft: &mut Draft, x: Id) -> Result<Id> {
    let Op::Reshape = draft[x].op else { return Ok(x) };
    let features = draft[x].shape[draft.rank(x) - 1].clone();
    let before = draft.shape(draft[x].inputs[0]);
    match (draft.rank(x)..before.len()).find(|&axis| Size::product(&before[axis..]) == features) {
        Some(axis) => draft.reshape(x, [&before[..axis], &[features]].concat()),
        None => Ok(x),
    }
}

/// A node with a letter for each axis.
struct Labelled {
    id: Id,
    labels: Vec<char>,
}

impl Labelled {
    /// Adds up the axes whose labels are not wanted, and puts the others in the wanted order.
    fn arranged(&self, draft: &mut Draft, wanted: &[char]) -> Result<Id> {
        let place_of = |label: &char| self.labels.iter().position(|own| own == label);
        let mut order: Vec<_> = wanted.iter().filter_map(place_of).collect();
        let summed: Vec<_> = (0..self.labels.len()).filter(|axis| !order.contains(axis)).collect();
        let sums =
            summed.iter().try_fold(self.id, |x, &axis| draft.reduce(Reduction::Sum, x, axis))?;
        order.extend(summed);
        let ordered = draft.transpose(sums, &order)?;
        draft.squeeze(ordered, &Vec::from_iter(wanted.len()..order.len()))
    }

    /// Multiplies two operands, and keeps the axes that are `needed`.
    fn times(&self, draft: &mut Draft, other: &Self, needed: &[char]) -> Result<Self> {
        let pick = |from: &Self, beside: &Self, is_shared: bool, is_needed: bool| -> Vec<char> {
            let fits = |label: &char| {
                beside.labels.contains(label) == is_shared && needed.contains(label) == is_needed
            };
            from.labels.iter().copied().filter(fits).collect()
        };
        let batch = pick(self, other, true, true);
        let inner = pick(self, other, true, false);
        let rows = pick(self, other, false, true);
        let columns = pick(other, self, false, true);

        let left = self.arranged(draft, &[&batch[..], &rows, &inner].concat())?;
        let right = other.arranged(draft, &[&batch[..], &inner, &columns].concat())?;
        let first = batch.len();
        let sides = [
            &draft[left].shape[first..first + rows.len()],
            &draft[right].shape[first + inner.len()..],
        ]
        .concat();
        let mut as_matrices = |x: Id, border: usize| {
            let mut groups: Vec<_> = (0..first).map(|axis| axis..axis + 1).collect();
            groups.extend([first..border, border..draft.rank(x)]);
            draft.join_axes(x, &groups)
        };
        let left = as_matrices(left, first + rows.len())?;
        let right = as_matrices(right, first + inner.len())?;
        let product = multiply(draft, left, right)?;
        let id = draft.reshape(product, [&draft[product].shape[..first], &sides].concat())?;
        Ok(Self { id, labels: [batch, rows, columns].concat() })
    }
}

pub fn einsum(call: &mut Call<'_>) -> Result<Id> {
    let equation = match call.node.attributes.get("equation") {
        Some(Attribute::Text(equation)) => equation.replace(' ', ""),
        _ => String::new(),
    };
    let unsupported = || {
        let expected = "one or two operands and `->`, with a letter of its own for each axis";
        Error::setting("equation", expected, &equation)
    };
    let labels = |term: &str| {
        let is_new =
            |(place, c): (usize, char)| c.is_ascii_alphabetic() && term.find(c) == Some(place);
        term.char_indices()
            .all(is_new)
            .then(|| Vec::from_iter(term.chars()))
            .ok_or_else(unsupported)
    };
    let (terms, result) = equation.split_once("->").ok_or_else(unsupported)?;
    let result = labels(result)?;
    let mut operands = Vec::new();
    for (place, term) in terms.split(',').enumerate() {
        let id = call.input_of_rank(place, term.len()..=term.len())?;
        operands.push(Labelled { id, labels: labels(term)? });
    }
    let y = match &operands[..] {
        _ if !result.iter().all(|&label| terms.contains(label)) => return Err(unsupported()),
        [x] => x.arranged(call.draft, &result)?,
        [a, b] => a.times(call.draft, b, &result)?.arranged(call.draft, &result)?,
        _ => return Err(unsupported()),
    };
    kept_exact(call, y)
}
