//! Running a list of instructions over one block of values after another.

use std::cell::RefCell;
use std::ops::Range;

use super::instruction::{Operation, Scaled};
use super::runs::Runs;
use crate::array::Shape;
use crate::error::Result;
use crate::kernels::{ELEMENT_WORK, simd};
use crate::memory::Buffer;

/// A register holds this many values, so that a dozen of them fit the first-level cache.
pub(super) const BLOCK: usize = 512;
/// So many of a kernel's arrays can be read where they lie. Any others are copied block by block.
const LENT_ARRAYS: usize = 8;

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
    /// The register for the result, which holds none of the operands.
    pub register: usize,
}

/// A formula without reductions, as loops over registers. The last instruction gives its result.
#[derive(Clone, Debug, Default)]
pub(super) struct Kernel {
    pub instructions: Vec<Instruction>,
    /// The places of the terms whose arrays it reads.
    pub arrays: Vec<usize>,
    pub registers: usize,
}

impl Kernel {
    /// Estimates the time for one value, in multiplications of a product.
    pub fn work(&self) -> usize {
        let operations = self.instructions.iter().map(|instruction| instruction.operation.work());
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
    /// Computes at most a [`BLOCK`] of the domain's values, and returns them.
    pub fn compute(&mut self, block: Range<usize>) -> &[f32] {
        self.run(block.clone(), None);
        let last = self.kernel.instructions.last().expect("a kernel has an instruction");
        &self.registers[last.register][..block.len()]
    }

    /// Computes a block, and leaves it in `to` or else in the register of the last instruction.
    pub fn run(&mut self, block: Range<usize>, mut to: Option<&mut [f32]>) {
        let Self { kernel, domain, arrays, lent, registers, copies } = self;
        let lent = |array: usize| lent.get(array).copied().flatten();
        simd!({
            for (index, copy) in copies.iter_mut().enumerate().filter(|pair| lent(pair.0).is_none())
            {
                let array = arrays(kernel.arrays[index]);
                Runs::new(domain, &array.shape).spread(array.values, block.clone(), copy);
            }
            for (index, instruction) in kernel.instructions.iter().enumerate() {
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
                let result = to.take_if(|_| index + 1 == kernel.instructions.len());
                instruction.operation.run(result.unwrap_or(&mut own[..block.len()]), operands);
            }
        });
    }
}
