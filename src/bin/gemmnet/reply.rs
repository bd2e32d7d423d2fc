//! Text from a language model, printed as it comes.

use std::io::Write;
use std::time::Instant;

use clap::Args;
use gemmnet::tasks::{Generator, ReplySettings};
use gemmnet::{Error, Result};

use crate::{Common, LANGUAGE_MODEL, notify};

#[derive(Args)]
pub struct Generate {
    /// The text to continue
    prompt: String,
    #[command(flatten)]
    choices: Choices,
}

/// The flags that `generate` and `chat` share.
#[derive(Args)]
pub struct Choices {
    /// The most tokens to write [default: 50 after a prompt, and the model's own in a chat]
    #[arg(long, alias = "tokens", value_name = "N")]
    max_tokens: Option<usize>,
    /// Always takes the likeliest token
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "top_p", "seed"])]
    greedy: bool,
    /// Divides the logits [default: 0.8 after a prompt, and the model's own in a chat]
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Chooses among this many of the likeliest tokens
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Chooses among the likeliest tokens that together have this probability
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Above 1, makes tokens that have come before less likely
    #[arg(long, value_name = "FACTOR")]
    repetition_penalty: Option<f32>,
    /// Fixes the choices
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// Ends the text before this string, and may be given several times
    #[arg(long, value_name = "TEXT")]
    stop: Vec<String>,
}

impl Choices {
    /// Puts the flags that were given in place of these settings.
    pub fn apply(self, settings: ReplySettings) -> ReplySettings {
        let temperature = if self.greedy { Some(0.0) } else { self.temperature };
        let settings = temperature.into_iter().fold(settings, ReplySettings::temperature);
        let settings = self.max_tokens.into_iter().fold(settings, ReplySettings::max_tokens);
        let settings = self.top_k.into_iter().fold(settings, ReplySettings::top_k);
        let settings = self.top_p.into_iter().fold(settings, ReplySettings::top_p);
        let penalty = self.repetition_penalty.into_iter();
        let settings = penalty.fold(settings, ReplySettings::repetition_penalty);
        self.stop.into_iter().fold(settings.seed(self.seed), ReplySettings::stop_at)
    }
}

impl Generate {
    pub fn run(self, common: &Common, out: &mut impl Write) -> Result<()> {
        let generator = load(common, LANGUAGE_MODEL)?;
        let settings = self.choices.apply(ReplySettings::new().max_tokens(50).temperature(0.8));
        let start = Instant::now();
        let mut reply = generator.start(&self.prompt, &settings)?;
        // An encoder-decoder answers its prompt, and does not continue it.
        if generator.network().input_names().all(|name| name != "decoder_input_ids") {
            show(out, &self.prompt)?;
        }
        generator.stream(&mut reply).try_for_each(|piece| show(out, &piece?))?;
        show(out, "\n")?;
        let count = reply.tokens().len();
        let rate = count as f64 / start.elapsed().as_secs_f64();
        eprintln!("{count} tokens, {rate:.1} a second");
        Ok(())
    }
}

pub fn load(common: &Common, default: &str) -> Result<Generator> {
    let generator = Generator::load(common.folder(default)?)?.on_notice(notify);
    Ok(common.threads.into_iter().fold(generator, Generator::threads))
}

/// Prints a piece of text at once, and without the control codes that a terminal would obey.
pub fn show(out: &mut impl Write, text: &str) -> Result<()> {
    let text = text.replace(|c: char| c.is_control() && !c.is_whitespace(), " ");
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(Error::other)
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
    fn the_text_ends_with_the_context_or_at_a_stop_string() {
        let all = words(&["--max-tokens=100"]);
        assert_eq!(all.len(), 65);
        assert_eq!(words(&["--stop", &all[2]]), all[..2]);
    }
}
