//! Prediction and generation with a published model.

use std::hint::black_box;

use gemmnet::data::AnyArray;
use gemmnet::ndarray::{ArrayD, ArrayViewD};
use gemmnet::network::Sampler;
use gemmnet::{Network, Workspace};

use crate::protocol::{Assignment, Contender, Outcome};

fn load(assignment: &Assignment) -> Outcome<(Network, Workspace)> {
    let mut net = gemmnet::models::load(&assignment.folder)?;
    net.optimize_for_serving()?;
    Ok((net, Workspace::new().threads(assignment.threads)))
}

pub struct Published {
    net: Network,
    workspace: Workspace,
    /// Each input of the network has an array for each batch.
    inputs: Vec<Vec<ArrayD<f32>>>,
    last_batch: usize,
}

impl Published {
    pub fn new(assignment: &Assignment) -> Outcome<Self> {
        let (net, workspace) = load(assignment)?;
        let array = |values| Ok(ArrayD::from_shape_vec(assignment.batch_shape(), values)?);
        let batches = |name| assignment.batches(name)?.into_iter().map(array).collect();
        let inputs = net.input_names().map(batches).collect::<Outcome<_>>()?;
        Ok(Self { net, workspace, inputs, last_batch: 0 })
    }

    fn predict(&mut self, batch: usize) -> Outcome<ArrayViewD<'_, f32>> {
        let output = self.net.output_names().next().ok_or("the network has no output")?;
        let arrays = self.inputs.iter().map(|input| &input[batch] as &dyn AnyArray);
        let inputs: Vec<_> = self.net.input_names().zip(arrays).collect();
        Ok(self.net.predict_named_with(&mut self.workspace, &inputs)?.get(output)?)
    }
}

impl Contender for Published {
    fn run(&mut self, batches: usize) -> Outcome<()> {
        for batch in 0..batches {
            black_box(self.predict(batch)?);
            self.last_batch = batch;
        }
        Ok(())
    }

    fn answer(&mut self) -> Outcome<Vec<f32>> {
        Ok(self.predict(self.last_batch)?.iter().copied().collect())
    }
}

pub struct Generation {
    net: Network,
    workspace: Workspace,
    prompt: Vec<usize>,
    new_tokens: usize,
    generated: Vec<usize>,
}

impl Generation {
    pub fn new(assignment: &Assignment, prompt: &[usize], new_tokens: usize) -> Outcome<Self> {
        let (net, workspace) = load(assignment)?;
        Ok(Self { net, workspace, prompt: prompt.to_vec(), new_tokens, generated: Vec::new() })
    }
}

impl Contender for Generation {
    fn run(&mut self, batches: usize) -> Outcome<()> {
        for _ in 0..batches {
            let tokens = self.net.generate(&mut self.workspace, &self.prompt, Sampler::greedy())?;
            self.generated = tokens.stop_at(&[]).take(self.new_tokens).collect::<Result<_, _>>()?;
        }
        Ok(())
    }

    fn answer(&mut self) -> Outcome<Vec<f32>> {
        Ok(self.generated.iter().map(|&token| token as f32).collect())
    }
}
