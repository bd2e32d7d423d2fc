//! How a model of pictures scales its pixels, as its configuration says.

use crate::array::ByteMeaning;
use crate::error::Result;
use crate::models::files::config::Config;
use crate::network::Network;

pub(crate) const INPUT: &str = "pixel_values";
/// timm keeps the settings for pictures under this key. Older files have them at the top.
const SECTION: &str = "pretrained_cfg";
const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// The mean and the deviation of each colour, for pixels from 0 to 1.
#[derive(PartialEq)]
pub(crate) struct Statistics {
    pub mean: Vec<f32>,
    pub deviation: Vec<f32>,
}

impl Statistics {
    pub fn of(config: &Config) -> Result<Self> {
        let settings = settings(config)?;
        let are_finite = |values: &Vec<f32>| values.iter().all(|value| value.is_finite());
        let are_positive =
            |values: &Vec<f32>| values.iter().all(|&own| own.is_normal() && own > 0.0);
        Ok(Self {
            mean: settings.checked("mean", IMAGENET_MEAN.into(), "finite", are_finite)?,
            deviation: settings.checked(
                "std",
                IMAGENET_DEVIATION.into(),
                "above 0",
                are_positive,
            )?,
        })
    }
}

/// Returns the part of a configuration that describes the pictures.
pub(crate) fn settings(config: &Config) -> Result<Config> {
    if config.has(SECTION) { config.section(SECTION) } else { Ok(config.clone()) }
}

/// Lets a network of pictures scale bytes as its configuration says.
pub(crate) fn restore(config: &Config, network: &mut Network) -> Result<()> {
    let input = &network.graph.wiring.inputs[0];
    if input.name != INPUT {
        return Ok(());
    }
    let colours = input.example.sample[0];
    let Statistics { mean, deviation } = Statistics::of(config)?;
    // timm keeps ImageNet's three colours in a model that it has adapted to another number of them.
    if mean.len() != deviation.len() || ![1, colours].contains(&mean.len()) {
        return Ok(());
    }
    network.set_pixel_scaling(INPUT, &mean, &deviation)
}

/// Makes the configuration state how a network of pictures scales bytes, unless it already does.
pub(crate) fn describe(network: &Network, config: &mut Config) -> Result<()> {
    let input = &network.graph.wiring.inputs[0];
    let own = match input.bytes.as_ref().filter(|_| input.name == INPUT) {
        None => return Ok(()),
        Some(ByteMeaning::Numbers) => Statistics { mean: vec![0.0], deviation: vec![1.0 / 255.0] },
        Some(ByteMeaning::Pixels(scaling)) => {
            Statistics { mean: scaling.mean().to_vec(), deviation: scaling.deviation().to_vec() }
        }
    };
    if own == Statistics::of(config)? {
        return Ok(());
    }
    let colours = input.example.sample[0];
    let for_each_colour = |values: Vec<f32>| values.repeat(colours / values.len());
    let mut settings = settings(config)?;
    settings.set("mean", for_each_colour(own.mean));
    settings.set("std", for_each_colour(own.deviation));
    if config.has(SECTION) {
        config.set(SECTION, settings);
    } else {
        *config = settings;
    }
    Ok(())
}
