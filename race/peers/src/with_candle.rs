//! candle on its default CPU back end.

use candle_core::{DType, Device, Module, Tensor};
use candle_nn::loss::cross_entropy;
use candle_nn::{AdamW, Linear, Optimizer, ParamsAdamW, SGD, VarBuilder, VarMap, linear};

use crate::Learner;
use crate::lane::Outcome;
use crate::workload::Rule;

enum Update {
    /// candle has no momentum, so it does less work than the others.
    Sgd(SGD),
    Adam(AdamW),
}

pub struct Candle {
    layers: Vec<Linear>,
    update: Update,
}

impl Candle {
    fn forward(&self, x: Vec<f32>, rows: usize) -> candle_core::Result<Tensor> {
        let shape = (rows, x.len() / rows);
        let first = self.layers[0].forward(&Tensor::from_vec(x, shape, &Device::Cpu)?)?;
        self.layers[1..].iter().try_fold(first, |z, layer| layer.forward(&z.relu()?))
    }
}

impl Learner for Candle {
    fn new(widths: &[usize], rule: Rule, lr: f32) -> Outcome<Self> {
        let (variables, lr) = (VarMap::new(), lr.into());
        let builder = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
        let layer = |index: usize| linear(widths[index - 1], widths[index], builder.pp(index));
        let layers = (1..widths.len()).map(layer).collect::<Result<_, _>>()?;
        let adam = ParamsAdamW { lr, weight_decay: 0.0, ..ParamsAdamW::default() };
        let update = match rule {
            Rule::Momentum => Update::Sgd(SGD::new(variables.all_vars(), lr)?),
            Rule::Adam => Update::Adam(AdamW::new(variables.all_vars(), adam)?),
        };
        Ok(Self { layers, update })
    }

    fn step(&mut self, x: Vec<f32>, labels: Vec<u32>) -> Outcome<()> {
        let rows = labels.len();
        let labels = Tensor::from_vec(labels, rows, &Device::Cpu)?;
        let loss = cross_entropy(&self.forward(x, rows)?, &labels)?;
        match &mut self.update {
            Update::Sgd(sgd) => Ok(sgd.backward_step(&loss)?),
            Update::Adam(adam) => Ok(adam.backward_step(&loss)?),
        }
    }

    fn logits(&self, x: Vec<f32>, rows: usize) -> Outcome<Vec<f32>> {
        Ok(self.forward(x, rows)?.flatten_all()?.to_vec1()?)
    }
}
