//! Replacing a Linear by two thin ones.

use ndarray::{Axis, s};
use ndarray_linalg::{JobSvd, SVDDCInto};

use super::Network;
use crate::array::{RowSelection, check_finite};
use crate::blas::{Permit, check_library};
use crate::error::{Error, Result};
use crate::graph::place_of;
use crate::layer::{BIAS, Layer, Linear, WEIGHT};

impl Network {
    /// Replaces the Linear named `layer` by `layer.0`, from its inputs to `rank` features, and
    /// `layer.1`, from those to its outputs: the names that an `nn.Sequential` of the two would give.
    ///
    /// Their product is the closest matrix of that rank to the weight, by its singular value
    /// decomposition. The result is their distance as a share of the weight's Frobenius norm. The
    /// network gets smaller and faster if `rank` is below `in · out / (in + out)`. To train it
    /// further, use a new optimizer.
    ///
    /// ```
    /// let mut net = gemmnet::Network::mlp(&[784, 256, 10]).build()?;
    /// let error = net.factorize("0", 32)?;
    /// assert!(error < 1.0);
    /// assert_eq!(net.param("0.0.weight")?.shape(), [32, 784]);
    /// assert_eq!(net.param("0.1.weight")?.shape(), [256, 32]);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn factorize(&mut self, layer: &str, rank: usize) -> Result<f64> {
        let layers = &self.graph.layers;
        let index = place_of("layer", layer, layers.iter().map(|named| &named.name))?;
        let named = &layers[index];
        let linear = named.as_a::<Linear>().ok_or_else(|| {
            Error::invalid(format!("{named} cannot be factorized: only a Linear can"))
        })?;
        let (factors, error) = factors(linear, rank).map_err(|error| error.within(named))?;
        let [down, up] = factors;
        self.rewrite(|graph, node| {
            if graph.layer_name(node) != Some(layer) {
                return Ok(None);
            }
            let thin = graph.add(&format!("{layer}.0"), down.clone(), &graph.inputs(node))?;
            graph.add(&format!("{layer}.1"), up.clone(), &[thin]).map(Some)
        })?;
        Ok(error)
    }
}

/// `W ≈ (U·√Σ)·(√Σ·Vᵀ)`. Factors of equal scale can be trained further at one learning rate.
fn factors(linear: &Linear, rank: usize) -> Result<([Linear; 2], f64)> {
    let weight = &linear.params()[WEIGHT];
    let bias = linear.params().get(BIAS);
    let full_rank = linear.inputs.min(linear.outputs);
    if !(1..=full_rank).contains(&rank) {
        return Err(Error::setting("rank", format!("from 1 to {full_rank}"), rank));
    }
    let mut row_major = weight.clone();
    row_major.store_row_major()?;
    check_finite("weight", &RowSelection::Span(0..linear.outputs), row_major.values())?;

    check_library()?;
    let exact = row_major.value().mapv(f64::from);
    let decomposition = Permit::hold(|| exact.svddc_into(JobSvd::Some)).map_err(Error::other)?;
    let (Some(u), singular, Some(vt)) = decomposition else {
        unreachable!("both sets of vectors were asked for");
    };
    let roots = singular.slice(s![..rank]).sqrt();
    let down = &vt.slice(s![..rank, ..]) * &roots.view().insert_axis(Axis(1));
    let up = &u.slice(s![.., ..rank]) * &roots;

    let first = Linear::new(linear.inputs, rank).no_bias();
    let second = Linear::new(rank, linear.outputs);
    let mut pair = [first, second.with_bias(bias.is_some())];
    for (factor, values) in pair.iter_mut().zip([down, up]) {
        let param = &mut factor.params_mut()[WEIGHT];
        param.set(&values)?;
        param.frozen = weight.frozen;
        param.learning_rate_multiplier = weight.learning_rate_multiplier;
        param.decay_multiplier = weight.decay_multiplier;
    }
    if let Some(bias) = bias {
        pair[1].params_mut()[BIAS] = bias.clone();
    }
    let lost = singular.slice(s![rank..]).pow2().sum();
    let all = singular.pow2().sum();
    Ok((pair, if lost == 0.0 { 0.0 } else { (lost / all).sqrt() }))
}

#[cfg(test)]
mod tests {
    use super::Network;

    #[test]
    fn attachments_survive() {
        let mut net = Network::mlp(&[4, 3]).build().unwrap();
        net.attachments.insert("key".to_owned(), "value".to_owned());
        net.factorize("0", 2).unwrap();
        assert_eq!(net.attachments["key"], "value");
    }
}
