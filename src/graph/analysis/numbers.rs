//! Which inputs hold whole numbers, as the layers that read them declare.

use std::sync::Arc;

use crate::array::indices::FIRST_LONG;
use crate::graph::{Graph, Numbers};
use crate::layer::{Operand, ValueEffect};

/// How the values of a node are read, by its own readers and by those of its copies.
#[derive(Clone, Copy, Default)]
struct Readers {
    take_real: bool,
    take_whole: bool,
    include_long_table: bool,
    /// Only a table's lookup understands the codes of long indices.
    include_other_indexing: bool,
}

impl Readers {
    fn merge(&mut self, other: Self) {
        self.take_real |= other.take_real;
        self.take_whole |= other.take_whole;
        self.include_long_table |= other.include_long_table;
        self.include_other_indexing |= other.include_other_indexing;
    }

    fn numbers(self) -> Numbers {
        if self.take_real || !self.take_whole {
            Numbers::Real
        } else if self.include_long_table && !self.include_other_indexing {
            Numbers::LongIndices
        } else {
            Numbers::Whole
        }
    }
}

impl Graph {
    /// Tells whether a node's layer only copies values of its operands, whatever they stand for.
    pub fn only_moves_values(&self, node: usize) -> bool {
        self.properties(node).value_effect == ValueEffect::Moves
    }

    /// Gives each input its kind of numbers.
    pub(crate) fn infer_numbers(&mut self) {
        let mut readers = vec![Readers::default(); self.wiring.nodes.len()];
        self.wiring.outputs.iter().for_each(|output| readers[output.node].take_real = true);
        for node in (0..readers.len()).rev() {
            let table_rows = self.properties(node).table_rows;
            let only_moves_values = self.only_moves_values(node);
            for (input, operand) in self.operands(node) {
                let reader = match operand {
                    Operand::Shape(_) => continue,
                    Operand::Real(_) if only_moves_values => readers[node],
                    Operand::Real(_) => Readers { take_real: true, ..Readers::default() },
                    Operand::Index(_) | Operand::Mask(_) => Readers {
                        take_real: false,
                        take_whole: true,
                        include_long_table: table_rows > Some(FIRST_LONG),
                        include_other_indexing: matches!(operand, Operand::Index(_))
                            && table_rows.is_none(),
                    },
                };
                readers[input].merge(reader);
            }
        }
        for input in &mut Arc::make_mut(&mut self.wiring).inputs {
            input.numbers = readers[input.node].numbers();
        }
    }
}
