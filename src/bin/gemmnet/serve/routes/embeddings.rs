//! OpenAI's `/v1/embeddings`, for texts or pictures.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine};
use gemmnet::tasks::Embedder;
use gemmnet::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::inputs::{Input, Medium, Read, Reading, Receipt};
use super::{Route, Service};
use crate::serve::http::{BYTES_PER_NUMBER, Call};
use crate::serve::refusal::{Outcome, Refusal};
use crate::serve::work::{Batched, Batcher, Setup};

pub fn service(embedder: Embedder, setup: Setup) -> Result<Service> {
    let embedder = embedder.threads(setup.threads).interrupt_when(setup.is_deserted());
    let medium = Medium::of(embedder.tokenizer());
    let description =
        json!({"task": "embed", "reads": medium, "dimensions": embedder.dimensions()});
    let handler = post(embed).with_state(Batcher::start(embedder, setup)?);
    let routes = vec![Route { path: "/v1/embeddings", handler }];
    Ok(Service { routes, description, max_request_bytes: medium.max_request_bytes() })
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Float,
    Base64,
}

#[derive(Serialize)]
struct Answer {
    object: &'static str,
    data: Vec<Item>,
    #[serde(flatten)]
    receipt: Receipt,
}

#[derive(Serialize)]
struct Item {
    object: &'static str,
    index: usize,
    embedding: Vector,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Vector {
    Floats(Vec<f32>),
    /// The floats' bytes, little end first.
    Base64(String),
}

async fn embed(State(batcher): State<Arc<Batcher<Embedder>>>, mut call: Call) -> Outcome<Response> {
    let dimensions = batcher.model.dimensions();
    let medium = Medium::of(batcher.model.tokenizer());
    let mut fields = call.fields()?;
    let inputs = medium.read(&mut fields)?;
    let format = fields.optional("encoding_format")?.unwrap_or(Format::Float);
    let prompt_name: Option<String> = match medium {
        Medium::Texts => fields.optional("prompt_name")?,
        Medium::Pictures => None,
    };
    // The start of a vector means little, unless the model was trained for that.
    fields.allow_only("dimensions", &[&dimensions.to_string()])?;
    call.finish(fields)?;
    call.reserve(inputs.len() * dimensions, BYTES_PER_NUMBER)?;

    let prompt_name = prompt_name.map(Arc::from);
    let prompted = |input| Prompted { input, prompt_name: prompt_name.clone() };
    let vectors = batcher.run(inputs.into_iter().map(prompted).collect()).await?;
    let receipt = Receipt::new(call.model(), &vectors);
    let items = vectors.into_iter().enumerate().map(|(index, vector)| Item {
        object: "embedding",
        index,
        embedding: format.write(vector.value),
    });
    call.answer(&Answer { object: "list", data: items.collect(), receipt })
}

impl Format {
    fn write(self, values: Vec<f32>) -> Vector {
        match self {
            Self::Float => Vector::Floats(values),
            Self::Base64 => {
                let bytes: Vec<_> = values.into_iter().flat_map(f32::to_le_bytes).collect();
                Vector::Base64(BASE64_STANDARD.encode(bytes))
            }
        }
    }
}

/// An input, and the name of the model's prompt that goes before it.
pub struct Prompted {
    input: Input,
    prompt_name: Option<Arc<str>>,
}

impl Batched for Embedder {
    type Input = Prompted;
    type Output = Read<Vec<f32>>;

    fn share(&self, prompted: &Prompted) -> f64 {
        prompted.input.share()
    }

    fn can_join(first: &Prompted, next: &Prompted) -> bool {
        first.prompt_name == next.prompt_name
    }

    fn run(&self, batch: &[Prompted]) -> Result<Vec<Self::Output>> {
        let inputs = || batch.iter().map(|prompted| &prompted.input);
        let texts: Vec<_> = inputs().filter_map(Input::text).collect();
        let prompt_name = batch[0].prompt_name.as_deref();
        let vectors = match (Medium::of(self.tokenizer()), prompt_name) {
            (Medium::Texts, None) => self.embed(&texts),
            (Medium::Texts, Some(name)) => self.embed_as(name, &texts),
            (Medium::Pictures, _) => {
                self.embed_picture_bytes(&Vec::from_iter(inputs().filter_map(Input::picture)))
            }
        }?;
        let readings = inputs().map(|input| {
            Reading::of(self.tokenizer(), |tokenizer| match prompt_name {
                None => tokenizer.encode(input.text().as_slice()),
                Some(name) => tokenizer.encode_as(name, input.text().as_slice()),
            })
        });
        Read::zip(vectors.outer_iter().map(|row| row.to_vec()), readings)
    }

    fn blame(_: &Prompted, index: usize, error: Error) -> Refusal {
        match error {
            Error::UnknownName { .. } => Refusal::from(error).about("prompt_name"),
            _ => Refusal::from(error).about(format_args!("input[{index}]")),
        }
    }
}
