//! Copies of a network's weights: the best so far, and a moving average.

use ndarray::{Array2, Zip};

use crate::error::Result;
use crate::graph::Graph;
use crate::memory::aligned;
use crate::param::Role;

/// A value for each parameter of a graph, in the graph's order. A frozen one needs no copy, since it
/// still has that value.
#[derive(Clone, Debug)]
pub(crate) struct WeightCopy(pub Vec<Option<Array2<f32>>>);

impl WeightCopy {
    pub fn of(graph: &Graph) -> Result<Self> {
        let mut copy = Self(graph.params().map(|_| None).collect());
        copy.add_thawed(graph)?;
        Ok(copy)
    }

    /// Copies each parameter that is not frozen and has no copy yet, before training can change it.
    pub fn add_thawed(&mut self, graph: &Graph) -> Result<()> {
        for (param, own) in graph.params().zip(&mut self.0) {
            if own.is_none() && !param.is_frozen() {
                *own = Some(aligned::copy(param.value())?);
            }
        }
        Ok(())
    }

    pub fn copy_to(&self, graph: &mut Graph) {
        for (param, own) in graph.params_mut().zip(&self.0) {
            if let Some(own) = own {
                param.value_mut().assign(own);
            }
        }
    }

    pub fn swap_with(&mut self, graph: &mut Graph) {
        for (param, own) in graph.params_mut().zip(&mut self.0) {
            if let Some(own) = own {
                Zip::from(param.value_mut()).and(own).for_each(std::mem::swap);
            }
        }
    }
}

/// An exponential average of a graph's parameters, whose shares add up to 1 from the first step on.
#[derive(Clone, Debug)]
pub(crate) struct Average {
    pub weights: WeightCopy,
    /// What the shares would add up to without that correction: `1 − decay^steps`.
    pub mass: f64,
}

impl Average {
    pub fn starting_at(graph: &Graph, decay: f32) -> Result<Self> {
        Ok(Self { weights: WeightCopy::of(graph)?, mass: 1.0 - f64::from(decay) })
    }

    /// Takes the graph's values into the average. Counters are copied.
    pub fn follow(&mut self, graph: &Graph, decay: f32) {
        let added = 1.0 - f64::from(decay);
        self.mass = (f64::from(decay) * self.mass + added).min(1.0);
        let newest_share = (added / self.mass) as f32;
        for (param, own) in graph.params().zip(&mut self.weights.0) {
            let Some(own) = own else { continue };
            let share = if param.role == Role::StepCounter { 1.0 } else { newest_share };
            own.zip_mut_with(&param.value(), |own, new| *own += share * (new - *own));
        }
    }
}
