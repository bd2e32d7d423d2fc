//! An encoder as the JSON in a model file's metadata.

use serde::{Deserialize, Serialize};

use super::column::{Coding, Column};
use super::encoder::Encoder;
use super::report::{Findings, Report};
use super::schema::Missing;
use crate::error::{Error, Result};

/// The version of [`Saved`]. Every later release must go on reading every version.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    features: Vec<Column>,
    target: Column,
    missing: Missing,
    file_columns: usize,
    has_header: bool,
    report: Findings,
}

impl Encoder {
    pub(super) fn to_json(&self) -> Result<String> {
        let Self { features, target, missing, file_columns, has_header, report } = self.clone();
        let (features, report) = (features.to_vec(), report.0);
        let saved =
            Saved { version: VERSION, features, target, missing, file_columns, has_header, report };
        serde_json::to_string(&saved).map_err(Error::other)
    }

    pub(super) fn from_json(json: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |cause| format!("its table encoder is damaged: {cause}");
        let Versioned { version } = serde_json::from_str(json).map_err(damaged)?;
        if version != VERSION {
            return Err(format!(
                "its table encoder has version {version}, and this release reads version {VERSION}"
            ));
        }
        let Saved { features, target, missing, file_columns, has_header, report, .. } =
            serde_json::from_str(json).map_err(damaged)?;
        let is_sound = |column: &Column| {
            column.position < file_columns
                && match &column.coding {
                    Coding::Numeric(scale) => scale.deviation > 0.0,
                    Coding::Categorical(vocabulary) => vocabulary.len() > 0,
                }
        };
        let is_sound_feature =
            |column: &Column| is_sound(column) && column.position != target.position;
        if features.is_empty()
            || !features.iter().all(is_sound_feature)
            || !is_sound(&target)
            || target.flags_missing
        {
            return Err("its table encoder is damaged: a column is out of range".to_owned());
        }
        Ok(Self {
            features: features.into(),
            target,
            missing,
            file_columns,
            has_header,
            report: Report(report),
        })
    }
}
