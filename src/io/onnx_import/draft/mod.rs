//! The network before it is built: nodes with symbolic shapes, of which many will not be needed.
//!
//! A node never changes. A simplification or a pattern adds a better one, and leaves the old behind.
//! Operations on numbers that are known are done at once, which is all of constant folding.

mod lookups;
mod parts;
mod terms;
mod views;

use std::collections::BTreeMap;
use std::ops::Index;
use std::rc::Rc;

use ndarray::{ArcArray, ArrayD, IxDyn};

pub use terms::broadcast;

use super::number::Number;
use super::size::{Axis, Size, fixed_shape, sizes_of};
use crate::array::Shape;
use crate::array::indices::FIRST_LONG;
use crate::error::{Error, Result};
use crate::formula::Term;
use crate::layer::{Layer, StoredLayer};

/// A larger array is left to the network.
const MAX_KNOWN: usize = 1 << 16;
/// Arithmetic on sizes is slow, and no shape has more of them.
const MAX_FREE: usize = 64;
/// What a node costs of the budget, in which an `f32` costs 1.
const NODE_COST: usize = 256;
/// The budget of a file without tensors is 200 MB.
const LEAST_BUDGET: usize = 50 << 20;
/// Each value of the file may be copied this often, by folding and by layers that share it.
const COPIES: usize = 16;

pub type Array = ArcArray<f32, IxDyn>;

/// The place of a node in its draft. Operands come before their readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub usize);

/// The values of a parameter.
#[derive(Clone)]
pub struct Weight {
    /// It is named after its layer unless it has a name here.
    pub name: Option<Rc<str>>,
    pub values: Array,
    pub is_frozen: bool,
}

impl Weight {
    /// Makes a frozen parameter, for a layer that needs one where the file has none.
    pub fn filled(shape: &[usize], value: f32) -> Self {
        Self { name: None, values: Array::from_elem(shape, value), is_frozen: true }
    }
}

/// What a node computes. A layer has a variant of its own only if a pattern looks for it.
#[derive(Clone)]
pub enum Op {
    /// The graph's input with this number.
    Input(usize),
    Known(ArcArray<Number, IxDyn>),
    Weight(Weight),
    /// One operation of a formula, whose operands are the node's inputs.
    Term(Term),
    Reshape,
    Expand,
    Transpose(Vec<usize>),
    Slice {
        axis: usize,
        start: Size,
    },
    MatMul,
    Softmax,
    Embedding(Weight),
    /// The weight is (out, in).
    Linear {
        weight: Weight,
        bias: Option<Weight>,
    },
    LayerNorm {
        weight: Weight,
        bias: Option<Weight>,
        epsilon: f32,
    },
    /// Any other layer, with the values of its first parameters.
    Layer {
        layer: Rc<dyn StoredLayer>,
        weights: Vec<Weight>,
    },
}

pub struct Node {
    pub op: Op,
    pub inputs: Vec<Id>,
    pub shape: Vec<Size>,
    /// The file's name for the value, or for the one that it helps to compute.
    pub name: Rc<str>,
    /// Whether the name is the value's own.
    pub owns_name: bool,
    /// Whether it depends on no input, and on no input's shape.
    pub is_constant: bool,
    /// Whether several of the file's nodes read it.
    pub is_shared: bool,
    uniform: Option<Number>,
    /// How many reshapes and transposes lead to it in a row.
    views: usize,
}

pub struct Draft {
    nodes: Vec<Node>,
    /// The name that new nodes get.
    name: Rc<str>,
    budget: usize,
    /// The size at which the file fixes the batch, if the draft lets it vary all the same.
    declared_rows: Option<usize>,
    /// The extents that the file's operators demand of axes which it declares free.
    pub implied_extents: BTreeMap<Axis, usize>,
}

impl Index<Id> for Draft {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0]
    }
}

impl Draft {
    /// Starts the draft of a file whose tensors hold so many values.
    pub fn new(values: usize, declared_rows: Option<usize>) -> Self {
        Self {
            nodes: Vec::new(),
            name: "".into(),
            budget: values.saturating_mul(COPIES).saturating_add(LEAST_BUDGET),
            declared_rows,
            implied_extents: BTreeMap::new(),
        }
    }

    /// Takes so many values from the budget, before they are allocated.
    pub fn spend(&mut self, values: usize) -> Result<()> {
        self.budget = self.budget.checked_sub(values).ok_or_else(|| {
            Error::invalid("its nodes and constants grow far beyond what the file holds")
        })?;
        Ok(())
    }

    /// Names the nodes that follow after a value of the file.
    pub fn enter(&mut self, name: &str) {
        self.name = name.into();
    }

    /// Says that a node is the file's value of this name.
    pub fn bind(&mut self, id: Id, name: &str, is_shared: bool) {
        let node = &mut self.nodes[id.0];
        node.is_shared |= is_shared;
        if !node.owns_name {
            node.name = name.into();
            node.owns_name = true;
        }
    }

    pub fn shape(&self, id: Id) -> Vec<Size> {
        self[id].shape.clone()
    }

    pub fn rank(&self, id: Id) -> usize {
        self[id].shape.len()
    }

    /// Adds a node as it is.
    pub fn push(&mut self, op: Op, inputs: &[Id], shape: Vec<Size>) -> Result<Id> {
        if shape.iter().any(Size::is_lost) {
            return Err(lost_size());
        }
        if let Some(size) = shape.iter().find(|size| size.is_at_most(-1)) {
            return Err(Error::setting("an extent", "at least 0", size.number().unwrap_or(-1)));
        }
        Shape::new(&shape.iter().map(|size| size.fixed().unwrap_or(1)).collect::<Vec<_>>())?;
        self.spend(NODE_COST + inputs.len())?;

        let inputs =
            inputs.iter().map(|&input| self.computed(input)).collect::<Result<Vec<_>>>()?;
        let is_constant = match &op {
            Op::Input(_) => false,
            Op::Known(numbers) => numbers.iter().all(|number| number.real().is_some()),
            Op::Slice { start, .. } if start.number().is_none() => false,
            _ => inputs.iter().all(|&input| self[input].is_constant),
        };
        let uniform = match &op {
            Op::Known(numbers) if is_constant => {
                numbers.first().filter(|&first| numbers.iter().all(|own| own == first)).cloned()
            }
            Op::Expand => self.uniform(inputs[0]),
            _ => None,
        };
        let is_view = matches!(op, Op::Reshape | Op::Transpose(_));
        self.nodes.push(Node {
            views: if is_view { self[inputs[0]].views + 1 } else { 0 },
            is_constant: is_constant && fixed_shape(&shape).is_some(),
            uniform,
            op,
            inputs,
            shape,
            name: self.name.clone(),
            owns_name: false,
            is_shared: false,
        });
        Ok(Id(self.nodes.len() - 1))
    }

    /// Adds a layer, with the values of its first parameters.
    pub fn layer(
        &mut self,
        layer: impl Layer + Clone,
        weights: Vec<Weight>,
        inputs: &[Id],
        shape: Vec<Size>,
    ) -> Result<Id> {
        self.push(Op::Layer { layer: Rc::new(layer), weights }, inputs, shape)
    }

    /// Adds a layer that keeps the shape of its one input.
    pub fn apply(&mut self, layer: impl Layer + Clone, weights: Vec<Weight>, x: Id) -> Result<Id> {
        self.layer(layer, weights, &[x], self.shape(x))
    }

    pub fn weight(&mut self, weight: Weight) -> Result<Id> {
        let shape = sizes_of(weight.values.shape());
        self.push(Op::Weight(weight), &[], shape)
    }

    pub fn known(&mut self, numbers: impl Into<ArcArray<Number, IxDyn>>) -> Result<Id> {
        let numbers = numbers.into();
        if numbers
            .iter()
            .any(|number| matches!(number, Number::Free { size, .. } if size.is_lost()))
        {
            return Err(lost_size());
        }
        self.spend(numbers.len() * size_of::<Number>() / size_of::<f32>())?;
        let shape = sizes_of(numbers.shape());
        self.push(Op::Known(numbers), &[], shape)
    }

    /// Adds a number, which has no axes.
    pub fn number(&mut self, number: impl Into<Number>) -> Result<Id> {
        self.known(ArrayD::from_elem(Vec::new(), number.into()))
    }

    pub fn list(&mut self, numbers: impl IntoIterator<Item = Number>) -> Result<Id> {
        self.known(ndarray::Array1::from_iter(numbers).into_dyn())
    }

    /// Adds fixed real values that do not train.
    pub fn reals(&mut self, values: Array) -> Result<Id> {
        match values.len() {
            ..=MAX_KNOWN => self.known(values.mapv(Number::from)),
            _ => self.weight(Weight { name: None, values, is_frozen: true }),
        }
    }

    pub fn wholes(&mut self, values: &ArcArray<i64, IxDyn>) -> Result<Id> {
        if values.len() <= MAX_KNOWN {
            return self.known(values.mapv(Number::Whole));
        }
        values.iter().try_for_each(|&whole| exact(whole).map(drop))?;
        self.spend(values.len())?;
        self.reals(values.mapv(|whole| whole as f32).into_shared())
    }

    pub fn as_known(&self, id: Id) -> Option<&ArcArray<Number, IxDyn>> {
        if let Op::Known(numbers) = &self[id].op { Some(numbers) } else { None }
    }

    /// Returns the fixed number that all of a node's values are, if they are one.
    pub fn uniform(&self, id: Id) -> Option<Number> {
        self[id].uniform.clone()
    }

    pub fn is_zero(&self, id: Id) -> bool {
        self.uniform(id) == Some(Number::Whole(0))
    }

    /// Makes a size of a setting the batch, if it is the number that the file fixes the batch at and
    /// stands for the `own` size of a node that is the batch.
    pub fn widen(&self, size: &mut Size, own: &Size) {
        let is_batch = own.axis() == Some(Axis { input: 0, axis: 0 });
        if is_batch && self.declared_rows.is_some() && size.fixed() == self.declared_rows {
            size.clone_from(own);
        }
    }

    /// Returns the number that a node without axes is, if it is fixed.
    pub fn scalar(&self, id: Id) -> Option<f32> {
        self.as_known(id).filter(|numbers| numbers.ndim() == 0)?.first()?.real()
    }
}

/// Returns a whole number as the network would hold it, unless that would round it.
pub fn exact(whole: i64) -> Result<f32> {
    let real = whole as f32;
    if whole.unsigned_abs() > FIRST_LONG as u64 && real as i64 != whole {
        return Err(Error::invalid(format!("the network would round the whole number {whole}")));
    }
    Ok(real)
}

/// Returns the extents of a shape if an array of it is small enough to be folded.
fn foldable(shape: &[Size]) -> Option<Vec<usize>> {
    let extents = fixed_shape(shape)?;
    Shape::new(&extents).is_ok_and(|shape| shape.elements() <= MAX_KNOWN).then_some(extents)
}

fn lost_size() -> Error {
    Error::invalid("its arithmetic on shapes overflows, divides by zero, or is too involved")
}
