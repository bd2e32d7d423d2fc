//! Layers with the file's weights as their parameters.

use ndarray::{ArcArray, IxDyn};

use super::Emitter;
use crate::error::{Error, Result};
use crate::formula::{Expr, Expression};
use crate::graph::NodeId;
use crate::io::onnx_import::draft::{Id, Weight, exact};
use crate::io::onnx_import::number::Number;
use crate::layer::{Constant, Formula, Layer, StoredLayer};
use crate::param::Init;

/// Two layers with one key have the same settings and the very same weights, so they are one layer.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct SharingKey(String);

impl SharingKey {
    pub fn new(layer: &dyn Layer, weights: &[Weight]) -> Result<Self> {
        let mut key = format!("{:?}", layer.record()?);
        for Weight { name, values, .. } in weights {
            key += &format!("{name:?} {:?} {:?}", values.as_ptr(), values.strides());
        }
        Ok(Self(key))
    }
}

impl Emitter<'_> {
    pub(super) fn add_with_weights(
        &mut self,
        id: Id,
        mut layer: Box<dyn StoredLayer>,
        weights: &[Weight],
        operands: &[NodeId],
    ) -> Result<NodeId> {
        let has_names = weights.iter().any(|weight| weight.name.is_some());
        let key = has_names.then(|| SharingKey::new(&*layer, weights)).transpose()?;
        if let Some(&first) = key.as_ref().and_then(|key| self.layers.get(key)) {
            return Ok(self.graph.reuse(first, operands));
        }

        let name = self.layer_name(id, layer.kind(), weights);
        for (param, weight) in layer.params_mut().iter_mut().zip(weights) {
            self.draft.spend(weight.values.len())?;
            let usual_name = param.usual_name(&name);
            let full_name = self.param_names.take(weight.name.as_deref().unwrap_or(&usual_name));
            param
                .set(&weight.values)
                .map_err(|error| error.within(format_args!("`{full_name}`")))?;
            param.set_frozen(weight.is_frozen);
            param.given_name = (full_name != usual_name).then_some(full_name);
        }
        let node = self.graph.add_boxed(&name, layer, operands);
        self.layers.extend(key.map(|key| (key, node)));
        Ok(node)
    }

    pub(super) fn known(&mut self, id: Id, numbers: &ArcArray<Number, IxDyn>) -> Result<NodeId> {
        let values = numbers.iter().map(real).collect::<Result<_>>()?;
        let values = ArcArray::from_shape_vec(numbers.shape(), values).map_err(Error::invalid)?;
        self.constant(id, Weight { name: None, values, is_frozen: true })
    }

    /// A parameter must be finite, so a mask that holds infinities becomes a formula.
    pub(super) fn constant(&mut self, id: Id, weight: Weight) -> Result<NodeId> {
        if weight.values.iter().any(|value| value.is_infinite()) {
            let expression = Expression::new(|[]| Expr::constant(&weight.values))?;
            return self.add(id, Formula::from(expression), &[]);
        }
        let layer = Constant::new(weight.values.shape(), Init::Constant(0.0));
        self.add_with_weights(id, Box::new(layer), &[weight], &[])
    }
}

/// Returns a fixed number as the network holds it.
pub(super) fn real(number: &Number) -> Result<f32> {
    match *number {
        Number::Whole(whole) => exact(whole),
        _ => number.real().ok_or_else(|| Error::invalid("a constant depends on a free axis")),
    }
}
