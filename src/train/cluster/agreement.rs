//! The start of a call: the ranks check that they run the same thing, and take rank 0's state.

use super::ranks::Ranks;
use crate::error::{Error, Result};
use crate::io::{TensorFile, printable};
use crate::network::Network;
use crate::optim::Sealed;
use crate::train::checkpoint::{CallOfFit, Checkpoints, SavedRun, Start, contents};
use crate::train::fingerprint::hash_arrays;
use crate::train::problem::Problem;
use crate::train::progress::{PartialEpoch, TrainState};

/// Something that all ranks must agree on, and its value on this one.
type Fact = (String, String);

/// Finds out how a call begins, on any number of ranks. Only rank 0 looks for a checkpoint.
pub(in crate::train) fn start_together(
    ranks: Ranks,
    network: &mut Network,
    state: &mut TrainState<'_>,
    checkpoints: &mut Checkpoints,
    call: &CallOfFit<'_>,
    training: &Problem<'_>,
    notices: &mut Vec<String>,
) -> Result<Start> {
    let Some(world) = ranks.several() else {
        return checkpoints.start(network, state, call, notices);
    };
    let CallOfFit { settings, identity, .. } = *call;
    let from_first = |mut bytes| {
        world.roll_call(None)?;
        world.broadcast(0, &mut bytes);
        Ok::<_, Error>(bytes)
    };
    let own = facts(network, state, checkpoints, call, training)?;
    let first = from_first(serde_json::to_vec(&own).map_err(Error::other)?)?;
    compare(world.rank(), &own, &serde_json::from_slice::<Vec<_>>(&first).map_err(Error::other)?)?;
    world.roll_call(None)?;

    const STARTS: [Start; 3] = [Start::New, Start::Resumed, Start::Skipped];
    let mut place = 0.0;
    if world.rank() == 0 {
        let start = checkpoints.start(network, state, call, notices)?;
        place = STARTS.iter().take_while(|&&other| other != start).count() as f64;
        // A partial epoch of other data is about to be dropped, and a checkpoint cannot hold one.
        let current = &mut state.progress.current;
        if !current.is_of(training.loader.data.rows(), training.terms.len()) {
            *current = PartialEpoch::default();
        }
        from_first(contents(network, state, settings, identity)?.to_bytes()?)?;
    } else {
        let saved =
            SavedRun::read(&TensorFile::from_bytes(&from_first(Vec::new())?)?, network, state)?;
        saved.snapshot.apply_tuning(network);
        saved.apply(network, state);
    }
    ranks.sum([&mut place])?;
    Ok(STARTS[place as usize])
}

/// Each list comes after its length, so the first difference is between facts of one name.
fn facts(
    network: &Network,
    state: &TrainState<'_>,
    checkpoints: &Checkpoints,
    call: &CallOfFit<'_>,
    training: &Problem<'_>,
) -> Result<Vec<Fact>> {
    let (nodes, outputs) = printable(&network.graph)?;
    let mut facts = vec![fact("number of nodes", nodes.len())];
    facts.extend(nodes.iter().enumerate().map(|(at, node)| fact(format!("node {at}"), node)));
    facts.push(fact("list of outputs", outputs));
    facts.push(fact("number of parameters", network.params().count()));
    facts.extend(network.params().map(|(name, own)| fact(format!("`{name}`"), own.shape())));
    facts.extend(call.identity.settings().map(|(name, value)| (name.to_owned(), value)));

    let optimizer = state.optimizer.state();
    let elementwise = state.optimizer.is_elementwise(Sealed);
    let widths = training.loader.fields.iter().map(|field| field.example.elements());
    // A rank reads only its own share of a mapped file, so that cannot be compared.
    let checksum = hash_arrays(training.loader.data, |array| array.is_in_memory())?;
    facts.extend([
        fact("list of an example's widths", widths.collect::<Vec<_>>()),
        fact("list of outputs with targets", &training.loader.outputs),
        fact("list of links", &training.loader.links),
        fact("checksum of the data", checksum),
        fact("optimizer", (optimizer.name, optimizer.moment_count, elementwise)),
        fact("number of epochs", call.settings.epochs),
        fact(
            "use of `checkpoint` and `checkpoint_every`",
            (checkpoints.path().is_some(), checkpoints.every_steps),
        ),
    ]);
    facts.extend(call.recipe.entries());
    Ok(facts)
}

fn fact(name: impl Into<String>, value: impl std::fmt::Debug) -> Fact {
    (name.into(), format!("{value:?}"))
}

fn compare(rank: usize, own: &[Fact], first: &[Fact]) -> Result<()> {
    own.iter().zip(first).find(|(own, first)| own != first).map_or(Ok(()), |(own, first)| {
        let ((name, own), (_, first)) = (own, first);
        Err(Error::invalid(format!(
            "the ranks disagree: the {name} is {own} on rank {rank}, but {first} on rank 0"
        )))
    })
}
