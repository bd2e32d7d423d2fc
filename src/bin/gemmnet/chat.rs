//! A conversation with a model, a line at a time.

use std::io::{BufRead, Write};

use clap::Args;
use gemmnet::tasks::{Conversation, Message, ReplySettings};
use gemmnet::{Error, Result};

use crate::Common;
use crate::generate::{Choices, load, show};

const CHAT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

#[derive(Args)]
pub struct Chat {
    /// The instructions with which the conversation starts
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    #[command(flatten)]
    choices: Choices,
}

impl Chat {
    pub fn run(self, common: &Common, input: impl BufRead, out: &mut impl Write) -> Result<()> {
        let settings = self.choices.apply(ReplySettings::new());
        let generator = load(common, CHAT_MODEL)?.settings(settings);
        let mut conversation = Conversation::from(Vec::from_iter(self.system.map(Message::system)));
        for line in input.lines() {
            let line = line.map_err(Error::other)?;
            let message = line.trim_start_matches('\u{feff}');
            if !message.trim().is_empty() {
                conversation.say_streaming(&generator, message, |piece| show(out, piece))?;
                show(out, "\n")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use clap::Parser;
    use gemmnet::tasks::{Conversation, Generator, Message, ReplySettings};

    use crate::generate::show;
    use crate::{Cli, Command};

    #[test]
    fn each_line_is_a_turn() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models/fixtures");
        let model = fixtures.join("decoders/llama");
        let flags = ["pretrained", "chat", "--system=Be brief.", "--max-tokens=9", "--model"];
        let cli = Cli::parse_from(flags.into_iter().chain(model.to_str()));
        let Command::Chat(chat) = cli.command else { panic!("another command") };
        let mut printed = Vec::new();
        chat.run(&cli.common, "\u{feff}Hello\r\n\r\nBye".as_bytes(), &mut printed).unwrap();

        let settings = ReplySettings::new().max_tokens(9);
        let generator = Generator::load(model).unwrap().settings(settings);
        let mut conversation = Conversation::from(vec![Message::system("Be brief.")]);
        let mut expected = Vec::new();
        for text in ["Hello", "Bye"] {
            show(&mut expected, &(conversation.say(&generator, text).unwrap() + "\n")).unwrap();
        }
        assert_eq!(printed, expected);
    }
}
