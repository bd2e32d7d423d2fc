//! Tuning low-rank adapters in place of a model's weights.

use super::recipe::Tuning;
use crate::error::{Error, Result};
use crate::models;
use crate::network::{Lora, Network};

/// Adapters start from nothing, and so take a higher rate than published weights do.
const LEARNING_RATE: f32 = 5e-4;

impl Tuning<'_> {
    /// Trains these adapters and any new head, and leaves the published weights alone. The default rate
    /// is then 5·10⁻⁴. A checkpoint holds only what trains, and the task saves as a folder of PEFT's.
    ///
    /// A model that is itself an adapter's folder goes on with the adapters that it has.
    pub fn lora(mut self, lora: Lora) -> Self {
        self.lora = Some(lora);
        self
    }

    /// Gives a network the adapters that were asked for, and the tuning the settings that suit any.
    pub(super) fn adapt(&mut self, network: &mut Network) -> Result<()> {
        if let Some(mut lora) = self.lora.take() {
            if network.has_adapters() {
                let problem = "the model has adapters already: merge them, or tune without `lora`";
                return Err(Error::invalid(problem));
            }
            lora.seed.get_or_insert(self.seed);
            network.add_adapters(&lora)?;
            models::thaw_classifier(network)?;
        }
        if network.has_adapters() {
            if !self.has_own_learning_rate {
                self.learning_rate = LEARNING_RATE;
            }
            self.adjustments.insert(0, Box::new(|trainer| trainer.checkpoint_without_frozen()));
        }
        Ok(())
    }
}
