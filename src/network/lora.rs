//! Low-rank adapters on a network's Linear layers.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use super::Network;
use crate::error::{Error, Result};
use crate::graph::NamedLayer;
use crate::layer::{AdapterSettings, Factors, Linear, LoraLinear, Param};
use crate::random::{Key, Purpose};

/// Which Linear layers get a low-rank adapter, and of what kind.
///
/// An adapted layer computes `x·Wᵀ + b + (alpha / rank) · dropout(x)·Aᵀ·Bᵀ`. Only the thin matrices `A`
/// and `B` train, so the weights need no gradients and no moments. The defaults are PEFT's.
///
/// ```
/// use gemmnet::{Network, network::Lora};
///
/// let mut net = Network::mlp(&[64, 32, 10]).build()?;
/// net.add_adapters(&Lora::new(4).layers(&["0"]))?;
/// assert!(net.param("0.weight")?.is_frozen());
/// assert_eq!(net.param("0.lora_A.weight")?.shape(), [4, 64]);
/// assert_eq!(net.param("0.lora_B.weight")?.shape(), [32, 4]);
/// # Ok::<(), gemmnet::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lora {
    settings: AdapterSettings,
    layers: Option<Vec<String>>,
    pub(crate) seed: Option<u64>,
}

/// An adapter that is ready to go on a Linear.
pub(crate) struct NewAdapter {
    pub settings: AdapterSettings,
    pub factors: Factors,
}

impl Lora {
    /// Describes adapters of this rank for every Linear but those that give an output, with an `alpha`
    /// of 8 and no dropout.
    pub fn new(rank: usize) -> Self {
        let settings =
            AdapterSettings { rank, alpha: 8.0, is_rank_stabilized: false, dropout: 0.0 };
        Self { settings, layers: None, seed: None }
    }

    /// Chooses the Linear layers that have these names, or whose names end in a dot and one of them.
    /// So `q_proj` chooses that layer of every block.
    pub fn layers(self, names: &[impl AsRef<str>]) -> Self {
        Self { layers: Some(names.iter().map(|name| name.as_ref().to_owned()).collect()), ..self }
    }

    /// Sets the number that, divided by the rank, scales what an adapter adds.
    pub fn alpha(mut self, alpha: f32) -> Self {
        self.settings.alpha = alpha;
        self
    }

    /// Divides `alpha` by the square root of the rank instead, as PEFT's `use_rslora` does.
    pub fn rank_stabilized(mut self) -> Self {
        self.settings.is_rank_stabilized = true;
        self
    }

    /// Drops this share of an adapter's inputs in training. The weight sees them all.
    pub fn dropout(mut self, probability: f32) -> Self {
        self.settings.dropout = probability;
        self
    }

    /// Sets the seed of the first values of `A`, which is 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Returns the place of each chosen layer.
    fn choose(&self, network: &Network) -> Result<BTreeSet<usize>> {
        let layers = &network.graph.layers;
        let linears = (0..layers.len()).filter(|&place| layers[place].is::<Linear>());
        let Some(names) = &self.layers else {
            let wiring = &network.graph.wiring;
            let gives_output = |place: usize| {
                wiring.outputs.iter().any(|output| wiring.nodes[output.node].layer == Some(place))
            };
            return Ok(linears.filter(|&place| !gives_output(place)).collect());
        };
        let mut chosen = BTreeSet::new();
        for name in names {
            let is_named = |named: &&NamedLayer| ends_in(&named.name, name);
            if let Some(named) = layers.iter().filter(is_named).find(|own| own.is::<LoraLinear>()) {
                return Err(Error::invalid(format!("{named} has an adapter already")));
            }
            let found: Vec<_> =
                linears.clone().filter(|&place| is_named(&&layers[place])).collect();
            if found.is_empty() {
                let ends = linears.filter_map(|place| layers[place].name.rsplit('.').next());
                return Err(match layers.iter().find(is_named) {
                    Some(named) => not_adaptable(named),
                    None => Error::unknown_name("Linear layer", name, BTreeSet::from_iter(ends)),
                });
            }
            chosen.extend(found);
        }
        Ok(chosen)
    }
}

impl Network {
    /// Puts an adapter on each Linear that `lora` chooses, as the parameters `NAME.lora_A.weight` and
    /// `NAME.lora_B.weight`. It changes no result until it is trained, and copies no weight.
    ///
    /// A network's first adapters freeze all its other parameters: thaw a new head afterwards. Later calls
    /// can give other layers other settings. To train further, use a new optimizer.
    pub fn add_adapters(&mut self, lora: &Lora) -> Result<()> {
        lora.settings.check()?;
        let mut adapters = BTreeMap::new();
        for place in lora.choose(self)? {
            let named = &self.graph.layers[place];
            let mut factors = lora.settings.factors(named.as_a().expect("it is a Linear"));
            let key = Key::new(lora.seed.unwrap_or(0), Purpose::Adapters).child(place as u64);
            for factor in [&mut factors.down, &mut factors.up] {
                factor.initialize(key).map_err(|error| error.within(named))?;
            }
            adapters.insert(place, NewAdapter { settings: lora.settings, factors });
        }
        if adapters.is_empty() {
            return Err(Error::invalid(
                "no Linear is chosen for an adapter: name some in `layers`",
            ));
        }
        self.attach_adapters(adapters)
    }

    /// Iterates over the names of the layers that have an adapter.
    pub fn adapted_layers(&self) -> impl Iterator<Item = &str> {
        let adapted = self.graph.layers.iter().filter(|named| named.is::<LoraLinear>());
        adapted.map(|named| named.name.as_str())
    }

    /// Adds each adapter to its layer's weight, and removes it. The network then has its old layers and
    /// their speed, and the adapters' results up to rounding. What was frozen stays so.
    pub fn merge_adapters(&mut self) -> Result<()> {
        self.graph.check_params()?;
        let layers = self.graph.layers.iter_mut();
        layers
            .filter_map(|named| (&mut *named.layer as &mut dyn Any).downcast_mut())
            .try_for_each(LoraLinear::fold)?;
        self.remove_adapters()
    }

    /// Removes the adapters and what they have learned, so that others can take their place.
    pub fn remove_adapters(&mut self) -> Result<()> {
        self.graph.check_params()?;
        self.graph.swap_layers(|_, layer| {
            (layer as &mut dyn Any).downcast_mut().map(LoraLinear::take_linear)
        });
        Ok(())
    }

    pub(crate) fn has_adapters(&self) -> bool {
        self.adapted_layers().next().is_some()
    }

    /// Puts adapters on the Linear layers at these places. After an error nothing has changed.
    pub(crate) fn attach_adapters(
        &mut self,
        mut adapters: BTreeMap<usize, NewAdapter>,
    ) -> Result<()> {
        self.graph.check_params()?;
        let taken = BTreeSet::from_iter(self.graph.wiring.param_names.iter());
        for (&place, NewAdapter { factors, .. }) in &adapters {
            for factor in [&factors.down, &factors.up] {
                let name = format!("{}.{}", self.graph.layers[place].name, factor.name());
                if taken.contains(&name) {
                    return Err(Error::invalid(format!("an adapter needs the name `{name}`")));
                }
            }
        }
        if !self.has_adapters() {
            self.graph.params_mut().for_each(|param| param.set_frozen(true));
        }
        self.graph.swap_layers(|place, layer| {
            let NewAdapter { settings, factors } = adapters.remove(&place)?;
            let linear = (layer as &mut dyn Any).downcast_mut()?;
            Some(LoraLinear::around(linear, settings, factors))
        });
        Ok(())
    }
}

impl NamedLayer {
    /// Returns a copy of the layer's parameters, with any adapter added to its weight.
    pub(crate) fn merged_params(&self) -> Result<Vec<Param>> {
        let Some(mut adapted) = self.as_a::<LoraLinear>().cloned() else {
            return Ok(self.layer.params().to_vec());
        };
        adapted.fold()?;
        Ok(adapted.own_params().to_vec())
    }
}

/// Tells whether a name is `end`, or ends in a dot and `end`.
pub(crate) fn ends_in(name: &str, end: &str) -> bool {
    name.strip_suffix(end).is_some_and(|start| start.is_empty() || start.ends_with('.'))
}

pub(crate) fn not_adaptable(named: &NamedLayer) -> Error {
    Error::invalid(format!(
        "{named} cannot take an adapter: only a Linear can, and a tied head is not one"
    ))
}
