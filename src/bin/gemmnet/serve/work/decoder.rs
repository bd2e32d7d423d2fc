//! Writes the replies of many requests together. One may join or leave between any two tokens.

use std::num::NonZeroUsize;
use std::sync::Arc;

use gemmnet::Result;
use gemmnet::network::Stop;
use gemmnet::tasks::{Generator, Message, Reply, ReplySettings};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Setup;
use super::queue::{Client, Entry, Presence, Queue, Worker};
use crate::serve::refusal::{Outcome, Refusal};

pub enum Prompt {
    Plain(String),
    Chat(Vec<Message>),
}

/// One reply that a request asks for.
pub struct Order {
    pub prompt: Arc<Prompt>,
    pub settings: ReplySettings,
}

/// What a reply has gained in a step.
pub struct Event {
    /// The place of the reply's order among those of its request.
    pub index: usize,
    pub text: String,
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy)]
pub struct Ending {
    pub stop: Stop,
    pub prompt_tokens: usize,
    pub tokens: usize,
}

pub struct Decoder(Worker<Job>);

/// The replies of one request. Dropping this cancels them.
pub struct Replies {
    events: UnboundedReceiver<Outcome<Event>>,
    unfinished: usize,
    _presence: Presence<Job>,
}

struct Job {
    order: Order,
    index: usize,
    /// A slow client never holds the others up. Its request has set memory aside for all its events.
    events: UnboundedSender<Outcome<Event>>,
}

impl Decoder {
    pub fn start(generator: Generator, max_replies: NonZeroUsize, setup: Setup) -> Result<Self> {
        let generator = generator.threads(setup.threads).interrupt_when(setup.is_deserted());
        let writer = Writer { generator, max_replies: max_replies.get(), setup };
        Worker::spawn(move |queue| writer.serve(queue)).map(Self)
    }

    pub fn submit(&self, orders: Vec<Order>) -> Replies {
        let (sender, events) = unbounded_channel();
        let unfinished = orders.len();
        let job = |(index, order)| Job { order, index, events: sender.clone() };
        let presence = self.0.submit(orders.into_iter().enumerate().map(job));
        Replies { events, unfinished, _presence: presence }
    }
}

impl Replies {
    /// Waits for the next event, and returns `None` once all replies have ended.
    pub async fn next(&mut self) -> Outcome<Option<Event>> {
        if self.unfinished == 0 {
            return Ok(None);
        }
        let event = self.events.recv().await.ok_or_else(Refusal::bug)??;
        self.unfinished -= usize::from(event.ending.is_some());
        Ok(Some(event))
    }
}

/// What the model's thread owns.
struct Writer {
    generator: Generator,
    max_replies: usize,
    setup: Setup,
}

struct Running {
    reply: Reply,
    job: Job,
    client: Client,
    failure: Option<Refusal>,
}

impl Writer {
    fn serve(&self, queue: &Queue<Job>) {
        let mut running: Vec<Running> = Vec::new();
        while !running.is_empty() || queue.wait() {
            while let Some(entry) = queue.pop_if(|_| running.len() < self.max_replies) {
                running.extend(self.begin(entry));
            }
            // A step reads only so much of the prompts, and a short one should not wait for long ones.
            running.sort_by_key(|own| own.reply.prompt_tokens());
            if !running.is_empty() && self.step(&mut running).is_err() {
                self.step_singly(&mut running);
            }
            running.retain_mut(|own| own.report());
        }
    }

    fn begin(&self, Entry { job, client }: Entry<Job>) -> Option<Running> {
        let Order { prompt, settings } = &job.order;
        let reply = self.setup.work_for(vec![client.clone()], || match &**prompt {
            Prompt::Plain(text) => self.generator.start(text, settings),
            Prompt::Chat(messages) => self.generator.start_chat(messages, settings),
        });
        match reply {
            Ok(reply) => {
                self.setup.metrics.prompt_tokens.inc_by(reply.prompt_tokens() as u64);
                Some(Running { reply, job, client, failure: None })
            }
            Err(error) => {
                job.send(Err(error.into()));
                None
            }
        }
    }

    fn step(&self, running: &mut [Running]) -> Result<()> {
        let clients = running.iter().map(|own| own.client.clone()).collect();
        let mut replies: Vec<_> = running.iter_mut().map(|own| &mut own.reply).collect();
        let written = |replies: &[&mut Reply]| -> usize {
            replies.iter().map(|reply| reply.tokens().len()).sum()
        };
        let before = written(&replies);
        let size = replies.len();
        let outcome = self.setup.run_batch(clients, size, || self.generator.step(&mut replies));
        self.setup.metrics.generated_tokens.inc_by((written(&replies) - before) as u64);
        outcome
    }

    /// Finds the replies that are at fault for a failed step. The others go on.
    fn step_singly(&self, running: &mut [Running]) {
        for own in running.iter_mut().filter(|own| !own.client.has_left()) {
            own.failure = self.step(std::slice::from_mut(own)).err().map(Refusal::from);
            if own.reply.stop_reason() == Some(Stop::Error) {
                own.failure.get_or_insert_with(Refusal::bug);
            }
        }
    }
}

impl Running {
    /// Tells the client what is new, and returns whether the reply goes on.
    fn report(&mut self) -> bool {
        let Self { reply, job, client, failure } = self;
        if let Some(refusal) = failure.take() {
            job.send(Err(refusal));
            return false;
        }
        let ending = reply.stop_reason().map(|stop| Ending {
            stop,
            prompt_tokens: reply.prompt_tokens(),
            tokens: reply.tokens().len(),
        });
        let text = reply.take_new_text();
        if !text.is_empty() || ending.is_some() {
            job.send(Ok(Event { index: job.index, text: text.to_owned(), ending }));
        }
        ending.is_none() && !client.has_left()
    }
}

impl Job {
    fn send(&self, event: Outcome<Event>) {
        // It is no fault if the client has left.
        let _ = self.events.send(event);
    }
}
