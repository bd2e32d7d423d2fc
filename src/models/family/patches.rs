//! The body of a vision transformer, which reads a picture as a class token and a token for each patch.

use super::{Assembly, BlockNames, Body, Config, EncoderBlock, transformers};
use crate::array::Shape;
use crate::error::Result;
use crate::layer::{Concat, Constant, Conv2d, GridPositions, Permute, Reshape};
use crate::network::NodeId;
use crate::param::Init;

/// No published picture is nearly as large, nor has so many colours.
const MAX_SIDE: usize = 1 << 14;

/// The embedding of a picture's patches, blocks in a row, and a last LayerNorm.
#[derive(Clone, Copy, Debug)]
pub struct PatchEncoder {
    /// The channels of a picture.
    pub colours: usize,
    /// The height and the width of a patch.
    pub patch: [usize; 2],
    /// The rows and the columns of patches in the pictures that the model was trained on.
    pub grid: [usize; 2],
    /// The number of blocks.
    pub layers: usize,
    /// The settings of each block.
    pub block: EncoderBlock,
}

impl PatchEncoder {
    /// Reads the settings under the keys that ViT has for them, with its defaults.
    pub fn read(config: &Config, names: BlockNames) -> Result<Self> {
        transformers::check_encoder_settings(config)?;
        let mut config = config.clone();
        config.set_default("hidden_dropout_prob", 0.0);
        config.set_default("attention_probs_dropout_prob", 0.0);
        let mut block = EncoderBlock::read(&config, names)?;
        block.has_projection_bias = config.get("qkv_bias")?.unwrap_or(true);
        config.only("head_dim", block.width / config.size("num_attention_heads", 12)?)?;

        let patch = sides(&config, "patch_size", 16)?;
        let picture = sides(&config, "image_size", 224)?;
        let grid = [0, 1].map(|axis| picture[axis] / patch[axis]);
        if grid.contains(&0) {
            return Err(config.wrong("`image_size` must be at least `patch_size`"));
        }
        Ok(Self {
            colours: config.count("num_channels", 3, MAX_SIDE)?,
            patch,
            grid,
            layers: config.depth("num_hidden_layers", 12)?,
            block,
        })
    }

    /// Adds the input `pixel_values` and all layers. `add_block` adds one block, within its scope.
    pub fn add(
        &self,
        model: &mut Assembly,
        add_block: impl Fn(&mut Assembly, NodeId) -> NodeId,
    ) -> Body {
        let pixels = model.graph.input("pixel_values", &[self.colours, Shape::ANY, Shape::ANY]);
        let mut x = model.scope("embeddings", |model| self.embeddings(model, pixels));
        for n in 0..self.layers {
            x = model.scope(&format!("encoder.layer.{n}"), |model| add_block(model, x));
        }
        Body::of_patches(model.add("layernorm", self.block.norm(), &[x]), self.block.width)
    }

    fn embeddings(&self, model: &mut Assembly, pixels: NodeId) -> NodeId {
        let width = self.block.width;
        let projection = Conv2d::new(self.colours, width, self.patch).stride(self.patch);
        let patches = model.add("patch_embeddings.projection", projection, &[pixels]);
        let x =
            model.add("patch_embeddings.flatten", Reshape::new(&[width, Shape::ANY]), &[patches]);
        let x = model.add("patch_embeddings.transpose", Permute::new(&[0, 2, 1]), &[x]);

        let vectors = |count| Constant::new(&[1, count, width], Init::Constant(0.0));
        let class_token = model.add("cls_token", vectors(1), &[]);
        let x = model.add("concat", Concat::new(1), &[class_token, x]);
        let table = model.add("position_embeddings", vectors(1 + self.grid[0] * self.grid[1]), &[]);
        let x = model.add("positions", GridPositions::new(self.grid), &[x, table, patches]);
        model.dropout("dropout", self.block.dropout, x)
    }
}

/// Reads a height and a width, for which one number may stand.
fn sides(config: &Config, key: &str, default: usize) -> Result<[usize; 2]> {
    if config.get::<usize>(key).is_ok() {
        return Ok([config.count(key, default, MAX_SIDE)?; 2]);
    }
    let fits = |sides: &[usize; 2]| sides.iter().all(|side| (1..=MAX_SIDE).contains(side));
    config.checked(key, [default; 2], format_args!("from 1 to {MAX_SIDE}"), fits)
}
