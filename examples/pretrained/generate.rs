//! Text from a language model, printed as it comes.

use std::io::Write;
use std::time::Instant;

use clap::Args;
use gemmnet::models::{self, Tokenizer};
use gemmnet::network::Sampler;
use gemmnet::{Error, Result};

use crate::{Common, LANGUAGE_MODEL};

#[derive(Args)]
pub struct Generate {
    /// The text to continue
    prompt: String,
    /// The most tokens to add
    #[arg(long, value_name = "N", default_value_t = 50)]
    tokens: usize,
    /// Goes on when the model's context is full, by forgetting the first half of the text
    #[arg(long)]
    sliding_window: bool,
    /// Always takes the likeliest token
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "top_p", "seed"])]
    greedy: bool,
    /// Divides the logits, so a lower one gives safer text
    #[arg(long, value_name = "T", default_value_t = 0.8)]
    temperature: f32,
    /// Chooses among this many of the likeliest tokens
    #[arg(long, value_name = "K", default_value_t = 50)]
    top_k: usize,
    /// Chooses among the likeliest tokens that together have this probability
    #[arg(long, value_name = "P", default_value_t = 1.0)]
    top_p: f32,
    /// Fixes the choices
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
}

impl Generate {
    pub fn run(self, common: &Common, out: &mut impl Write) -> Result<()> {
        let mut net = models::load(common.folder(LANGUAGE_MODEL)?)?;
        if net.param("wte.weight").is_err() || net.output_names().ne(["logits"]) {
            return Err(Error::other("`generate` needs a language model, such as GPT-2"));
        }
        net.optimize_for_serving()?;
        let tokenizer = Tokenizer::of(&net)?;
        let mut prompt = tokenizer.ids(&self.prompt)?;
        if prompt.is_empty() {
            prompt.extend(tokenizer.end_of_text());
        } else if prompt.len() > tokenizer.limit() {
            eprintln!("notice: the prompt was cut to its last {} tokens", tokenizer.limit());
            prompt.drain(..prompt.len() - tokenizer.limit());
        }

        let mut workspace = common.workspace();
        let start = Instant::now();
        let mut tokens = net
            .generate(&mut workspace, &prompt, self.sampler())?
            .sliding_window(self.sliding_window);
        let mut show = |text: &str| {
            let text = text.replace(|c: char| c.is_control() && !c.is_whitespace(), " ");
            out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(Error::other)
        };
        show(&self.prompt)?;
        let mut text = tokenizer.stream(&prompt)?;
        let mut count = 0;
        for token in tokens.by_ref().take(self.tokens) {
            show(&text.push(token?)?)?;
            count += 1;
        }
        show(&(text.finish()? + "\n"))?;
        if let Some(reason) = tokens.stop_reason() {
            eprintln!("stopped after {count} tokens: {reason}");
        }
        eprintln!("{:.1} tokens a second", f64::from(count) / start.elapsed().as_secs_f64());
        Ok(())
    }

    fn sampler(&self) -> Sampler {
        if self.greedy {
            return Sampler::greedy();
        }
        Sampler::new(self.seed).temperature(self.temperature).top_k(self.top_k).top_p(self.top_p)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use clap::Parser;
    use serde_json::{Value, json};

    use crate::Cli;

    /// Returns the words that the tiny GPT-2 prints, with a tokenizer that marks their starts.
    fn words(flags: &[&str]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let tiny = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/fixtures/gpt2");
        for file in ["config.json", "model.safetensors"] {
            fs::copy(tiny.join(file), folder.path().join(file)).unwrap();
        }
        let words = Value::from_iter((0..264).map(|id| json!([format!("▁w{id}"), -1.0])));
        let metaspace =
            json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"});
        let model = json!({"type": "Unigram", "unk_id": 0, "vocab": words});
        let tokenizer = json!({"pre_tokenizer": metaspace, "decoder": metaspace, "model": model});
        fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();

        let model = folder.path().to_str().unwrap();
        let command = ["pretrained", "generate", "w5 w9", "--greedy", "--model", model];
        let mut out = Vec::new();
        Cli::parse_from([&command, flags].concat()).run(&mut out).unwrap();
        String::from_utf8(out).unwrap().split_whitespace().map(str::to_owned).collect()
    }

    #[test]
    fn each_word_keeps_the_space_before_it() {
        assert_eq!(words(&["--tokens=10"]).len(), 12);
    }

    #[test]
    fn the_text_ends_with_the_context_unless_the_window_slides() {
        assert_eq!(words(&["--tokens=100"]).len(), 65);
        assert_eq!(words(&["--tokens=100", "--sliding-window"]).len(), 102);
    }
}
