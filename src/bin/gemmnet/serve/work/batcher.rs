//! Joins the inputs of many requests into batches, and splits those of a large one.
//!
//! A request that does not fit into one batch goes to the back of the queue after each, so it holds a
//! small one up for one batch at most.

use std::collections::VecDeque;
use std::sync::Arc;

use gemmnet::{Error, Result};
use tokio::sync::oneshot;

use super::Setup;
use super::queue::{Client, Entry, Queue, Worker};
use crate::serve::refusal::{Outcome, Refusal};

/// A model that gives an output for each input, whatever others are beside it.
pub trait Batched: Send + Sync + 'static {
    type Input: Send;
    type Output: Send;

    /// Returns the part of a batch that an input takes. From 1 on, it runs alone.
    fn share(&self, input: &Self::Input) -> f64;

    fn can_join(_first: &Self::Input, _next: &Self::Input) -> bool {
        true
    }

    fn run(&self, inputs: &[Self::Input]) -> Result<Vec<Self::Output>>;

    /// Refuses a request, of which this input failed alone and had this index.
    fn blame(input: &Self::Input, index: usize, error: Error) -> Refusal;
}

pub struct Batcher<M: Batched> {
    pub model: Arc<M>,
    worker: Worker<Job<M>>,
}

/// What is left of a request, and what it has got so far.
struct Job<M: Batched> {
    inputs: VecDeque<M::Input>,
    outputs: Vec<M::Output>,
    answer: oneshot::Sender<Outcome<Vec<M::Output>>>,
}

impl<M: Batched> Batcher<M> {
    pub fn start(model: M, setup: Setup) -> Result<Arc<Self>> {
        let model = Arc::new(model);
        let own_model = Arc::clone(&model);
        let worker = Worker::spawn(move |queue| {
            while queue.wait() {
                Batch::gather(&*own_model, queue).run(&setup, queue);
            }
        })?;
        Ok(Arc::new(Self { model, worker }))
    }

    /// Returns an output for each input. Dropping the future drops the work.
    pub async fn run(&self, inputs: Vec<M::Input>) -> Outcome<Vec<M::Output>> {
        if inputs.is_empty() {
            return Ok(Vec::new());
        }
        let (answer, receiver) = oneshot::channel();
        let job = Job { inputs: inputs.into(), outputs: Vec::new(), answer };
        let _presence = self.worker.submit([job]);
        receiver.await.map_err(|_| Refusal::bug())?
    }
}

struct Batch<'a, M: Batched> {
    model: &'a M,
    inputs: Vec<M::Input>,
    /// The sum of the inputs' shares.
    fullness: f64,
    parts: Vec<Part<M>>,
}

/// A request, and how many of its inputs are in the batch.
struct Part<M: Batched> {
    entry: Entry<Job<M>>,
    count: usize,
}

impl<'a, M: Batched> Batch<'a, M> {
    /// Takes inputs from the front of the queue for as long as they fit.
    fn gather(model: &'a M, queue: &Queue<Job<M>>) -> Self {
        let mut batch = Self { model, inputs: Vec::new(), fullness: 0.0, parts: Vec::new() };
        while let Some(mut entry) = queue.pop_if(|job| batch.takes(&job.inputs[0])) {
            let before = batch.inputs.len();
            while let Some(input) = entry.job.inputs.pop_front_if(|input| batch.takes(input)) {
                batch.fullness += model.share(&input);
                batch.inputs.push(input);
            }
            batch.parts.push(Part { entry, count: batch.inputs.len() - before });
        }
        batch
    }

    fn takes(&self, input: &M::Input) -> bool {
        self.inputs.first().is_none_or(|first| {
            M::can_join(first, input) && self.fullness + self.model.share(input) <= 1.0
        })
    }

    /// Answers each request that this batch completes, and queues the others again.
    fn run(mut self, setup: &Setup, queue: &Queue<Job<M>>) {
        let parts = std::mem::take(&mut self.parts);
        let clients = parts.iter().map(|part| part.entry.client.clone()).collect();
        let mut shared = match &self.inputs[..] {
            [] | [_] => None,
            inputs => setup.run_batch(clients, inputs.len(), || self.model.run(inputs)).ok(),
        };
        let mut rest = &self.inputs[..];
        for Part { entry: Entry { mut job, client }, count } in parts {
            let own = rest.split_off(..count).expect("the parts add up to the batch");
            let outputs = match &mut shared {
                Some(outputs) => Ok(outputs.drain(..count).collect()),
                // If the batch has failed, that must cost only the request that was at fault.
                None => self.run_singly(setup, &client, own, job.outputs.len()),
            };
            let outcome = outputs.map(|outputs: Vec<_>| job.outputs.extend(outputs));
            if outcome.is_ok() && !job.inputs.is_empty() {
                queue.push(Entry { job, client });
            } else {
                // It is no fault if the client has left.
                let _ = job.answer.send(outcome.map(|()| job.outputs));
            }
        }
    }

    /// Runs one input at a time, of which the first has this index in its request.
    fn run_singly(
        &self,
        setup: &Setup,
        client: &Client,
        inputs: &[M::Input],
        first_index: usize,
    ) -> Outcome<Vec<M::Output>> {
        let mut outputs = Vec::new();
        for (index, input) in (first_index..).zip(inputs) {
            if client.has_left() {
                return Err(Error::Interrupted.into());
            }
            let run = || self.model.run(std::slice::from_ref(input));
            let output = setup.run_batch(vec![client.clone()], 1, run);
            outputs.extend(output.map_err(|error| M::blame(input, index, error))?);
        }
        Ok(outputs)
    }
}
