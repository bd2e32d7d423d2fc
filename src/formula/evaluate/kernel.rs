//! Running a list of instructions over one block of values after another.

use std::cell::RefCell;
use std::ops::Range;

use super::instruction::{Operation, Scaled};
use super::runs::Runs;
use crate::array::Shape;
use crate::error::Result;
use crate::kernels::{ELEMENT_WORK, VALUES_PER_LINE, prefetch, simd};
use crate::memory::Buffer;

/// A register holds this many values, so that a dozen of them fit the first-level cache.
pub(super) const BLOCK: usize = 512;
/// So many of a kernel's arrays can be read where they lie. Any others are copied block by block.
const LENT_ARRAYS: usize = 8;

/// A kernel gives at most this many results, which share the work that they have in common.
pub(crate) const MAX_RESULTS: usize = 4;

/// Some of a kernel's results, as a bit for each.
pub(super) type ResultSet = u8;

static ONES: [f32; BLOCK] = [1.0; BLOCK];

thread_local! {
    /// The registers. They are kept so that a warm pass allocates nothing.
    static REGISTERS: RefCell<Buffer> = RefCell::default();
}

/// Values in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct Array<'a> {
    pub shape: Shape,
    pub values: &'a [f32],
}

/// Returns the values of the term at a place.
pub(super) type Arrays<'a> = dyn Fn(usize) -> Array<'a> + Sync + 'a;

#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Ones,
    /// The kernel's array with this number.
    Array(usize),
    Register(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Instruction {
    pub operation: Operation,
    pub operands: [Scaled<Source>; 3],
    /// The register to write, which holds none of the operands.
    pub register: usize,
    /// The number of the kernel's result that this gives, if it gives one.
    pub result: Option<usize>,
    /// The results that depend on this.
    pub serves: ResultSet,
}

/// Formulas without reductions, as loops over registers.
#[derive(Clone, Debug, Default)]
pub(super) struct Kernel {
    pub instructions: Vec<Instruction>,
    /// The places of the terms whose arrays it reads.
    pub arrays: Vec<usize>,
    pub registers: usize,
    pub result_registers: [usize; MAX_RESULTS],
}

impl Kernel {
    #[inline(always)]
    fn instructions_for(&self, wanted: ResultSet) -> impl Iterator<Item = &Instruction> {
        self.instructions.iter().filter(move |instruction| instruction.serves & wanted != 0)
    }

    /// Estimates the time for one value of these results, in multiplications of a product.
    pub fn work(&self, wanted: ResultSet) -> usize {
        let operations =
            self.instructions_for(wanted).map(|instruction| instruction.operation.work());
        ELEMENT_WORK + operations.sum::<usize>()
    }

    /// Lends `run` this thread's registers, and the arrays broadcast to `domain`.
    pub fn with_runner<'a>(
        &self,
        domain: &Shape,
        arrays: &Arrays<'a>,
        run: impl FnOnce(&mut Runner<'_, 'a>),
    ) -> Result<()> {
        let mut lent = [None; LENT_ARRAYS];
        for (lent, &place) in lent.iter_mut().zip(&self.arrays) {
            *lent = Some(arrays(place).values).filter(|values| values.len() == domain.elements());
        }
        REGISTERS.with_borrow_mut(|memory| {
            let blocks = self.registers + self.arrays.len();
            let memory = memory.resize(blocks * BLOCK, "the registers of a formula")?;
            let (registers, copies) = memory.as_chunks_mut().0.split_at_mut(self.registers);
            run(&mut Runner { kernel: self, domain, arrays, lent, registers, copies });
            Ok(())
        })
    }
}

/// A kernel with its arrays and its registers.
pub(super) struct Runner<'r, 'a> {
    kernel: &'r Kernel,
    domain: &'r Shape,
    arrays: &'r Arrays<'a>,
    lent: [Option<&'a [f32]>; LENT_ARRAYS],
    registers: &'r mut [[f32; BLOCK]],
    /// The current block of each array that is not lent.
    copies: &'r mut [[f32; BLOCK]],
}

impl Runner<'_, '_> {
    /// Returns a result that the last [`run`](Self::run) has left in its register.
    pub fn result(&self, result: usize) -> &[f32; BLOCK] {
        &self.registers[self.kernel.result_registers[result]]
    }

    /// Computes the wanted results for at most a [`BLOCK`] of the domain's values. Each is left at the
    /// start of its slice in `to`, or else in its register.
    pub fn run(
        &mut self,
        wanted: ResultSet,
        block: Range<usize>,
        mut to: [Option<&mut [f32]>; MAX_RESULTS],
    ) {
        let Self { kernel, domain, arrays, lent, registers, copies } = self;
        let lent_arrays = &*lent;
        let lent = |array: usize| lent_arrays.get(array).copied().flatten();
        // Most loops touch registers alone, so the memory would idle. Each asks for a part of the next
        // block instead.
        let part_len = BLOCK.div_ceil(kernel.instructions_for(wanted).count());
        let mut parts = (BLOCK..2 * BLOCK).step_by(part_len.next_multiple_of(VALUES_PER_LINE));
        simd!({
            for (index, copy) in copies.iter_mut().enumerate().filter(|pair| lent(pair.0).is_none())
            {
                let array = arrays(kernel.arrays[index]);
                Runs::new(domain, &array.shape).spread(array.values, block.clone(), copy);
            }
            for instruction in kernel.instructions_for(wanted) {
                if let Some(start) = parts.next() {
                    let inputs = lent_arrays.iter().flatten().map(|values| &values[block.start..]);
                    let outputs = to.iter().flatten().map(|values| &values[..]);
                    for values in inputs.chain(outputs) {
                        prefetch(values.get(start..start + part_len).unwrap_or_default());
                    }
                }
                let (before, rest) = registers.split_at_mut(instruction.register);
                let (own, after) = rest.split_first_mut().expect("the register exists");
                let mut operands = [Scaled::plain(&ONES[..]); 3];
                for (operand, scaled) in operands.iter_mut().zip(&instruction.operands) {
                    *operand = scaled.with_source(match scaled.source {
                        Source::Ones => &ONES[..],
                        Source::Array(array) => match lent(array) {
                            Some(values) => &values[block.clone()],
                            None => &copies[array][..],
                        },
                        Source::Register(register) if register < before.len() => &before[register],
                        Source::Register(register) => &after[register - before.len() - 1],
                    });
                }
                let result = instruction.result.and_then(|result| to[result].as_deref_mut());
                instruction.operation.run(&mut result.unwrap_or(own)[..block.len()], operands);
            }
        });
    }
}
