//! An encoder is saved as JSON in a model file's metadata.

use serde::{Deserialize, Serialize};

use super::binding::Codebook;
use super::encoder::Encoder;
use super::variable::{Coding, Variable};
use crate::error::{Error, Result};
use crate::table::read::missing::Missing;
use crate::table::report::{Findings, Report};

/// This version of [`Saved`] is written. Every later release must go on reading every version.
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    features: Vec<Variable>,
    target: Variable,
    missing: Missing,
    file_columns: usize,
    has_header: bool,
    report: Findings,
}

impl Encoder {
    pub(in crate::table) fn to_json(&self) -> Result<String> {
        let Codebook { features, target, missing, file_columns, has_header } =
            self.codebook.clone();
        let features = features.to_vec();
        let report = self.report.0.clone();
        let saved =
            Saved { version: VERSION, features, target, missing, file_columns, has_header, report };
        serde_json::to_string(&saved).map_err(Error::other)
    }

    pub(in crate::table) fn from_json(json: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |cause| format!("its table encoder is damaged: {cause}");
        let Versioned { version } = serde_json::from_str(json).map_err(damaged)?;
        if !(1..=VERSION).contains(&version) {
            return Err(format!(
                "its table encoder has version {version}, and this release reads up to version {VERSION}"
            ));
        }
        let Saved { features, target, missing, file_columns, has_header, report, .. } =
            serde_json::from_str(json).map_err(damaged)?;
        let is_sound = |variable: &Variable| {
            variable.position < file_columns
                && variable.scale().is_none_or(|scale| scale.deviation > 0.0)
                && variable.categories().is_none_or(|categories| !categories.is_empty())
                && variable.bins.as_ref().is_none_or(|bins| bins.are_sound())
        };
        let is_sound_feature =
            |feature: &Variable| is_sound(feature) && feature.position != target.position;
        let is_sound_target = is_sound(&target)
            && matches!(target.coding, Coding::Numeric(_) | Coding::Categorical(_))
            && !target.flags_missing
            && target.bins.is_none();
        if features.is_empty() || !features.iter().all(is_sound_feature) || !is_sound_target {
            return Err("its table encoder is damaged: a column is out of range".to_owned());
        }
        let features = features.into();
        let codebook = Codebook { features, target, missing, file_columns, has_header };
        Ok(Self { codebook, report: Report(report) })
    }
}
