//! A run that is killed again and again ends where an unbroken one does.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use gemmnet::loss::CrossEntropy;
use gemmnet::network::Normalization;
use gemmnet::optim::{Adam, Schedule};
use gemmnet::train::Control;
use gemmnet::{Network, Trainer};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::child;
use crate::networks::*;

const KILLS: u64 = 20;
const STEPS_A_LIFE: u64 = 12;
const THREADS: &str = "GEMMNET_TEST_THREADS";
const LAST_STEP: &str = "GEMMNET_TEST_LAST_STEP";

/// Wide enough that its products are shared among threads.
fn network() -> Network {
    let builder = Network::mlp(&[6, 256, 256, 3]).normalization(Normalization::Batch).dropout(0.2);
    builder.seed(5).build().unwrap()
}

/// 7 steps an epoch, the last one short.
fn train(trainer: impl FnOnce(Trainer<'static>) -> Trainer<'static>) -> Network {
    let common = Trainer::new(CrossEntropy::new(), Adam::new(3e-3))
        .schedule(Schedule::cosine(250, 0.1).warm_up(10))
        .validation_split(0.2)
        .standardize()
        .shuffle(true)
        .batch_size(64)
        .epochs(36)
        .seed(9);
    let mut net = network();
    trainer(common).fit(&mut net, &classes(522)).unwrap();
    net
}

fn setting(name: &str) -> u64 {
    std::env::var(name).unwrap().parse().unwrap()
}

#[test]
fn twenty_kills_on_changing_thread_counts_change_no_bit() {
    if let Some(folder) = child::folder() {
        let net = train(|trainer| {
            let trainer = trainer.checkpoint(folder.join("run")).checkpoint_every(2);
            trainer.threads(setting(THREADS) as usize).on_step(|step, _| {
                eprintln!("{}", step.step);
                // However slow the parent is, the child must not get to the end before its kill.
                if step.step >= setting(LAST_STEP) {
                    std::io::stdin().read_line(&mut String::new()).unwrap();
                    std::process::exit(1);
                }
                Ok(Control::Continue)
            })
        });
        return net.save(folder.join("model")).unwrap();
    }

    let (folder, mut rng) = (tempfile::tempdir().unwrap(), Xoshiro256PlusPlus::seed_from_u64(4));
    let life = |threads: u64, last_step: u64| {
        let mut command = child::command(folder.path());
        command.env(THREADS, threads.to_string()).env(LAST_STEP, last_step.to_string());
        command
    };
    let mut reached = 0;
    for kill in 1..=KILLS {
        let last_step = kill * STEPS_A_LIFE;
        let mut command = life(1 + kill % 3, last_step);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut steps = lines.map(|line| line.parse::<u64>().expect(&line)).peekable();
        let first = *steps.peek().unwrap();
        assert!(first + 1 >= reached, "it went back from step {reached} to {first}");

        let wanted = last_step - rng.random_range(1..STEPS_A_LIFE);
        reached = steps.find(|&step| step >= wanted).unwrap();
        std::thread::sleep(Duration::from_micros(rng.random_range(0..8000)));
        process.kill().unwrap();
        assert_eq!(process.wait().unwrap().signal(), Some(libc::SIGKILL));
    }
    child::assert_passes(&mut life(2, u64::MAX));

    let unbroken = train(|trainer| trainer.threads(1));
    let resumed = std::fs::read(folder.path().join("model")).unwrap();
    assert!(resumed == unbroken.to_bytes().unwrap(), "the weights differ");
}
