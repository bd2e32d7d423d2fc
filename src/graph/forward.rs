//! The forward sweep.

use super::Graph;
use super::blobs::{Blobs, Mode, Stopwatch};
use crate::error::Result;
use crate::layer::{Activation, Forward, Linear};

impl Graph {
    /// Computes every node from the inputs, which are already in `blobs`.
    pub fn forward(&self, blobs: &mut Blobs, mode: Mode) -> Result<()> {
        let nodes = &self.wiring.nodes;
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| !node.fused) {
            let Some(named) = self.layer_of(node) else { continue };
            let (earlier, [output, later @ ..]) = blobs.data.split_at_mut(index) else {
                unreachable!("the blobs fit the graph");
            };
            blobs.operand_shapes.clear();
            blobs.operand_shapes.extend(node.inputs.iter().map(|&input| earlier[input].shape));
            let shape = named.layer.output_shape(&blobs.operand_shapes);
            let shape = shape.map_err(|error| error.within(named))?;

            let activation = nodes.get(index + 1).filter(|next| next.fused).and_then(|next| {
                later[0].reshape(shape);
                Some((*self.layer_of(next)?.downcast::<Activation>()?, &mut later[0]))
            });
            if output.reshape(shape).is_empty() {
                continue;
            }
            let saved = &mut blobs.saved[index];
            let mut pass = Forward { node: mode.operands(node, earlier), output, saved };
            let run = || match named.downcast::<Linear>() {
                Some(linear) => {
                    linear.forward_into(&mut pass, activation);
                    Ok(())
                }
                None => named.layer.forward(&mut pass).map_err(|error| error.within(named)),
            };
            blobs.stopwatch.time(index, Stopwatch::FORWARD, run)?;
        }
        Ok(())
    }
}
