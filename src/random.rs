//! Counter-based randomness: a value depends on what it is for, never on when it was drawn.
//!
//! Threads, resuming and the number of machines therefore cannot change it.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

/// What a seed is being used for. Checkpoints depend on these numbers.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Weights = 1,
    Shuffle = 2,
    Split = 3,
    Layers = 4,
    Examples = 5,
    Tokens = 6,
    Adapters = 7,
}

/// A node in a tree of seeds: seed, then purpose, then any number of counters.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Key(u64);

impl Key {
    pub fn new(seed: u64, purpose: Purpose) -> Self {
        Self(0).child(seed).child(purpose as u64)
    }

    /// Mixes a counter in, with SplitMix64's finaliser.
    pub fn child(self, counter: u64) -> Self {
        let step = counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut bits = self.0.wrapping_add(step);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(bits ^ (bits >> 31))
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    /// Uniform bits for one index, in 32-bit arithmetic so that a loop over indices vectorises.
    #[inline(always)]
    pub fn draw(self, index: u32) -> u32 {
        let (low, high) = (self.0 as u32, (self.0 >> 32) as u32);
        avalanche(avalanche(index.wrapping_add(low)) ^ high)
    }

    /// Returns a uniform number between two bounds, for one index.
    pub fn between(self, index: u32, bounds: [f32; 2]) -> f32 {
        let [least, most] = bounds;
        let share = (self.draw(index) >> 8) as f32 / (1 << 24) as f32;
        least + (most - least) * share
    }

    /// Returns a uniform whole number from 0 to `most`, for one index.
    pub fn up_to(self, index: u32, most: u64) -> u64 {
        ((u128::from(self.draw(index)) * (u128::from(most) + 1)) >> 32) as u64
    }

    /// A generator whose stream, unlike `StdRng`'s, is the same in every release.
    pub fn generator(self) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.0)
    }
}

/// MurmurHash3's 32-bit finaliser.
#[inline(always)]
fn avalanche(mut bits: u32) -> u32 {
    bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}
