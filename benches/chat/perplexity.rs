//! How well a language model predicts a text.

use gemmnet::ndarray::{ArrayView1, Axis, aview1};
use gemmnet::{Error, Network, Result, Workspace};

/// The text is read in windows of so many tokens, none of which sees the one before it.
const WINDOW: usize = 512;

/// Returns e to the mean loss of predicting each token of a window from those before it.
pub fn of(mut net: Network, tokens: &[usize], threads: usize) -> Result<f64> {
    if tokens.len() < 2 {
        return Err(Error::other("perplexity needs a text of at least two tokens"));
    }
    net.optimize_for_serving()?;
    let mut workspace = Workspace::new().threads(threads);
    let mut losses = Vec::new();
    for window in tokens.chunks(WINDOW) {
        let ids = aview1(window).insert_axis(Axis(0));
        let outputs = net.predict_named_with(&mut workspace, &[("input_ids", &ids)])?;
        let logits = outputs.get("logits")?;
        let pairs = logits.rows().into_iter().zip(&window[1..]);
        losses.extend(pairs.map(|(logits, &next)| cross_entropy(logits, next)));
    }
    Ok((losses.iter().sum::<f64>() / losses.len() as f64).exp())
}

fn cross_entropy(logits: ArrayView1<f32>, token: usize) -> f64 {
    let largest = logits.fold(f32::NEG_INFINITY, |largest, &logit| largest.max(logit));
    let sum: f64 = logits.iter().map(|&logit| f64::from((logit - largest).exp())).sum();
    sum.ln() - f64::from(logits[token] - largest)
}
