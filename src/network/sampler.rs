//! Drawing a token from logits.

use crate::error::{Error, Result, require};
use crate::kernels::argmax;
use crate::kernels::math::exp;
use crate::memory::reserve;
use crate::random::{Key, Purpose};

/// Draws classes from logits: first the temperature applies, then top-k, top-p and min-p.
///
/// A draw depends on the seed, on how many came before it and on the logits, and on nothing else.
#[derive(Clone, Debug)]
pub struct Sampler {
    key: Key,
    draws: u64,
    temperature: f32,
    top_k: usize,
    top_p: f32,
    min_p: f32,
    /// Each class that can still be drawn is here, after its weight.
    candidates: Vec<(f32, usize)>,
}

impl Sampler {
    /// Makes a sampler that draws from the softmax of the logits.
    pub fn new(seed: u64) -> Self {
        let key = Key::new(seed, Purpose::Tokens);
        Self {
            key,
            draws: 0,
            temperature: 1.0,
            top_k: usize::MAX,
            top_p: 1.0,
            min_p: 0.0,
            candidates: Vec::new(),
        }
    }

    /// Makes a sampler that always takes the first of the largest logits.
    pub fn greedy() -> Self {
        Self::new(0).temperature(0.0)
    }

    /// Divides the logits by this number. At 0 the sampler is [`greedy`](Self::greedy).
    pub fn temperature(self, temperature: f32) -> Self {
        Self { temperature, ..self }
    }

    /// Keeps only the `k` likeliest classes. Of equal ones the earlier are kept.
    pub fn top_k(self, k: usize) -> Self {
        Self { top_k: k, ..self }
    }

    /// Keeps only the fewest likeliest classes whose probabilities add up to at least `p`.
    pub fn top_p(self, p: f32) -> Self {
        Self { top_p: p, ..self }
    }

    /// Keeps only the classes that are at least `p` times as likely as the likeliest.
    pub fn min_p(self, p: f32) -> Self {
        Self { min_p: p, ..self }
    }

    /// Draws a class. A logit of −∞ rules its class out; NaN and +∞ are errors.
    pub fn sample(&mut self, logits: &[f32]) -> Result<usize> {
        self.check()?;
        let best = argmax(logits).filter(|&best| logits[best].is_finite());
        let best =
            best.ok_or_else(|| Error::invalid("logits need a finite largest value, and no NaN"))?;
        self.draws += 1;
        if self.temperature == 0.0 {
            return Ok(best);
        }
        let weights = logits.iter().map(|logit| exp((logit - logits[best]) / self.temperature));
        self.candidates.clear();
        reserve(&mut self.candidates, logits.len(), "the classes to draw from")?;
        self.candidates.extend(weights.zip(0..).filter(|&(weight, _)| weight > 0.0));
        self.keep_likeliest();

        let uniform = (self.key.child(self.draws).bits() >> 11) as f64 / (1_u64 << 53) as f64;
        Ok(self.candidates[self.place_of_share(uniform)].1)
    }

    pub(crate) fn check(&self) -> Result<()> {
        require::non_negative("temperature", self.temperature)?;
        require::at_least_one("top-k", self.top_k)?;
        require::zero_to_one("top-p", self.top_p)?;
        require::zero_to_one("min-p", self.min_p)
    }

    fn keep_likeliest(&mut self) {
        let likelier = |a: &(f32, usize), b: &(f32, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        let has_too_many = self.top_k < self.candidates.len();
        if has_too_many {
            self.candidates.select_nth_unstable_by(self.top_k, likelier);
            self.candidates.truncate(self.top_k);
        }
        // The order after a selection is unspecified, and a draw must not depend on it.
        if has_too_many || self.top_p < 1.0 {
            self.candidates.sort_unstable_by(likelier);
        }
        if self.top_p < 1.0 {
            self.candidates.truncate(self.place_of_share(self.top_p.into()) + 1);
        }
        // The likeliest class has the weight 1.
        self.candidates.retain(|&(weight, _)| weight >= self.min_p);
    }

    /// Returns the first candidate at which the weights so far reach this share of them all.
    fn place_of_share(&self, share: f64) -> usize {
        let weights = self.candidates.iter().map(|&(weight, _)| f64::from(weight));
        let wanted = share * weights.clone().sum::<f64>();
        let mut so_far = 0.0;
        let is_short = |weight: &f64| {
            so_far += weight;
            so_far < wanted
        };
        weights.take_while(is_short).count().min(self.candidates.len() - 1)
    }
}
