//! Computing a formula and its gradients.
//!
//! A [`Program`] has a stage for each reduction and one for the output. A stage runs its kernel over a
//! block of values at a time, so only the results of reductions ever lie in memory. The gradients of
//! the arrays that a stage reads come from further kernels, which compute again what they need.

mod compile;
mod instruction;
mod kernel;
mod math;
mod program;
mod runs;
mod sweep;

use std::cell::RefCell;

use kernel::Kernel;
pub(crate) use kernel::{Array, MAX_RESULTS};
pub(crate) use program::Program;
use program::Stage;
use sweep::{Fold, Sweep, Target, Targets};

use super::term::Term;
use crate::array::Shape;
use crate::error::Result;
use crate::kernels::map_in_place;
use crate::memory::{Buffer, Sink, lengthen};
use crate::threads::Threads;

const SUBJECT: &str = "a reduction in a formula";

thread_local! {
    /// It is kept so that a warm pass allocates nothing.
    static MEMORY: RefCell<Memory> = RefCell::default();
}

#[derive(Default)]
struct Memory {
    /// The shape of each term.
    shapes: Vec<Shape>,
    /// Whether each term depends on an input whose gradient is wanted.
    is_wanted: Vec<bool>,
    /// The values of each reduction, and its gradient.
    values: Vec<Buffer>,
    gradients: Vec<Buffer>,
    ties: Buffer,
    totals: Vec<f64>,
}

/// A program whose reductions have been computed for some inputs.
pub(crate) struct Evaluation<'e, 'a> {
    program: &'e Program,
    inputs: &'e (dyn Fn(usize) -> Array<'a> + Sync),
    memory: &'e mut Memory,
    threads: Threads,
}

/// An evaluation that has passed a gradient back through its reductions.
pub(crate) struct Backpropagation<'e, 'a> {
    evaluation: Evaluation<'e, 'a>,
    output_gradient: Array<'e>,
}

/// The sink for the gradient of the array at a place.
struct Request<'t> {
    place: usize,
    sink: Sink<'t>,
}

impl Program {
    /// Computes the reductions for these inputs, and lets `finish` ask for the output and gradients.
    pub fn evaluate<'a, R>(
        &self,
        inputs: &(dyn Fn(usize) -> Array<'a> + Sync),
        threads: Threads,
        finish: impl FnOnce(Evaluation<'_, 'a>) -> Result<R>,
    ) -> Result<R> {
        MEMORY.with_borrow_mut(|memory| {
            self.expression.infer_shapes(|input| inputs(input).shape, &mut memory.shapes)?;
            lengthen(&mut memory.values, self.reductions.len());
            let mut evaluation = Evaluation { program: self, inputs, memory, threads };
            for (index, stage) in self.reductions.iter().enumerate() {
                let shape = evaluation.memory.shapes[stage.result];
                let mut values = std::mem::take(&mut evaluation.memory.values[index]);
                let sink = values.resize(shape.elements(), SUBJECT)?.into();
                let target = Target { fold: stage.fold, shape, sink };
                evaluation.sweep(stage, &stage.kernel, None, target.alone())?;
                evaluation.memory.values[index] = values;
            }
            finish(evaluation)
        })
    }

    /// Returns the number of the reduction that is the term at this place.
    fn reduction_at(&self, place: usize) -> Option<usize> {
        self.reductions.binary_search_by_key(&place, |stage| stage.result).ok()
    }
}

impl<'e, 'a> Evaluation<'e, 'a> {
    pub fn output_shape(&self) -> Shape {
        self.memory.shapes[self.program.output.result]
    }

    /// Writes the output, summed over the axes on which `shape` has the extent 1.
    pub fn write_output(&mut self, shape: Shape, to: &mut [f32]) -> Result<()> {
        let stage = &self.program.output;
        self.sweep(stage, &stage.kernel, None, Target::sum(shape, to).alone())
    }

    /// Adds up all values of the output, without storing them.
    pub fn output_total(&mut self) -> Result<f32> {
        let mut total = [0.0];
        self.write_output(Shape::default(), &mut total)?;
        Ok(total[0])
    }

    /// Prepares the gradients of the inputs that are wanted. The output's own may be broadcast.
    pub fn backpropagate(
        self,
        output_gradient: Array<'e>,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<Backpropagation<'e, 'a>> {
        let program = self.program;
        let wanted = &mut self.memory.is_wanted;
        wanted.clear();
        for term in program.expression.terms() {
            wanted.push(match *term {
                Term::Input(input) => is_wanted(input),
                _ => term.operands().iter().any(|&operand| wanted[operand]),
            });
        }
        lengthen(&mut self.memory.gradients, program.reductions.len());
        let mut backward = Backpropagation { evaluation: self, output_gradient };
        for index in (0..program.reductions.len()).rev() {
            backward.reduction_gradient(index)?;
        }
        Ok(backward)
    }

    /// Runs a kernel over the shape of a stage's body. A backward kernel also reads the gradient of the
    /// stage's result, which for the output must be given.
    fn sweep(
        &mut self,
        stage: &Stage,
        kernel: &Kernel,
        output_gradient: Option<Array<'_>>,
        targets: Targets<'_>,
    ) -> Result<()> {
        let Self { program, inputs, .. } = *self;
        let Memory { shapes, values, gradients, totals, .. } = &mut *self.memory;
        let stored = |buffers, place| Array {
            shape: shapes[place],
            values: Buffer::values(reduction_buffer(program, buffers, place)),
        };
        let arrays = |place: usize| match program.expression.terms().get(place) {
            Some(Term::Input(input)) => inputs(*input),
            Some(Term::Constant { values, .. }) => Array { shape: shapes[place], values },
            Some(_) => stored(values, place),
            None => output_gradient.unwrap_or_else(|| stored(gradients, stage.result)),
        };
        let sweep =
            Sweep { kernel, domain: &shapes[stage.body], arrays: &arrays, threads: self.threads };
        sweep.run(targets, totals)
    }
}

fn reduction_buffer<'b>(program: &Program, buffers: &'b [Buffer], place: usize) -> &'b Buffer {
    &buffers[program.reduction_at(place).expect("the term is a reduction")]
}

impl Backpropagation<'_, '_> {
    /// Gives the gradients of the inputs from `first` on to those of them that have a sink. They must
    /// have been said to be wanted. Gradients that are asked for together share their work.
    pub fn input_gradients<const N: usize>(
        &mut self,
        first: usize,
        mut sinks: [Option<Sink<'_>>; N],
    ) -> Result<()> {
        let terms = self.evaluation.program.expression.terms();
        let requests: [_; N] = std::array::from_fn(|index| {
            let sink = sinks[index].take()?;
            match terms.iter().position(|term| *term == Term::Input(first + index)) {
                Some(place) => Some(Request { place, sink }),
                None => {
                    sink.into_sum();
                    None
                }
            }
        });
        self.collect_gradients(requests).map(drop)
    }

    /// Stores the gradient of a reduction, as the share of each value that it stands for. A reduction
    /// that no gradient reaches is no longer wanted.
    fn reduction_gradient(&mut self, index: usize) -> Result<()> {
        let program = self.evaluation.program;
        let stage = &program.reductions[index];
        let memory = &mut *self.evaluation.memory;
        if !memory.is_wanted[stage.result] {
            return Ok(());
        }
        let shape = memory.shapes[stage.result];
        let line_len = memory.shapes[stage.body].elements() / shape.elements().max(1);
        let mut buffer = std::mem::take(&mut memory.gradients[index]);
        let gradient = buffer.resize(shape.elements(), SUBJECT)?;
        let request = Request { place: stage.result, sink: (&mut *gradient).into() };
        let is_reached = self.collect_gradients([Some(request)])?;

        if stage.fold == Fold::Mean {
            map_in_place(gradient, move |total| total / line_len as f32);
        }
        let kernels = is_reached.then(|| stage.backward(program.expression.terms()));
        if let Some(is_tie) = kernels.and_then(|kernels| kernels.ties.as_ref()) {
            let mut ties = std::mem::take(&mut self.evaluation.memory.ties);
            let counts = ties.resize(shape.elements(), SUBJECT)?;
            self.evaluation.sweep(stage, is_tie, None, Target::sum(shape, &mut *counts).alone())?;
            gradient.iter_mut().zip(counts).for_each(|(total, count)| *total /= *count);
            self.evaluation.memory.ties = ties;
        }
        self.evaluation.memory.gradients[index] = buffer;
        self.evaluation.memory.is_wanted[stage.result] = is_reached;
        Ok(())
    }

    /// Adds up what each stage passes back to the requested arrays, and tells whether any does.
    fn collect_gradients<const N: usize>(
        &mut self,
        mut requests: [Option<Request<'_>>; N],
    ) -> Result<bool> {
        let program = self.evaluation.program;
        let stages = program.reductions.iter().map(|stage| (stage, None));
        let mut is_reached = false;
        for (stage, given) in stages.chain([(&program.output, Some(self.output_gradient))]) {
            if given.is_none() && !self.evaluation.memory.is_wanted[stage.result] {
                continue;
            }
            for group in &stage.backward(program.expression.terms()).gradients {
                let mut targets = Targets::default();
                for Request { place, sink } in requests.iter_mut().flatten() {
                    if let Some(result) = group.arrays.iter().position(|array| array == place) {
                        let accumulate = std::mem::replace(&mut sink.accumulate, true);
                        let part = Sink { values: &mut *sink.values, accumulate };
                        let shape = self.evaluation.memory.shapes[*place];
                        targets[result] = Some(Target::sum(shape, part));
                        is_reached = true;
                    }
                }
                self.evaluation.sweep(stage, &group.kernel, given, targets)?;
            }
        }
        for request in requests.into_iter().flatten() {
            request.sink.into_sum();
        }
        Ok(is_reached)
    }
}
