//! A Linear with a low-rank adapter beside its weight (Hu et al., 2021).

use std::mem::swap;

use serde::{Deserialize, Serialize};

use super::linear::Linear;
use crate::array::Shape;
use crate::blas::Transpose::{NoTrans, Trans};
use crate::blas::{Matrix, Product};
use crate::error::{Result, require};
use crate::kernels::map_in_place;
use crate::layer::{
    AxisEffect, BIAS, Backward, BackwardReads, Buffer, Dropout, Forward, Layer, Operands, Param,
    Properties, Record, Scratch, Stepping, WEIGHT, basics, is_default, record, rows_of_features,
};
use crate::memory::aligned;
use crate::onnx::{OnnxOperands, Program};
use crate::param::Init;
use crate::threads::Threads;

/// The name of the factor `A`, which is (rank, in).
pub(crate) const DOWN: &str = "lora_A.weight";
/// The name of the factor `B`, which is (out, rank).
pub(crate) const UP: &str = "lora_B.weight";

/// The settings of one layer's adapter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AdapterSettings {
    pub rank: usize,
    pub alpha: f32,
    /// Whether `alpha` is divided by the root of the rank, and not by the rank.
    pub is_rank_stabilized: bool,
    pub dropout: f32,
}

impl AdapterSettings {
    pub fn check(&self) -> Result<()> {
        require::at_least_one("an adapter's rank", self.rank)?;
        require::positive("an adapter's alpha", self.alpha)?;
        require::below_one("an adapter's dropout", self.dropout)
    }

    fn scale(&self) -> f32 {
        let rank = self.rank as f64;
        let divisor = if self.is_rank_stabilized { rank.sqrt() } else { rank };
        (f64::from(self.alpha) / divisor) as f32
    }

    /// Declares `A` and `B` for a Linear. `B` starts at zero, so a new adapter changes no result.
    pub fn factors(&self, linear: &Linear) -> Factors {
        Factors {
            down: Param::new(DOWN, &[self.rank, linear.inputs], Init::PyTorch),
            up: Param::new(UP, &[linear.outputs, self.rank], Init::Constant(0.0)),
        }
    }
}

/// The two thin matrices of an adapter.
pub(crate) struct Factors {
    pub down: Param,
    pub up: Param,
}

/// `Z = X·Wᵀ + b + H·Bᵀ`, where `H = scale · dropout(X)·Aᵀ`.
///
/// It is one layer so that both products add into one output, and both gradients into one input's.
#[derive(Clone, Debug)]
pub(crate) struct LoraLinear {
    /// The Linear that was adapted. Its own parameters have no values.
    plain: Linear,
    pub settings: AdapterSettings,
    /// The Linear's parameters, then `A`, then `B`.
    params: Vec<Param>,
}

impl LoraLinear {
    /// Moves the parameters out of a Linear, without copying them.
    pub fn around(linear: &mut Linear, settings: AdapterSettings, factors: Factors) -> Self {
        let declare = |param: &Param| Param::new(param.name(), param.shape(), param.init);
        let mut params: Vec<_> = linear.params().iter().map(declare).collect();
        params.swap_with_slice(linear.params_mut());
        params.extend([factors.down, factors.up]);
        Self { plain: linear.clone(), settings, params }
    }

    /// Moves the parameters back into a Linear, without the adapter.
    pub fn take_linear(&mut self) -> Linear {
        let mut linear = self.plain.clone();
        for (to, from) in linear.params_mut().iter_mut().zip(&mut self.params) {
            swap(to, from);
        }
        linear
    }

    /// Adds `scale · B·A` to the weight and sets `B` to zero, which leaves the results as they are.
    pub fn fold(&mut self) -> Result<()> {
        let scale = self.settings.scale();
        let down_place = self.down_place();
        let (own, factors) = self.params.split_at_mut(down_place);
        let [down, up] = factors else { unreachable!("an adapter has two factors") };
        let mut scaled = aligned::copy(up.value())?;
        scaled *= scale;
        let scaled = Matrix::from_view(scaled.view()).expect("it is row-major");
        own[WEIGHT].store_row_major()?;
        let weight = own[WEIGHT].value_mut().into_slice().expect("it is row-major");
        Product::new(NoTrans, NoTrans, scaled, down.factor()).write(Threads::ONE, 1.0, weight)?;
        up.value_mut().fill(0.0);
        Ok(())
    }

    /// Returns the parameters that the Linear had.
    pub fn own_params(&self) -> &[Param] {
        &self.params[..self.down_place()]
    }

    /// Returns `A` and `B`.
    pub fn factors(&self) -> &[Param] {
        &self.params[self.down_place()..]
    }

    fn down_place(&self) -> usize {
        self.params.len() - 2
    }

    fn up_place(&self) -> usize {
        self.params.len() - 1
    }

    fn dropout(&self, node: &Operands<'_>) -> Option<Dropout> {
        let probability = self.settings.dropout;
        (node.mode.training && probability > 0.0).then(|| Dropout::new(probability))
    }

    /// Returns `dropout(X)`. Its mask is the same forward and backward, so it is not kept.
    fn dropped<'a>(&self, node: &Operands<'a>, scratch: &'a mut Buffer) -> Result<Matrix<'a>> {
        let x = node.input(0);
        let Some(dropout) = self.dropout(node) else { return Ok(x.matrix()) };
        let dropped = scratch.resize(x.values.len(), "an adapter's input")?;
        dropout.mask(node, (&mut *dropped).into(), x.values);
        Ok(Matrix::new(dropped, x.shape.matrix()))
    }

    /// Computes `scale · product`, which has a column for each rank.
    fn thin<'a>(
        &self,
        node: &Operands<'_>,
        product: Product<'_>,
        to: &'a mut Buffer,
    ) -> Result<Matrix<'a>> {
        let (rows, rank) = product.dim();
        let values = to.resize(rows.saturating_mul(rank), "an adapter's features")?;
        node.parallel().multiply(product, &mut *values)?;
        let scale = self.settings.scale();
        map_in_place(values, move |value| value * scale);
        Ok(Matrix::new(values, (rows, rank)))
    }
}

impl Layer for LoraLinear {
    basics!("LoraLinear", params);

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        self.settings.check()?;
        let x = rows_of_features(inputs, Some(self.plain.inputs))?;
        x.with_extent(x.len() - 1, self.plain.outputs)
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let node = pass.node;
        let down = self.params[self.down_place()].factor();
        let up = self.params[self.up_place()].factor();
        let bias = self.own_params().get(BIAS).map(Param::values);

        // H = scale · dropout(X)·Aᵀ
        let dropped = self.dropped(&node, &mut pass.scratch.work[0])?;
        let h = self.thin(&node, Product::new(NoTrans, Trans, dropped, down), pass.saved)?;
        // Z = H·Bᵀ + b
        let update = Product::new(NoTrans, Trans, h, up);
        node.parallel().for_tiles(update, pass.output, None, |tile, z, _| match bias {
            Some(bias) => tile.write_with_bias(bias, z),
            None => tile.write(0.0, z),
        })?;
        // Z += X·Wᵀ comes last, so that an epilogue follows it.
        let weight = self.params[WEIGHT].factor();
        let product = Product::new(NoTrans, Trans, node.input(0).matrix(), weight);
        pass.write_tiles(product, |tile, z| tile.write(1.0, z))
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let node = pass.node;
        let parallel = pass.parallel();
        if self.own_params().len() > BIAS
            && let Some(db) = pass.sinks.param(BIAS)
        {
            parallel.add_rows(db.into_sum(), pass.output_gradient);
        }
        Linear::backward_with(pass, self.params[WEIGHT].factor(), |sinks| sinks.param(WEIGHT))?;

        let down = self.params[self.down_place()].factor();
        let up = self.params[self.up_place()].factor();
        let dz = Matrix::new(pass.output_gradient, pass.output.shape.matrix());
        let Scratch { work: [wide, thin, _], .. } = &mut *pass.scratch;
        // dB = dZᵀ·H
        if let Some(sink) = pass.sinks.param(self.up_place()) {
            let h = Matrix::new(pass.saved.values(), (dz.dim().0, self.settings.rank));
            parallel.multiply(Product::new(Trans, NoTrans, dz, h), sink)?;
        }
        // G = scale · dZ·B
        let g = self.thin(&node, Product::new(NoTrans, NoTrans, dz, up), thin)?;
        // dA = Gᵀ·dropout(X)
        if let Some(sink) = pass.sinks.param(self.down_place()) {
            parallel.multiply(Product::new(Trans, NoTrans, g, self.dropped(&node, wide)?), sink)?;
        }
        // dX += dropout(G·A)
        let Some(dx) = pass.sinks.input(0) else { return Ok(()) };
        let product = Product::new(NoTrans, NoTrans, g, down);
        let Some(dropout) = self.dropout(&node) else { return parallel.multiply(product, dx) };
        let undropped = wide.resize(dx.values.len(), "the gradient of an adapter's input")?;
        parallel.multiply(product, &mut *undropped)?;
        dropout.mask(&node, dx, undropped);
        Ok(())
    }

    fn multiplications(&self, inputs: &[Shape]) -> u64 {
        let rows = inputs.first().map_or(0, |x| x.matrix().0) as u64;
        let widths = self.plain.inputs.saturating_add(self.plain.outputs) as u64;
        let adapter = rows.saturating_mul(widths).saturating_mul(self.settings.rank as u64);
        self.plain.multiplications(inputs).saturating_add(adapter)
    }

    fn properties(&self) -> Properties<'_> {
        let reads = match self.params[self.down_place()].is_frozen() {
            true => BackwardReads::of_product(&self.params[WEIGHT]),
            false => BackwardReads::Inputs,
        };
        Properties::new().axes(AxisEffect::MakesFeatures).backward_reads(reads).takes_epilogue()
    }

    fn stepping(&self, _inputs: &[Shape]) -> Stepping {
        Stepping::Alone
    }

    fn record(&self) -> Result<Record> {
        let prefix = self.params[WEIGHT].name().strip_suffix("weight").unwrap_or_default();
        Record::new(&LoraLinearRecord {
            inputs: self.plain.inputs,
            outputs: self.plain.outputs,
            bias: self.own_params().len() > BIAS,
            prefix: prefix.to_owned(),
            adapter: self.settings,
        })
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let mut linear = |x: &str, params: &[&str]| {
            let ranks = node.ranks.clone();
            self.plain.export(onnx, &OnnxOperands { inputs: vec![x], ranks, params: params.into() })
        };
        let z = linear(node.inputs[0], &node.params[..self.down_place()])?;
        let h = linear(node.inputs[0], &[node.params[self.down_place()]])?;
        let update = linear(&h, &[node.params[self.up_place()]])?;
        let update = onnx.with_scalar("Mul", &update, self.settings.scale());
        Ok(onnx.op("Add", &[&z, &update]))
    }

    fn prepare_for_serving(&mut self) -> Result<()> {
        // The Linear decides how its weight is served.
        let mut linear = self.take_linear();
        let outcome = linear.prepare_for_serving();
        self.params[..linear.params().len()].swap_with_slice(linear.params_mut());
        outcome
    }
}

record! {
    LoraLinearRecord("lora_linear") {
        inputs: usize,
        outputs: usize,
        bias: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        prefix: String,
        adapter: AdapterSettings,
    } => {
        let mut linear = Linear::new(inputs, outputs).with_bias(bias).prefixed(&prefix);
        let factors = adapter.factors(&linear);
        LoraLinear::around(&mut linear, adapter, factors)
    }
}
