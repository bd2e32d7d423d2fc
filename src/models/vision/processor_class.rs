//! transformers' classes that prepare pictures. They differ mostly in their defaults.

use serde_json::json;

use crate::error::Result;
use crate::models::files::config::Config;

/// Older files name the class under the second key.
const CLASS_KEYS: [&str; 2] = ["image_processor_type", "feature_extractor_type"];
const NAMES: [(&str, ProcessorClass); 4] = [
    ("BitImageProcessor", ProcessorClass::Bit),
    ("ConvNextImageProcessor", ProcessorClass::ConvNext),
    ("DeiTImageProcessor", ProcessorClass::Deit),
    ("ViTImageProcessor", ProcessorClass::Vit),
];
/// A file that names no class has that of its model's type.
const OF_MODEL_TYPES: [(&str, ProcessorClass); 3] = [
    ("dinov2", ProcessorClass::Bit),
    ("resnet", ProcessorClass::ConvNext),
    ("vit", ProcessorClass::Vit),
];

#[derive(Clone, Copy)]
pub(crate) enum ProcessorClass {
    Bit,
    ConvNext,
    Deit,
    Vit,
}

impl ProcessorClass {
    /// Finds the class of `preprocessor_config.json`, given the model's `config.json`.
    pub fn of(settings: &Config, model: &Config) -> Result<Self> {
        for key in CLASS_KEYS {
            if let Some(name) = settings.get::<String>(key)? {
                let name = name.replace("FeatureExtractor", "ImageProcessor");
                let name = name.trim_end_matches("Fast").trim_end_matches("Pil");
                return settings.look_up(key, name, &NAMES);
            }
        }
        let class = model.choice("model_type", &OF_MODEL_TYPES).ok().flatten();
        class.ok_or_else(|| settings.wrong(format_args!("it has no `{}`", CLASS_KEYS[0])))
    }

    /// Returns the settings with the class's defaults for those that are missing.
    pub fn with_defaults(self, settings: &Config) -> Config {
        let defaults = match self {
            Self::Bit => json!({
                "size": {"shortest_edge": 224},
                "default_to_square": false,
                "do_center_crop": true,
                "crop_size": 224,
                "image_mean": [0.48145466, 0.4578275, 0.40821073],
                "image_std": [0.26862954, 0.26130258, 0.27577711],
            }),
            Self::ConvNext => json!({"size": {"shortest_edge": 384}, "default_to_square": false}),
            Self::Deit => json!({"size": [256, 256], "do_center_crop": true, "crop_size": 224}),
            Self::Vit => json!({"size": [224, 224], "resample": 2}),
        };
        let mut settings = settings.clone();
        for (key, value) in defaults.as_object().into_iter().flatten() {
            settings.set_default(key, value.clone());
        }
        settings.set_default("default_to_square", true);
        settings.set_default("resample", 3);
        settings.set_default("image_mean", 0.5);
        settings.set_default("image_std", 0.5);
        settings
    }
}
