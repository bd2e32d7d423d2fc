//! Outputs for new data, in evaluation mode and in the user's units.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayD, ArrayView2, Axis, aview1};

use super::feeds::Port;
use super::results::Predictions;
use super::{Network, Workspace};
use crate::array::AnyArray;
use crate::error::{Error, Result};
use crate::graph::Output;

pub(super) const FITS: &str = "a result holds as many values as its shape";

impl Network {
    /// Returns the output for each example of `x`, flattened to a row. It uses every core.
    ///
    /// `x` may have any strides, number type and number of rows. Unless the network mixes rows they
    /// go through in chunks, so the memory needed beyond the result does not grow with them.
    /// [`Ragged`](crate::data::Ragged) rows cost about their real steps. An output for each step is
    /// padded to the longest row, with values that mean nothing.
    pub fn predict(&self, x: &(impl AnyArray + ?Sized)) -> Result<Array2<f32>> {
        let mut workspace = Workspace::new();
        let dim = self.predict_with(&mut workspace, x)?.dim();
        let values = workspace.results.results.swap_remove(0).values;
        Ok(Array2::from_shape_vec(dim, values).expect(FITS))
    }

    /// Predicts as [`predict`](Self::predict) does, into a workspace. Nothing is allocated once that
    /// is warm.
    pub fn predict_with<'w>(
        &self,
        workspace: &'w mut Workspace,
        x: &(impl AnyArray + ?Sized),
    ) -> Result<ArrayView2<'w, f32>> {
        self.bind_sole_input(workspace, &x)?;
        self.evaluate(workspace, &[("", &x)])?;
        Ok(workspace.results.results[0].matrix())
    }

    /// Returns the output for one example.
    pub fn predict_one(&self, example: &[f32]) -> Result<Vec<f32>> {
        let output = self.predict(&aview1(example).insert_axis(Axis(0)))?;
        Ok(output.into_raw_vec_and_offset().0)
    }

    /// Returns every output, by name and with its full shape, for named inputs.
    ///
    /// ```
    /// use gemmnet::{Network, layer::MatMul, ndarray::{Array2, Array3}};
    ///
    /// let mut graph = Network::graph();
    /// let operands = [graph.input("x", &[3, 4]), graph.fixed_input("y", &[4, 5])];
    /// let z = graph.add(MatMul::new(), &operands);
    /// graph.output("z", z);
    /// let (x, y) = (Array3::<f32>::ones((2, 3, 4)), Array2::<f32>::ones((4, 5)));
    /// let outputs = graph.build()?.predict_named(&[("x", &x), ("y", &y)])?;
    /// assert_eq!(outputs["z"].shape(), [2, 3, 5]);
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn predict_named(
        &self,
        inputs: &[(&str, &dyn AnyArray)],
    ) -> Result<BTreeMap<String, ArrayD<f32>>> {
        let mut workspace = Workspace::new();
        self.predict_named_with(&mut workspace, inputs)?;
        Ok(workspace.results.into_arrays())
    }

    /// Predicts as [`predict_named`](Self::predict_named) does, into a workspace. Nothing is
    /// allocated once that is warm.
    pub fn predict_named_with<'w>(
        &self,
        workspace: &'w mut Workspace,
        inputs: &[(&str, &dyn AnyArray)],
    ) -> Result<Predictions<'w>> {
        let wiring = &self.graph.wiring;
        workspace.feeds.bind(wiring, inputs, |name| wiring.input(name).map(Port::Input))?;
        workspace.results.want_outputs(wiring);
        self.evaluate(workspace, inputs)?;
        Ok(workspace.results.borrowed())
    }

    /// Computes only the `wanted` outputs or nodes, from only the inputs that lead there. An array
    /// may also stand in for any other node, and then nothing before that node is needed.
    ///
    /// Inputs and outputs are in the user's units. Other nodes are as the layers see them.
    ///
    /// ```
    /// use gemmnet::{Network, layer::Linear, ndarray::Array2};
    ///
    /// let autoencoder = Network::sequential(&[64])
    ///     .layer_named("code", Linear::new(64, 4))
    ///     .layer(Linear::new(4, 64))
    ///     .build()?;
    /// let x = Array2::<f32>::ones((10, 64));
    /// let encoded = autoencoder.predict_part(&[("input", &x)], &["code"])?;
    /// let decoded = autoencoder.predict_part(&[("code", &encoded["code"])], &["output"])?;
    /// assert_eq!(decoded["output"], autoencoder.predict(&x)?.into_dyn());
    /// # Ok::<(), gemmnet::Error>(())
    /// ```
    pub fn predict_part(
        &self,
        arrays: &[(&str, &dyn AnyArray)],
        wanted: &[&str],
    ) -> Result<BTreeMap<String, ArrayD<f32>>> {
        let mut workspace = Workspace::new();
        self.predict_part_with(&mut workspace, arrays, wanted)?;
        Ok(workspace.results.into_arrays())
    }

    /// Predicts as [`predict_part`](Self::predict_part) does, into a workspace. Nothing is allocated
    /// once that is warm.
    pub fn predict_part_with<'w>(
        &self,
        workspace: &'w mut Workspace,
        arrays: &[(&str, &dyn AnyArray)],
        wanted: &[&str],
    ) -> Result<Predictions<'w>> {
        let wiring = &self.graph.wiring;
        workspace.feeds.bind(wiring, arrays, |name| Port::to_supply(wiring, name))?;
        workspace.results.want(wiring, wanted)?;
        self.evaluate(workspace, arrays)?;
        Ok(workspace.results.borrowed())
    }

    pub(super) fn sole_output(&self) -> Result<&Output> {
        match &self.graph.wiring.outputs[..] {
            [output] => Ok(output),
            all => Err(Error::invalid(format!(
                "this network has {} outputs: use `predict_named`",
                all.len()
            ))),
        }
    }

    /// Prepares the workspace for the only output, from `x` as the only input.
    #[inline]
    pub(super) fn bind_sole_input(
        &self,
        workspace: &mut Workspace,
        x: &dyn AnyArray,
    ) -> Result<()> {
        self.sole_output()?;
        self.sole_input("predict_named")?;
        workspace.results.want_outputs(&self.graph.wiring);
        workspace.feeds.bind(&self.graph.wiring, &[("", x)], |_| Ok(Port::Input(0)))
    }
}
