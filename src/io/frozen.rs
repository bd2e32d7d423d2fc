//! Frozen parameters that a checkpoint leaves out. It keeps their checksums, so that a run goes on only
//! over the same values.

use std::collections::BTreeMap;

use super::checksum::Checksum;
use super::reader::TensorFile;
use super::schema::FROZEN_KEY;
use super::writer::{Tensor, TensorFileWriter};
use crate::error::{Error, Result};
use crate::network::Network;
use crate::optim::State;
use crate::param::Param;

/// The key is the name of a parameter that the file lacks.
pub(super) type Checksums = BTreeMap<String, String>;

impl TensorFileWriter<'_> {
    /// Takes out the parameters that are frozen and that this optimizer has never moved.
    pub fn leave_out_frozen(&mut self, network: &Network, optimizer: &State) -> Result<()> {
        let mut checksums = Checksums::new();
        for (index, (name, param)) in network.params().enumerate() {
            let has_moved = optimizer.param_states.get(index).is_some_and(|own| own.steps > 0);
            if param.is_frozen() && !has_moved {
                self.remove(name);
                checksums.insert(name.to_owned(), checksum(name, param)?);
            }
        }
        if checksums.is_empty() { Ok(()) } else { self.add_record(FROZEN_KEY, &checksums) }
    }
}

impl TensorFile<'_> {
    /// Returns the parameters that the file leaves out, once the network is seen to have their values.
    pub(super) fn left_to(&self, network: &Network) -> Result<Checksums> {
        let checksums: Checksums = self.record(FROZEN_KEY)?.unwrap_or_default();
        for (name, param) in network.params() {
            if let Some(saved) = checksums.get(name)
                && *saved != checksum(name, param)?
            {
                return Err(self.wrong(format_args!(
                    "this checkpoint leaves out frozen weights, and was trained over other values of \
                     `{name}`: start from the same model, or use another file"
                )));
            }
        }
        Ok(checksums)
    }

    /// Refuses a file that is no whole network.
    pub(super) fn check_whole(&self) -> Result<()> {
        match self.record::<Checksums>(FROZEN_KEY)? {
            Some(_) => Err(self.wrong(
                "this checkpoint leaves out frozen weights: build the network that it was trained \
                 from, then call `load_weights`",
            )),
            None => Ok(()),
        }
    }
}

fn checksum(name: &str, param: &Param) -> Result<String> {
    let mut checksum = Checksum::of_metadata(&BTreeMap::new());
    Tensor::widened(name, param)?.write(&mut checksum).map_err(Error::other)?;
    Ok(checksum.finish())
}
