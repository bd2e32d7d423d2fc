//! What a model's output means, as its configuration says.

use super::files::config::Config;
use crate::error::Result;
use crate::loss::Link;
use crate::network::Network;

pub(super) const LOGITS: &str = "logits";
/// transformers chooses a classifier's loss by this key, and a pipeline its probabilities.
const PROBLEM_TYPE: &str = "problem_type";
/// This key holds a link that [`PROBLEM_TYPE`] cannot express.
const OWN_KEY: &str = "gemmnet_link";
/// These keys describe the output of one head, and no other.
pub(super) const KEYS: [&str; 2] = [PROBLEM_TYPE, OWN_KEY];

const PROBLEMS: [(&str, Link); 3] = [
    ("single_label_classification", Link::Softmax),
    ("multi_label_classification", Link::Sigmoid),
    ("regression", Link::Identity),
];
const NAMES: [(&str, Link); 4] = [
    ("softmax", Link::Softmax),
    ("sigmoid", Link::Sigmoid),
    ("identity", Link::Identity),
    ("exp", Link::Exp),
];

/// The first output of a published model. A head that finds answers has a second, with the same link.
struct Output {
    name: String,
    link: Option<Link>,
    has_several_values: bool,
}

impl Output {
    fn of(network: &Network) -> Self {
        let wiring = &network.graph.wiring;
        let output = &wiring.outputs[0];
        Self {
            name: output.name.clone(),
            link: output.link,
            has_several_values: wiring.nodes[output.node].pattern.sample.last() != Some(&1),
        }
    }

    fn configured_link(&self, config: &Config) -> Result<Option<Link>> {
        let own = config.choice(OWN_KEY, &NAMES)?;
        if self.name != LOGITS {
            return Ok(own);
        }
        Ok(match config.choice(PROBLEM_TYPE, &PROBLEMS)? {
            Some(Link::Identity) if own == Some(Link::Exp) => own,
            None => self.has_several_values.then_some(Link::Softmax),
            stated => stated,
        })
    }
}

/// Gives a network's outputs the link that the configuration states or implies.
pub(super) fn restore(config: &Config, network: &mut Network) -> Result<()> {
    let Some(link) = Output::of(network).configured_link(config)? else { return Ok(()) };
    let names = Vec::from_iter(network.output_names().map(str::to_owned));
    names.iter().try_for_each(|name| network.set_link(name, link))
}

/// Makes the configuration state the link of a network's output, unless it already does.
pub(super) fn describe(network: &Network, config: &mut Config) -> Result<()> {
    let output = Output::of(network);
    if output.link == output.configured_link(config)? {
        return Ok(());
    }
    config.remove(&KEYS);
    match output.link {
        None => {}
        Some(link) if output.name != LOGITS => config.set_choice(OWN_KEY, link, &NAMES),
        // transformers refuses a configuration with a softmax over one class.
        Some(Link::Softmax) if !output.has_several_values => {}
        Some(Link::Exp) => {
            config.set_choice(PROBLEM_TYPE, Link::Identity, &PROBLEMS);
            config.set_choice(OWN_KEY, Link::Exp, &NAMES);
        }
        Some(link) => config.set_choice(PROBLEM_TYPE, link, &PROBLEMS),
    }
    Ok(())
}
