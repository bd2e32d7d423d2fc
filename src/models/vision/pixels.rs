//! How a model of pictures scales its pixels, as its files say.

use super::processor_class::ProcessorClass;
use crate::array::ByteMeaning;
use crate::error::Result;
use crate::models::files::config::Config;
use crate::models::files::side_files::{PREPROCESSOR_CONFIG, SideFiles};
use crate::network::Network;

pub(crate) const INPUT: &str = "pixel_values";
/// timm keeps the settings for pictures under this key. Older files have them at the top.
const SECTION: &str = "pretrained_cfg";
const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const IMAGENET_DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// The settings that describe a model's pictures.
pub(crate) enum Settings {
    /// They are a part of `config.json`.
    Timm(Config),
    /// They are `preprocessor_config.json`.
    Transformers(Config),
}

impl Settings {
    /// Returns nothing for a model from transformers that lacks its file.
    pub fn of(config: &Config, files: &SideFiles) -> Result<Option<Self>> {
        if config.has(SECTION) {
            return Ok(Some(Self::Timm(config.section(SECTION)?)));
        }
        if config.has("architecture") || !config.has("model_type") {
            return Ok(Some(Self::Timm(config.clone())));
        }
        let settings = files.has(PREPROCESSOR_CONFIG).then(|| files.config(PREPROCESSOR_CONFIG));
        Ok(settings.transpose()?.map(Self::Transformers))
    }

    /// Reads the statistics, for a model of so many colours that has this `config.json`.
    pub fn statistics(&self, model: &Config, colours: usize) -> Result<Statistics> {
        match self {
            Self::Timm(settings) => Statistics::of_timm(settings),
            Self::Transformers(settings) => Statistics::of_transformers(settings, model, colours),
        }
    }
}

/// The mean and the deviation of each colour, for pixels from 0 to 1.
#[derive(PartialEq)]
pub(crate) struct Statistics {
    pub mean: Vec<f32>,
    pub deviation: Vec<f32>,
}

impl Statistics {
    fn of_timm(settings: &Config) -> Result<Self> {
        let are_finite = |values: &Vec<f32>| values.iter().all(|value| value.is_finite());
        let are_positive = |values: &Vec<f32>| values.iter().copied().all(is_positive);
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

    /// transformers computes `(byte · rescale_factor − image_mean) / image_std`.
    fn of_transformers(settings: &Config, model: &Config, colours: usize) -> Result<Self> {
        let mut settings = settings.clone();
        if settings.get("do_normalize")? == Some(false) {
            settings.set("image_mean", 0.0);
            settings.set("image_std", 1.0);
        }
        // A file that states both needs no class that is known here.
        if !settings.has("image_mean") || !settings.has("image_std") {
            settings = ProcessorClass::of(&settings, model)?.with_defaults(&settings);
        }
        let factor = match settings.get("do_rescale")? {
            Some(false) => 1.0,
            _ => settings.checked("rescale_factor", 1.0 / 255.0, "above 0", |&x: &f64| x > 0.0)?,
        };
        let read = |key: &str, expected: &str, passes: fn(f32) -> bool| {
            let values: Vec<f64> = match settings.get(key) {
                Ok(Some(one)) => vec![one; colours],
                _ => settings.get(key)?.unwrap_or_default(),
            };
            let values =
                Vec::from_iter(values.iter().map(|value| (value / (255.0 * factor)) as f32));
            if values.len() == colours && values.iter().copied().all(passes) {
                return Ok(values);
            }
            let problem = format!("`{key}` must be {expected} for each of {colours} colours");
            Err(settings.wrong(problem))
        };
        Ok(Self {
            mean: read("image_mean", "a finite number", f32::is_finite)?,
            deviation: read("image_std", "a number above 0", is_positive)?,
        })
    }
}

fn is_positive(value: f32) -> bool {
    value.is_normal() && value > 0.0
}

/// Lets a network of pictures scale bytes as its files say.
pub(crate) fn restore(config: &Config, files: &SideFiles, network: &mut Network) -> Result<()> {
    let input = &network.graph.wiring.inputs[0];
    if input.name != INPUT {
        return Ok(());
    }
    let Some(settings) = Settings::of(config, files)? else { return Ok(()) };
    let colours = input.example.sample[0];
    let Statistics { mean, deviation } = settings.statistics(config, colours)?;
    // timm keeps ImageNet's three colours in a model that it has adapted to another number of them.
    if mean.len() != deviation.len() || ![1, colours].contains(&mean.len()) {
        return Ok(());
    }
    network.set_pixel_scaling(INPUT, &mean, &deviation)
}

/// Makes the files state how a network of pictures scales bytes, unless they already do.
pub(crate) fn describe(
    network: &Network,
    config: &mut Config,
    files: &mut SideFiles,
) -> Result<()> {
    let input = &network.graph.wiring.inputs[0];
    let own = match input.bytes.as_ref().filter(|_| input.name == INPUT) {
        None => return Ok(()),
        Some(ByteMeaning::Numbers) => Statistics { mean: vec![0.0], deviation: vec![1.0 / 255.0] },
        Some(ByteMeaning::Pixels(scaling)) => {
            Statistics { mean: scaling.mean().to_vec(), deviation: scaling.deviation().to_vec() }
        }
    };
    let colours = input.example.sample[0];
    let settings = Settings::of(config, files)?;
    if let Some(settings) = &settings
        && own == settings.statistics(config, colours)?
    {
        return Ok(());
    }
    let for_each_colour = |values: Vec<f32>| values.repeat(colours / values.len());
    let mean = for_each_colour(own.mean);
    let deviation = for_each_colour(own.deviation);
    let Some(Settings::Timm(mut settings)) = settings else {
        return files.edit(PREPROCESSOR_CONFIG, |settings| {
            // Their defaults scale bytes to 1, and then normalise them.
            settings.remove(&["do_rescale", "rescale_factor", "do_normalize"]);
            settings.set("image_mean", mean);
            settings.set("image_std", deviation);
        });
    };
    settings.set("mean", mean);
    settings.set("std", deviation);
    if config.has(SECTION) {
        config.set(SECTION, settings);
    } else {
        *config = settings;
    }
    Ok(())
}
