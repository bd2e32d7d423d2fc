//! The losses of each output, and running totals of them.

use ndarray::ArrayView2;

use super::loader::DataLoader;

use crate::data::Dataset;
use crate::error::{Error, Result, require};
use crate::graph::{Output, Wiring};
use crate::kernels::argmax;
use crate::loss::{Link, Loss, Targets, reciprocal};
use crate::optim::Schedule;

/// A loss and its weight in the total.
pub(super) struct Objective<'a> {
    /// Without a name, it is for every output that no other objective names.
    pub output: Option<String>,
    pub loss: Box<dyn Loss + 'a>,
    pub weight: f32,
    /// The factor on the weight over the run, if it changes.
    pub annealing: Option<Schedule>,
}

/// How far a run has got, over all calls of `fit`.
#[derive(Clone, Copy)]
pub(super) struct Elapsed {
    pub steps: u64,
    pub epochs: usize,
}

impl Objective<'_> {
    /// Returns the factor on the weight at this point of the run.
    pub fn factor_after(&self, elapsed: Elapsed) -> Result<f64> {
        let Some(schedule) = &self.annealing else { return Ok(1.0) };
        let factor = schedule.rate_after(1.0, elapsed.steps, elapsed.epochs);
        require::non_negative("the annealed weight of a loss", factor)?;
        Ok(factor.into())
    }

    fn check(&self) -> Result<()> {
        if let Some(name) = &self.output {
            require::non_negative(&format!("the weight of the loss of `{name}`"), self.weight)?;
        }
        let Some(schedule) = &self.annealing else { return Ok(()) };
        if schedule.watches_plateaus() {
            return Err(Error::invalid("`anneal` needs a schedule of time, not one of plateaus"));
        }
        schedule.check().map_err(|error| error.within("`anneal`"))
    }
}

/// One part of the total loss: an objective on one target.
#[derive(Clone, Copy)]
pub(super) struct Term<'t> {
    pub objective: &'t Objective<'t>,
    pub target: usize,
}

/// The objectives, matched to the targets of a data set and the outputs of a network.
pub(super) struct Matching<'t> {
    /// The terms stand in the order of their targets.
    pub terms: Vec<Term<'t>>,
    /// The output that each target is for. After the data set's own, each penalty has an empty one.
    pub outputs: Vec<usize>,
    /// What the losses of each target take its output for.
    pub links: Vec<Option<Link>>,
}

impl<'t> Matching<'t> {
    /// The first of the `objectives` is for every target that no other is for.
    pub fn new(
        objectives: &'t [Objective<'t>],
        data: &Dataset<'_>,
        wiring: &Wiring,
    ) -> Result<Self> {
        let mut outputs = DataLoader::targeted_outputs(data, wiring)?;
        let mut terms = Vec::new();
        for objective in objectives {
            objective.check()?;
            let Some(name) = &objective.output else { continue };
            let output = wiring.output(name)?;
            let target = if objective.loss.needs_targets() {
                outputs[..data.targets.len()].iter().position(|&other| other == output)
            } else {
                outputs.push(output);
                Some(outputs.len() - 1)
            };
            let Some(target) = target else {
                return Err(Error::invalid(format!(
                    "output `{name}` has a loss, but the data set has no target for it"
                )));
            };
            terms.push(Term { objective, target });
        }
        for target in 0..data.targets.len() {
            if terms.iter().all(|term| term.target != target) {
                terms.push(Term { objective: &objectives[0], target });
            }
        }
        if terms.is_empty() {
            return Err(Error::invalid("a data set without targets needs a `Trainer::penalty`"));
        }
        terms.sort_by_key(|term| term.target);

        let mut links = vec![None; outputs.len()];
        for term in &terms {
            let output = &wiring.outputs[outputs[term.target]];
            let link = term.objective.loss.link();
            wiring.check_link(output, link)?;
            links[term.target] = shared_link(output, links[term.target], link)?;
        }
        Ok(Self { terms, outputs, links })
    }
}

fn shared_link(output: &Output, first: Option<Link>, second: Option<Link>) -> Result<Option<Link>> {
    match first.zip(second) {
        Some((first, second)) if first != second => Err(Error::invalid(format!(
            "the losses of {output} disagree on what it means: one has the link {first:?}, and \
             another {second:?}"
        ))),
        _ => Ok(first.or(second)),
    }
}

/// A mean that is still being added up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Ratio {
    pub sum: f64,
    pub denominator: f64,
}

impl Ratio {
    pub fn add(&mut self, other: Self) {
        self.sum += other.sum;
        self.denominator += other.denominator;
    }

    pub fn mean(self) -> f64 {
        self.sum * reciprocal(self.denominator)
    }
}

/// Returns the weighted sum of each term's mean.
pub(super) fn total_loss(terms: &[Term<'_>], losses: &[Ratio]) -> f64 {
    terms
        .iter()
        .zip(losses)
        .map(|(term, loss)| f64::from(term.objective.weight) * loss.mean())
        .sum()
}

/// Returns the weight of the rows that were classified rightly, and of all that the loss counts. Under a sigmoid each
/// output counts as a row.
pub(super) fn accuracy(
    loss: &dyn Loss,
    output: ArrayView2<'_, f32>,
    targets: &Targets<'_>,
) -> Ratio {
    let mut right = Ratio::default();
    let values = targets.values();
    let link = loss.link();
    for (row, (logits, target)) in output.rows().into_iter().zip(values.rows()).enumerate() {
        let (Some(logits), Some(target)) = (logits.to_slice(), target.to_slice()) else { continue };
        if !loss.counts(target) {
            continue;
        }
        let (hits, tries) = match (link, target) {
            (Some(Link::Softmax), &[label]) => {
                (usize::from(argmax(logits) == Some(label as usize)), 1)
            }
            (Some(Link::Softmax), _) => (usize::from(argmax(logits) == argmax(target)), 1),
            (Some(Link::Sigmoid), _) => {
                let agree = |&(&logit, &target): &(&f32, &f32)| {
                    if target > 0.5 { logit > 0.0 } else { logit <= 0.0 }
                };
                (logits.iter().zip(target).filter(agree).count(), logits.len())
            }
            _ => break,
        };
        let weight = f64::from(targets.weight(row));
        right.add(Ratio { sum: weight * hits as f64, denominator: weight * tries as f64 });
    }
    right
}
