//! The registry of records, by which a model file makes its layers again.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use super::api::layer::{Layer, StoredLayer};
use super::api::layer_record::LayerRecord;
use super::api::record::{Record, TextRecord};
use super::{dense, elementwise, formula, image, index, norm, reduce, sequence, shape};
use crate::error::{Error, Result};

/// The records that every process knows. Each is defined beside its layer.
const BUILT_IN: &[Entry] = &[
    Entry::of::<dense::constant::ConstantRecord>(),
    Entry::of::<dense::embedding::EmbeddingRecord>(),
    Entry::of::<dense::linear::LinearRecord>(),
    Entry::of::<dense::lora::LoraLinearRecord>(),
    Entry::of::<dense::matmul::MatmulRecord>(),
    Entry::of::<elementwise::activation::ReluRecord>(),
    Entry::of::<elementwise::activation::LeakyReluRecord>(),
    Entry::of::<elementwise::activation::EluRecord>(),
    Entry::of::<elementwise::activation::SigmoidRecord>(),
    Entry::of::<elementwise::activation::TanhRecord>(),
    Entry::of::<elementwise::activation::GeluRecord>(),
    Entry::of::<elementwise::activation::GeluTanhRecord>(),
    Entry::of::<elementwise::activation::SiluRecord>(),
    Entry::of::<elementwise::activation::SoftplusRecord>(),
    Entry::of::<elementwise::activation::Relu6Record>(),
    Entry::of::<elementwise::activation::HardswishRecord>(),
    Entry::of::<elementwise::arithmetic::AddRecord>(),
    Entry::of::<elementwise::arithmetic::SubRecord>(),
    Entry::of::<elementwise::arithmetic::MulRecord>(),
    Entry::of::<elementwise::arithmetic::DivRecord>(),
    Entry::of::<elementwise::dropout::DropoutRecord>(),
    Entry::of::<elementwise::dropout::Dropout2dRecord>(),
    Entry::of::<elementwise::exponential::ExpRecord>(),
    Entry::of::<elementwise::exponential::LogRecord>(),
    Entry::of::<elementwise::noise::GaussianNoiseRecord>(),
    Entry::of::<elementwise::prelu::PreluRecord>(),
    Entry::of::<elementwise::scale::ScaleRecord>(),
    Entry::of::<elementwise::stop_gradient::StopGradientRecord>(),
    Entry::of::<formula::FormulaRecord>(),
    Entry::of::<image::average_pool::AvgPool1dRecord>(),
    Entry::of::<image::average_pool::AvgPool2dRecord>(),
    Entry::of::<image::average_pool::AdaptiveAvgPool2dRecord>(),
    Entry::of::<image::conv::Conv1dRecord>(),
    Entry::of::<image::conv::Conv2dRecord>(),
    Entry::of::<image::conv::ConvTranspose2dRecord>(),
    Entry::of::<image::grid_positions::GridPositionsRecord>(),
    Entry::of::<image::max_pool::MaxPool1dRecord>(),
    Entry::of::<image::max_pool::MaxPool2dRecord>(),
    Entry::of::<image::pad::PadRecord>(),
    Entry::of::<image::upsample::UpsampleRecord>(),
    Entry::of::<index::gather::GatherRecord>(),
    Entry::of::<index::scatter::ScatterRecord>(),
    Entry::of::<norm::batch_norm::BatchNormRecord>(),
    Entry::of::<norm::group_norm::GroupNormRecord>(),
    Entry::of::<norm::l2_normalize::L2NormalizeRecord>(),
    Entry::of::<norm::layer_norm::LayerNormRecord>(),
    Entry::of::<norm::layer_norm::RmsNormRecord>(),
    Entry::of::<norm::softmax::SoftmaxRecord>(),
    Entry::of::<norm::softmax::LogSoftmaxRecord>(),
    Entry::of::<reduce::cumsum::CumSumRecord>(),
    Entry::of::<reduce::last::LastRecord>(),
    Entry::of::<reduce::max::MaxRecord>(),
    Entry::of::<reduce::mean::MeanRecord>(),
    Entry::of::<reduce::mean::SumRecord>(),
    Entry::of::<sequence::attention::AttentionRecord>(),
    Entry::of::<sequence::position_ids::PositionIdsRecord>(),
    Entry::of::<sequence::positions::LearnedPositionsRecord>(),
    Entry::of::<sequence::positions::SinusoidalPositionsRecord>(),
    Entry::of::<sequence::recurrent::LstmRecord>(),
    Entry::of::<sequence::recurrent::GruRecord>(),
    Entry::of::<sequence::relative_bias::RelativeBiasRecord>(),
    Entry::of::<shape::concat::ConcatRecord>(),
    Entry::of::<shape::dynamic_reshape::DynamicReshapeRecord>(),
    Entry::of::<shape::dynamic_slice::DynamicSliceRecord>(),
    Entry::of::<shape::expand::ExpandRecord>(),
    Entry::of::<shape::flatten::FlattenRecord>(),
    Entry::of::<shape::permute::PermuteRecord>(),
    Entry::of::<shape::reshape::ReshapeRecord>(),
    Entry::of::<shape::slice::SliceRecord>(),
    Entry { name: TextRecord::NAME, construct: construct_from_text },
];

static REGISTERED: RwLock<Registered> =
    RwLock::new(Registered { records: Vec::new(), kinds: BTreeMap::new() });

/// What the program has added to the registry.
struct Registered {
    records: Vec<Entry>,
    /// The constructor for the text of each kind of layer that has no record of its own.
    kinds: BTreeMap<&'static str, TextConstructor>,
}

type TextConstructor = Arc<dyn Fn(&str) -> Result<Box<dyn StoredLayer>> + Send + Sync>;

#[derive(Clone, Copy)]
struct Entry {
    name: &'static str,
    construct: fn(&Record) -> Result<Box<dyn StoredLayer>>,
}

impl Entry {
    const fn of<R: LayerRecord + 'static>() -> Self {
        Self { name: R::NAME, construct: |record| Ok(Box::new(record.read::<R>()?.into_layer()?)) }
    }
}

/// Lets [`Network::load`](crate::Network::load) rebuild the layers that have this record, anywhere in
/// the process. A later call for the same name replaces this one. The name of a built-in layer's
/// record is refused.
pub fn register_record<R: LayerRecord + 'static>() -> Result<()> {
    if BUILT_IN.iter().any(|entry| entry.name == R::NAME) {
        return Err(Error::setting("the name of a record", "one that is not built in", R::NAME));
    }
    let mut registered = REGISTERED.write().unwrap_or_else(PoisonError::into_inner);
    registered.records.retain(|entry| entry.name != R::NAME);
    registered.records.push(Entry::of::<R>());
    Ok(())
}

/// Lets [`Network::load`](crate::Network::load) rebuild the layers of this [`kind`](Layer::kind) that
/// have no [`LayerRecord`], anywhere in the process. A later call for the same kind replaces this one.
///
/// `construct` gets the text that [`Layer::saved_settings`] gave, and the file then fills the layer's
/// parameters. That text comes from a file, so return an error where it makes no sense.
pub fn register<L: Layer + Clone>(
    kind: &'static str,
    construct: impl Fn(&str) -> Result<L> + Send + Sync + 'static,
) {
    let boxed: TextConstructor = Arc::new(move |settings| Ok(Box::new(construct(settings)?)));
    REGISTERED.write().unwrap_or_else(PoisonError::into_inner).kinds.insert(kind, boxed);
}

/// Makes the layer of this name, with its parameters declared but not allocated, whatever sizes the
/// record claims.
pub(crate) fn construct(record: &Record, name: &str) -> Result<Box<dyn StoredLayer>> {
    find(record.name()).and_then(|entry| (entry.construct)(record)).map_err(|error| {
        match TextRecord::of(record) {
            Some(text) => error.within(format_args!("layer `{name}` ({})", text.kind)),
            None => error.within(format_args!("layer `{name}`")),
        }
    })
}

fn find(name: &str) -> Result<Entry> {
    let registered = REGISTERED.read().unwrap_or_else(PoisonError::into_inner);
    let entries = || BUILT_IN.iter().chain(&registered.records);
    entries().find(|entry| entry.name == name).copied().ok_or_else(|| {
        let known: Vec<_> = entries().map(|entry| format!("`{}`", entry.name)).collect();
        Error::invalid(format!(
            "its record `{name}` needs a call of `layer::register_record`, or is damaged, or from a \
             newer gemmnet: expected one of {}",
            known.join(", ")
        ))
    })
}

fn construct_from_text(record: &Record) -> Result<Box<dyn StoredLayer>> {
    let TextRecord { kind, settings } = record.read()?;
    // The constructor may itself register a layer, so it runs without the lock.
    let constructor =
        REGISTERED.read().unwrap_or_else(PoisonError::into_inner).kinds.get(&*kind).cloned();
    let Some(constructor) = constructor else {
        return Err(Error::invalid(
            "it is not built in: call `layer::register` first, \
             or build the network in code, then call `load_weights`",
        ));
    };
    let layer = constructor(&settings)?;
    if layer.kind() != kind {
        return Err(Error::invalid(format!("its constructor makes the kind {}", layer.kind())));
    }
    Ok(layer)
}
