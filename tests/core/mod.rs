//! Layers, graphs, losses and optimizers, through the public interface.

mod bad_data;
mod bad_settings;
mod custom_loop;
mod differences;
mod extensions;
mod front_door;
mod gradients;
mod graphs;
mod initialisers;
mod lists;
mod numerics;
mod prediction;
mod products;
mod random_graphs;
mod reproducibility;
mod summary;
mod tiles;
