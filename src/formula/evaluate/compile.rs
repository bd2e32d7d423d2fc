//! Turning terms into the instructions of a [`Kernel`].

use super::instruction::{NO_OFFSET, Operation, Scaled};
use super::kernel::{Instruction, Kernel, ResultSet, Source};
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
    /// The number of the kernel's result that this gives. No other draft reads such a one.
    result: Option<usize>,
}

impl Draft {
    /// Iterates over the drafts that this one reads.
    fn reads(&self) -> impl Iterator<Item = usize> {
        self.operands.iter().filter_map(|operand| match operand.source {
            Origin::Draft(read) => Some(read),
            _ => None,
        })
    }
}

/// What reads the values of a draft.
#[derive(Clone, Copy, Default)]
struct Readers {
    count: usize,
    last: usize,
    /// The results that depend on the draft. It is not needed if there are none.
    results: ResultSet,
}

#[derive(Default)]
struct Compiler {
    /// The value of each term so far.
    values: Vec<Value>,
    drafts: Vec<Draft>,
}

impl Kernel {
    /// Makes the kernel that computes the terms at these places from the nearest arrays.
    pub fn compile(terms: &[Term], results: &[usize]) -> Self {
        let mut compiler = Compiler::default();
        let last = results.iter().max().expect("a kernel has a result");
        for place in 0..=*last {
            let value = compiler.value_of(terms, place);
            compiler.values.push(value);
        }
        for (result, &place) in results.iter().enumerate() {
            compiler.draft(Operation::Copy, &[compiler.values[place]]);
            compiler.drafts.last_mut().expect("it was just added").result = Some(result);
        }
        let mut drafts = compiler.drafts;
        skip_last_copies(&mut drafts);
        assign_registers(&drafts)
    }
}

impl Compiler {
    fn draft(&mut self, operation: Operation, operands: &[Value]) -> Value {
        self.drafts.push(Draft { operation, operands: operands.to_vec(), result: None });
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

/// Returns the readers of each draft, among the drafts that some result needs.
fn readers(drafts: &[Draft]) -> Vec<Readers> {
    let mut all = vec![Readers::default(); drafts.len()];
    for (index, draft) in drafts.iter().enumerate().rev() {
        if let Some(result) = draft.result {
            all[index] = Readers { count: 1, last: drafts.len(), results: 1 << result };
        }
        let results = all[index].results;
        for read in draft.reads().filter(|_| results != 0) {
            let readers = &mut all[read];
            readers.count += 1;
            readers.last = readers.last.max(index);
            readers.results |= results;
        }
    }
    all
}

/// Lets a draft give a result itself, where nothing but that result's copy reads it.
fn skip_last_copies(drafts: &mut [Draft]) {
    let readers = readers(drafts);
    for copy in (0..drafts.len()).rev() {
        if let [value] = drafts[copy].operands[..]
            && let Origin::Draft(read) = value.source
            && matches!(drafts[copy].operation, Operation::Copy)
            && drafts[copy].result.is_some()
            && value.is_plain()
            && readers[read].count == 1
        {
            drafts[read].result = drafts[copy].result.take();
        }
    }
}

/// Keeps the drafts that the results need. A register is used again once nothing will read it, so
/// that even a long formula stays in the first-level cache.
fn assign_registers(drafts: &[Draft]) -> Kernel {
    let readers = readers(drafts);
    let mut kernel = Kernel::default();
    // The draft whose values each register holds.
    let mut holders: Vec<usize> = Vec::new();
    let mut registers = vec![0; drafts.len()];
    for (index, draft) in drafts.iter().enumerate() {
        let serves = readers[index].results;
        if serves == 0 {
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
        let free = holders.iter().position(|&holder| readers[holder].last < index);
        let register = free.unwrap_or(holders.len());
        holders.resize(holders.len().max(register + 1), index);
        holders[register] = index;
        registers[index] = register;
        let Draft { operation, result, .. } = *draft;
        if let Some(result) = result {
            kernel.result_registers[result] = register;
        }
        kernel.instructions.push(Instruction { operation, operands, register, result, serves });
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
