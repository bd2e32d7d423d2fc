//! `gemmnet chat`: a conversation with a model, a line at a time.

use std::path::Path;

use clap::Args;
use gemmnet::Result;
use gemmnet::tasks::{Conversation, Message};
use serde_json::Value;

use crate::Global;
use crate::io::lines::Lines;
use crate::io::{STDIN, stderr};
use crate::model::ModelOptions;
use crate::reply::{self, Choices};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    model: ModelOptions,
    /// The instructions with which the conversation starts
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Gives the chat template a variable, such as enable_thinking=false
    #[arg(long, value_name = "NAME=JSON", value_parser = parse_variable)]
    variable: Vec<Variable>,
    #[command(flatten)]
    choices: Choices,
}

#[derive(Clone)]
struct Variable {
    name: String,
    value: Value,
}

fn parse_variable(text: &str) -> Result<Variable, String> {
    let (name, json) = text.split_once('=').ok_or("it has no `=`")?;
    let value = json.parse().map_err(|_| "its value is not JSON, such as false, 3 or \"text\"")?;
    Ok(Variable { name: name.to_owned(), value })
}

pub fn run(options: &Options, global: &Global) -> Result<()> {
    let generator = reply::load_generator(&options.model, global)?;
    let mut settings = options.choices.settings();
    for Variable { name, value } in &options.variable {
        settings = settings.variable(name, value.clone());
    }
    let mut conversation = Conversation::new();
    conversation.messages.extend(options.system.iter().map(Message::system));

    let mut lines = Lines::open(Path::new(STDIN))?;
    if lines.is_typed() {
        stderr::say("Type a message on each line, and Ctrl-D to end.");
    }
    while let Some(line) = lines.next().transpose()? {
        if line.trim().is_empty() {
            continue;
        }
        conversation.messages.push(Message::user(line));
        let reply = conversation.start_reply(&generator, &settings);
        let mut reply = reply.map_err(|error| lines.wrong(error))?;
        reply::print(&generator, &mut reply, global)?;
        conversation.add_reply(reply);
    }
    Ok(())
}
