//! Training on several machines, under `mpirun`. It needs the feature `mpi`.
//!
//! [`Trainer::mpi`](crate::Trainer::mpi) is all that a program needs; [`rank`] tells which of its
//! copies should print and write. MPI starts when either is first used, and ends with the thread
//! that started it.

use std::cell::{Cell, OnceCell};
use std::sync::atomic::{AtomicBool, Ordering};

use ::mpi::Count;
use ::mpi::collective::SystemOperation;
use ::mpi::environment::{Threading, Universe, is_finalized};
use ::mpi::point_to_point::send_receive_into;
use ::mpi::topology::SimpleCommunicator;
use ::mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};

use super::ranks::{LONGEST_MESSAGE, Ranks, World};
use crate::error::{Error, Result};

/// Returns this process's number, from 0. Without `mpirun` it is 0.
pub fn rank() -> Result<usize> {
    join().map(|()| Mpi.rank())
}

/// Returns the number of processes. Without `mpirun` it is 1.
pub fn ranks() -> Result<usize> {
    join().map(|()| Mpi.count())
}

pub(in crate::train) fn all_ranks() -> Ranks {
    Ranks::of(&Mpi)
}

thread_local! {
    /// All of MPI's calls come from one thread, as `MPI_THREAD_FUNNELED` requires.
    static MEMBERSHIP: OnceCell<Membership> = const { OnceCell::new() };
}

struct Membership {
    /// Keeps our messages apart from the host program's. It is dropped first, while MPI still runs.
    private: OnceCell<SimpleCommunicator>,
    /// `None` if the host program started MPI, and so will end it.
    universe: Option<Universe>,
    in_call: Cell<bool>,
    /// What a roll call found. Until it is forgotten, nobody would answer another.
    absence: Cell<Option<(usize, Answer)>>,
}

/// A rank's answer to a roll call. Of several, the least counts.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Ended,
    Failed,
    Present,
}

fn world() -> SimpleCommunicator {
    SimpleCommunicator::world()
}

fn join() -> Result<()> {
    static JOINED: AtomicBool = AtomicBool::new(false);
    MEMBERSHIP.with(|membership| {
        if is_finalized() || membership.get().is_none() && JOINED.swap(true, Ordering::Relaxed) {
            return Err(Error::invalid(
                "MPI has ended, or belongs to another thread: use it from one thread only",
            ));
        }
        membership.get_or_init(|| Membership {
            private: OnceCell::new(),
            universe: ::mpi::initialize_with_threading(Threading::Funneled).map(|(all, _)| all),
            in_call: Cell::new(false),
            absence: Cell::new(None),
        });
        Ok(())
    })
}

fn with_membership<R>(work: impl FnOnce(&Membership) -> R) -> R {
    MEMBERSHIP.with(|membership| work(membership.get().expect("a call begins by joining")))
}

impl Membership {
    /// Returns the first rank that is not present, if there is one.
    fn roll_call(&self, own: Answer) -> Option<(usize, Answer)> {
        let code = (own as u64) << 32 | Mpi.rank() as u64;
        let mut least = 0_u64;
        world().all_reduce_into(&code, &mut least, SystemOperation::min());
        let answer = [Answer::Ended, Answer::Failed].get((least >> 32) as usize);
        self.absence.set(answer.map(|&answer| (least as u32 as usize, answer)));
        self.absence.get()
    }
}

impl Drop for Membership {
    /// Ranks that wait for this one in `fit` would wait for ever, and it for them in `MPI_Finalize`.
    fn drop(&mut self) {
        if self.in_call.get() {
            Mpi.abort();
        }
        if is_finalized() {
            // The host program has ended MPI, and freeing anything now would be an error.
            std::mem::forget(self.private.take());
        } else if self.universe.is_some() && self.absence.get().is_none() {
            self.roll_call(Answer::Ended);
        }
    }
}

struct Mpi;

impl World for Mpi {
    fn begin_call(&self) -> Result<()> {
        join().map(|()| with_membership(|membership| membership.in_call.set(true)))
    }

    fn end_call(&self) {
        with_membership(|Membership { in_call, absence, .. }| {
            in_call.set(false);
            absence.set(absence.get().filter(|&(_, answer)| answer == Answer::Ended));
        });
    }

    fn abort(&self) -> ! {
        world().abort(1)
    }

    fn rank(&self) -> usize {
        world().rank() as usize
    }

    fn count(&self) -> usize {
        world().size() as usize
    }

    fn roll_call(&self, failure: Option<&Error>) -> Result<()> {
        let own = if failure.is_some() { Answer::Failed } else { Answer::Present };
        let known = with_membership(|membership| membership.absence.get());
        let absence = known.or_else(|| with_membership(|membership| membership.roll_call(own)));
        let Some((rank, answer)) = absence else { return Ok(()) };
        let problem = match answer {
            Answer::Ended => "its program ended without this call of `fit`".to_owned(),
            _ if known.is_some() => "it has failed".to_owned(),
            _ => {
                let mut message = failure.map(Error::to_string).unwrap_or_default().into_bytes();
                self.broadcast(rank, &mut message);
                String::from_utf8_lossy(&message).into_owned()
            }
        };
        Err(Error::Rank { rank, problem })
    }

    fn broadcast(&self, from: usize, bytes: &mut Vec<u8>) {
        let world = world();
        let mut len = bytes.len();
        let sender = world.process_at_rank(from as Count);
        sender.broadcast_into(&mut len);
        bytes.resize(len, 0);
        bytes.chunks_mut(LONGEST_MESSAGE).for_each(|chunk| sender.broadcast_into(chunk));
    }

    fn sum_numbers(&self, own: &[f64], sums: &mut [f64]) {
        sum(own, sums);
    }

    fn sum_values(&self, own: &[f32], sums: &mut [f32]) {
        sum(own, sums);
    }

    fn send_receive(&self, sent: &[f32], to: usize, received: &mut [f32], from: usize) {
        with_membership(|membership| {
            let world = membership.private.get_or_init(|| world().duplicate());
            let [to, from] = [to, from].map(|rank| world.process_at_rank(rank as Count));
            send_receive_into(sent, &to, received, &from);
        });
    }
}

fn sum<T: Equivalence>(own: &[T], sums: &mut [T]) {
    for (own, sums) in own.chunks(LONGEST_MESSAGE).zip(sums.chunks_mut(LONGEST_MESSAGE)) {
        world().all_reduce_into(own, sums, SystemOperation::sum());
    }
}
