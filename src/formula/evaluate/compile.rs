//! Turning terms into the instructions of a [`Kernel`].

use super::instruction::{NO_OFFSET, Operation, Scaled};
use super::kernel::{Instruction, Kernel, Source};
use crate::formula::term::{Binary, Term, Unary};

/// Where the values of a term come from, before registers are handed out.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Ones,
    /// The array of the term at this place.
    Array(usize),
    /// The result of the draft with this number.
    Draft(usize),
}

type Value = Scaled<Origin>;

impl Value {
    fn number(number: f32) -> Self {
        Self { scale: number, ..Self::plain(Origin::Ones) }
    }

    fn as_number(&self) -> Option<f32> {
        (self.source == Origin::Ones).then_some(self.scale + self.offset)
    }
}

/// An instruction that may turn out not to be needed.
struct Draft {
    operation: Operation,
    operands: Vec<Value>,
}

#[derive(Default)]
struct Compiler {
    /// The value of each term so far.
    values: Vec<Value>,
    drafts: Vec<Draft>,
}

impl Kernel {
    /// Makes the kernel that computes term `result` from the nearest arrays.
    pub fn compile(terms: &[Term], result: usize) -> Self {
        let mut compiler = Compiler::default();
        for place in 0..=result {
            let value = compiler.value_of(terms, place);
            compiler.values.push(value);
        }
        let value = compiler.values[result];
        match value.source {
            Origin::Draft(last) if value.is_plain() => compiler.drafts.truncate(last + 1),
            _ => _ = compiler.draft(Operation::Copy, &[value]),
        }
        assign_registers(&compiler.drafts)
    }
}

impl Compiler {
    fn draft(&mut self, operation: Operation, operands: &[Value]) -> Value {
        self.drafts.push(Draft { operation, operands: operands.to_vec() });
        Value::plain(Origin::Draft(self.drafts.len() - 1))
    }

    fn value_of(&mut self, terms: &[Term], place: usize) -> Value {
        let term = &terms[place];
        if term.is_array() {
            return Value::plain(Origin::Array(place));
        }
        let operands: Vec<_> =
            term.operands().iter().map(|&operand| self.values[operand]).collect();
        match *term {
            Term::Number(number) => Value::number(number),
            Term::Unary(Unary::Detach, _) => operands[0],
            Term::Unary(Unary::Neg, _) => self.times(operands[0], -1.0),
            Term::Unary(function, _) => self.draft(Operation::Unary(function), &operands),
            Term::Binary(function, _) => self.binary(function, operands[0], operands[1]),
            Term::Select([condition, then, _]) => match terms[then] {
                Term::Binary(Binary::Mul, [gradient, slope])
                    if gradient == condition && operands[2].as_number() == Some(0.0) =>
                {
                    self.draft(Operation::Chain, &[operands[0], self.values[slope]])
                }
                _ => self.draft(Operation::Select, &operands),
            },
            Term::Clamp(_) => {
                let raised = self.binary(Binary::Max, operands[0], operands[1]);
                self.binary(Binary::Min, raised, operands[2])
            }
            Term::Input(_) | Term::Constant { .. } | Term::Reduce { .. } => {
                unreachable!("these are arrays")
            }
        }
    }

    fn binary(&mut self, function: Binary, a: Value, b: Value) -> Value {
        match (function, a.as_number(), b.as_number()) {
            (Binary::Add, _, Some(b)) => self.plus(a, b),
            (Binary::Add, Some(a), _) => self.plus(b, a),
            (Binary::Sub, _, Some(b)) => self.plus(a, -b),
            (Binary::Sub, Some(a), _) => {
                let negated = self.times(b, -1.0);
                self.plus(negated, a)
            }
            (Binary::Mul, _, Some(b)) => self.times(a, b),
            (Binary::Mul, Some(a), _) => self.times(b, a),
            (Binary::Pow, _, Some(1.0)) => a,
            (Binary::Pow, _, Some(2.0)) => self.binary(Binary::Mul, a, a),
            (Binary::Pow, _, Some(3.0)) => {
                let square = self.binary(Binary::Mul, a, a);
                self.binary(Binary::Mul, square, a)
            }
            (Binary::Pow, _, Some(0.5)) => self.draft(Operation::Unary(Unary::Sqrt), &[a]),
            (Binary::Pow, _, Some(exponent @ (-0.5 | -1.0 | -2.0))) => {
                let power = self.binary(Binary::Pow, a, Value::number(-exponent));
                self.binary(Binary::Div, Value::number(1.0), power)
            }
            _ => self.draft(Operation::Binary(function), &[a, b]),
        }
    }

    /// Multiplies by a number. Two factors are merged only if that changes no rounding.
    fn times(&mut self, value: Value, factor: f32) -> Value {
        let merges = value.offset == 0.0 && (value.scale.abs() == 1.0 || factor.abs() == 1.0);
        let value = if merges { value } else { self.draft(Operation::Copy, &[value]) };
        Value { scale: value.scale * factor, offset: NO_OFFSET, ..value }
    }

    fn plus(&mut self, value: Value, offset: f32) -> Value {
        let value = if value.offset == 0.0 { value } else { self.draft(Operation::Copy, &[value]) };
        Value { offset, ..value }
    }
}

/// Returns the last draft that reads each draft, among those that the very last one needs.
fn last_readers(drafts: &[Draft]) -> Vec<Option<usize>> {
    let mut readers = vec![None; drafts.len()];
    readers[drafts.len() - 1] = Some(drafts.len());
    for (index, draft) in drafts.iter().enumerate().rev() {
        for operand in &draft.operands {
            if let (Origin::Draft(read), Some(_)) = (operand.source, readers[index]) {
                readers[read].get_or_insert(index);
            }
        }
    }
    readers
}

/// Keeps the drafts that the last one needs. A register is used again once nothing will read it, so
/// that even a long formula stays in the first-level cache.
fn assign_registers(drafts: &[Draft]) -> Kernel {
    let last_readers = last_readers(drafts);
    let mut kernel = Kernel::default();
    // The draft whose result each register holds.
    let mut holders: Vec<usize> = Vec::new();
    let mut registers = vec![0; drafts.len()];
    for (index, draft) in drafts.iter().enumerate() {
        if last_readers[index].is_none() {
            continue;
        }
        let mut operands = [Scaled::plain(Source::Ones); 3];
        for (operand, value) in operands.iter_mut().zip(&draft.operands) {
            *operand = value.with_source(match value.source {
                Origin::Ones => Source::Ones,
                Origin::Array(place) => Source::Array(place_in(&mut kernel.arrays, place)),
                Origin::Draft(read) => Source::Register(registers[read]),
            });
        }
        let free = holders.iter().position(|&holder| last_readers[holder] < Some(index));
        let register = free.unwrap_or(holders.len());
        holders.resize(holders.len().max(register + 1), index);
        holders[register] = index;
        registers[index] = register;
        kernel.instructions.push(Instruction { operation: draft.operation, operands, register });
    }
    Kernel { registers: holders.len(), ..kernel }
}

/// Returns the place of an item in a list, at whose end it is put if it is new.
fn place_in(list: &mut Vec<usize>, item: usize) -> usize {
    list.iter().position(|&other| other == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
