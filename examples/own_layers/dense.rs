//! A layer that is a matrix product: the twin of the built-in `Linear`.

use gemmnet::blas::Transpose::{NoTrans, Trans};
use gemmnet::blas::{Matrix, Product};
use gemmnet::layer::{
    AxisEffect, Backward, BackwardReads, Forward, Layer, LayerRecord, Param, Properties, Record,
    Stepping,
};
use gemmnet::onnx::{OnnxOperands, Program};
use gemmnet::{Error, Init, Result, Shape};
use serde::{Deserialize, Serialize};

const WEIGHT: usize = 0;
const BIAS: usize = 1;

/// `Y = X·Wᵀ + b` on the last axis.
#[derive(Clone)]
pub struct Dense {
    sizes: DenseRecord,
    params: [Param; 2],
}

/// What a model file keeps of a [`Dense`] beside its weights.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DenseRecord {
    inputs: usize,
    outputs: usize,
}

impl LayerRecord for DenseRecord {
    const NAME: &'static str = "own_layers.dense";

    fn into_layer(self) -> Result<impl Layer + Clone> {
        Ok(Dense::new(self.inputs, self.outputs))
    }
}

impl Dense {
    pub fn new(inputs: usize, outputs: usize) -> Self {
        let weight = Param::new("weight", &[outputs, inputs], Init::PyTorch);
        let bias = Param::new("bias", &[outputs], Init::Uniform((inputs as f32).sqrt().recip()));
        Self { sizes: DenseRecord { inputs, outputs }, params: [weight, bias] }
    }

    /// `dW = dYᵀ·X`
    fn weight_gradient<'a>(dy: Matrix<'a>, x: Matrix<'a>) -> Product<'a> {
        Product::new(Trans, NoTrans, dy, x)
    }
}

impl Layer for Dense {
    fn kind(&self) -> &'static str {
        "Dense"
    }

    fn output_shape(&self, inputs: &[Shape]) -> Result<Shape> {
        let DenseRecord { inputs: width, outputs } = self.sizes;
        match inputs {
            [x] if x.len() > 1 && x.last() == Some(&width) => x.with_extent(x.len() - 1, outputs),
            _ => Err(Error::shape("input", format!("(B, …, {width})"), format!("{inputs:?}"))),
        }
    }

    fn forward(&self, pass: &mut Forward<'_>) -> Result<()> {
        let x = pass.node.input(0).matrix();
        let product = Product::new(NoTrans, Trans, x, self.params[WEIGHT].factor());
        let bias = self.params[BIAS].values();
        pass.write_tiles(product, |tile, y| tile.write_with_bias(bias, y))
    }

    fn backward(&self, pass: &mut Backward<'_>) -> Result<()> {
        let parallel = pass.parallel();
        let dy = Matrix::new(pass.output_gradient, pass.output.shape.matrix());
        if let Some(db) = pass.sinks.param(BIAS) {
            parallel.add_rows(db.into_sum(), pass.output_gradient);
        }
        if let Some(dw) = pass.sinks.param(WEIGHT) {
            parallel.multiply(Self::weight_gradient(dy, pass.node.input(0).matrix()), dw)?;
        }
        if let Some(dx) = pass.sinks.input(0) {
            // dX = dY·W
            let product = Product::new(NoTrans, NoTrans, dy, self.params[WEIGHT].factor());
            parallel.multiply(product, dx)?;
        }
        Ok(())
    }

    fn params(&self) -> &[Param] {
        &self.params
    }

    fn params_mut(&mut self) -> &mut [Param] {
        &mut self.params
    }

    fn multiplications(&self, inputs: &[Shape]) -> u64 {
        (inputs[0].elements() as u64).saturating_mul(self.sizes.outputs as u64)
    }

    fn keeps_rows_apart(&self) -> bool {
        true
    }

    fn properties(&self) -> Properties<'_> {
        Properties::new()
            .axes(AxisEffect::MakesFeatures)
            .backward_reads(BackwardReads::of_product(&self.params[WEIGHT]))
            .takes_epilogue()
            .weight_gradient(Self::weight_gradient)
    }

    fn stepping(&self, inputs: &[Shape]) -> Stepping {
        Stepping::along_last_axis(inputs)
    }

    fn record(&self) -> Result<Record> {
        Record::new(&self.sizes)
    }

    fn export(&self, onnx: &mut Program, node: &OnnxOperands<'_>) -> Result<String> {
        let weight = onnx.transposed(node.params[WEIGHT], 2);
        let product = onnx.op("MatMul", &[node.inputs[0], &weight]);
        Ok(onnx.op("Add", &[&product, node.params[BIAS]]))
    }

    fn prepare_for_serving(&mut self) -> Result<()> {
        self.params[WEIGHT].store_column_major()
    }
}
