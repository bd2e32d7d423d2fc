//! Times depthwise and transposed convolutions beside PyTorch's, forward and with both gradients.

#[path = "../common/peer.rs"]
mod peer;
#[path = "../common/turns.rs"]
mod turns;

use clap::Parser;
use gemmnet::layer::{BatchNorm, Conv2d, ConvTranspose2d, Upsample};
use gemmnet::{Network, Result, Workspace};
use serde::{Deserialize, Serialize};
use serde_json::json;
use turns::{TURN, Turns, median_milliseconds};

const CASES: [Case; 9] = [
    Case::depthwise(3, 1, [1, 32, 32]),
    Case::depthwise(5, 1, [1, 672, 14]),
    Case::depthwise(3, 1, [16, 144, 56]),
    Case::depthwise(3, 2, [16, 64, 112]),
    Case::depthwise(7, 1, [16, 192, 28]),
    Case::transposed(2, 16, [1, 32, 16]),
    Case::transposed(2, 64, [8, 128, 64]),
    Case::transposed(4, 128, [32, 256, 8]),
    Case::transposed(4, 3, [32, 64, 32]),
];

/// A square kernel on square images.
#[derive(Clone, Copy, Serialize)]
struct Case {
    is_transposed: bool,
    size: usize,
    stride: usize,
    padding: usize,
    outputs: usize,
    /// The number of images, their channels and their side.
    input: [usize; 3],
}

/// The seconds of one pass.
#[derive(Deserialize)]
struct Times {
    forward: f64,
    with_backward: f64,
}

impl Case {
    const fn depthwise(size: usize, stride: usize, input: [usize; 3]) -> Self {
        Self { is_transposed: false, size, stride, padding: size / 2, outputs: input[1], input }
    }

    /// Doubles the height and the width.
    const fn transposed(size: usize, outputs: usize, input: [usize; 3]) -> Self {
        Self { is_transposed: true, size, stride: 2, padding: size / 2 - 1, outputs, input }
    }

    fn title(self) -> String {
        let Self { size, stride, outputs, input: [images, channels, side], .. } = self;
        let kind = match self.is_transposed {
            true => format!("transposed {size}×{size} to {outputs} channels"),
            false => format!("depthwise {size}×{size}, stride {stride}"),
        };
        format!("{kind} | ({images}, {channels}, {side}, {side})")
    }

    /// Puts the layer between two that only copy, so that its images lie as they do inside a network.
    /// The first layer trains, so that the images need their gradient.
    fn network(self) -> Result<Network> {
        let Self { size, stride, padding, outputs, input: [_, inputs, side], .. } = self;
        let start = Network::sequential(&[inputs, side, side])
            .layer(BatchNorm::new(inputs))
            .layer(Upsample::nearest(1));
        let convolved = if self.is_transposed {
            start.layer(ConvTranspose2d::new(inputs, outputs, size).stride(stride).padding(padding))
        } else {
            let layer = Conv2d::new(inputs, outputs, size).groups(inputs);
            start.layer(layer.stride(stride).padding(padding))
        };
        convolved.layer(Upsample::nearest(1)).build()
    }

    fn time(self, net: &Network, workspace: &Workspace, passes: u32) -> Result<Times> {
        let profile = net.profile(workspace, self.input[0], passes)?;
        let node = &profile.nodes()[2];
        let with_backward = (node.forward + node.backward).as_secs_f64();
        Ok(Times { forward: node.forward.as_secs_f64(), with_backward })
    }
}

/// Returns the cells for one kind of pass.
fn cells(sides: [&[Times]; 2], seconds: fn(&Times) -> f64) -> String {
    let [ours, theirs] = sides.map(|side| median_milliseconds(side.iter().map(seconds)));
    format!("{ours:.3} | {theirs:.3} | {:.2}", theirs / ours)
}

fn main() -> Result<()> {
    let turns = Turns::parse();
    let mut peer = turns.start_peer("convolutions/peer.py")?;
    let workspace = Workspace::new().threads(turns.threads.get());
    println!(
        "| layer | input | forward, ms | PyTorch | speed | with backward, ms | PyTorch | speed |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for case in CASES.into_iter().filter(|case| turns.includes(&case.title())) {
        let net = case.network()?;
        let one_pass = case.time(&net, &workspace, 1)?.with_backward;
        let passes = (TURN.as_secs_f64() / 2.0 / one_pass).ceil() as u32;
        peer.ask::<()>(json!({"case": case}))?;
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        for _ in 0..turns.count.get() {
            ours.push(case.time(&net, &workspace, passes)?);
            theirs.push(peer.ask(json!({"passes": passes}))?);
        }
        let forward = cells([&ours, &theirs], |times| times.forward);
        let with_backward = cells([&ours, &theirs], |times| times.with_backward);
        println!("| {} | {forward} | {with_backward} |", case.title());
    }
    Ok(())
}
