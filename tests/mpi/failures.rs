//! Whatever goes wrong on one rank ends the call on all, and never hangs.

use gemmnet::layer::Activation;
use gemmnet::loss::CrossEntropy;
use gemmnet::optim::{Adam, Schedule, Sgd};
use gemmnet::train::Control;
use gemmnet::{Error, Network, mpi};

use crate::job::{Jobs, transcript};
use crate::problem::*;

#[test]
fn ranks_that_disagree_all_say_how() {
    let cases = [
        ("width", "node 1 is"),
        ("activation", "node 2 is"),
        ("rows", "number of training rows is 66 on rank 1, but 65 on rank 0"),
        ("seed", "seed is 4 on rank 1, but 3 on rank 0"),
        ("rate", "learning rate is 0.5 on rank 1"),
        ("schedule", "schedule is"),
        ("betas", "configuration is betas [0.5, 0.9]"),
        ("loss", "with smoothing 0.25"),
        ("values", "checksum of the data"),
        ("setting", "batch size must be at least 1"),
    ];
    let jobs = Jobs::of(|rank| {
        let mut report = String::new();
        for (case, _) in cases {
            let (mut net, mut rows, mut own) = (mlp(), ROWS, trainer(adam()));
            let mut data_seed = 0;
            match case {
                _ if rank.number != 1 => {}
                "width" => net = Network::mlp(&[FEATURES, 9, 227, 3]).dropout(0.2),
                "activation" => net = net.activation(Activation::Relu),
                "rows" => rows += 1,
                "seed" => own = own.seed(4),
                "rate" => own = trainer(Adam::new(0.5)),
                "schedule" => own = own.schedule(Schedule::exp(0.9)),
                "betas" => own = trainer(adam().betas(0.5, 0.9)),
                "loss" => {
                    own = own.output_loss("output", CrossEntropy::new().label_smoothing(0.25), 1.0);
                }
                "values" => data_seed = 1,
                _ => own = own.batch_size(0),
            }
            let error = fitted(own.mpi(), net.build()?, &classes(rows, data_seed)?).unwrap_err();
            assert_eq!(matches!(error, Error::Rank { rank: 1, .. }), rank.number != 1);
            report += &format!("{error}\n");
        }
        Ok(report)
    });
    for report in jobs.iter().flat_map(|jobs| jobs.reports(3, "")) {
        assert_eq!(report.lines().count(), cases.len(), "{report}");
        for (line, (_, expected)) in report.lines().zip(cases) {
            assert!(line.contains(expected), "{line}");
        }
    }
}

#[test]
fn an_error_on_one_rank_leaves_all_at_the_last_step_and_able_to_go_on() {
    let jobs = Jobs::of(|rank| {
        let (failing, data) = (rank.number == 1, classes(ROWS, 0)?);
        let broken = data.clone().augment(move |_| match failing {
            true => Err(Error::other("unreadable row")),
            false => Ok(()),
        });
        let mut together = trainer(adam()).epochs(2).mpi().on_step(move |step, _| {
            match failing && step.step == 7 {
                true => Err(Error::other("failed callback")),
                false => Ok(Control::Continue),
            }
        });
        let mut net = mlp().build()?;
        for (data, cause) in [(&data, "failed callback"), (&broken, "unreadable row")] {
            assert!(together.fit(&mut net, data).unwrap_err().to_string().contains(cause));
        }
        let together = fitted(together, net, &data)?;
        assert_close(&together, &fitted(trainer(adam()).epochs(3), mlp().build()?, &data)?);
        Ok(fingerprint(&together.0))
    });
    jobs.inspect(|jobs| drop(jobs.unanimous(3, "")));
}

#[test]
fn all_ranks_diverge_at_the_same_step() {
    let jobs = Jobs::of(|_| {
        let net = mlp().activation(Activation::Relu).build()?;
        let error = fitted(trainer(Sgd::new(1e12)).mpi(), net, &classes(ROWS, 0)?).unwrap_err();
        assert!(matches!(error, Error::Diverged { .. }), "{error}");
        Ok(error.to_string())
    });
    jobs.inspect(|jobs| drop(jobs.unanimous(2, "")));
}

#[test]
fn a_rank_that_never_calls_fit_is_named() {
    let jobs = Jobs::of(|rank| {
        if rank.number == 1 {
            return Ok("gave up".to_owned());
        }
        let attempt = || fitted(trainer(adam()).mpi(), mlp().build()?, &classes(ROWS, 0)?);
        assert!(attempt().is_err());
        attempt().map(|_| String::new())
    });
    let Some(jobs) = jobs else { return };
    let missed = "error: rank 1: its program ended without this call of `fit`";
    assert_eq!(jobs.reports(3, ""), [missed, "gave up", missed]);
}

#[test]
fn a_panic_or_an_exit_in_the_middle_ends_the_job() {
    let jobs = Jobs::of(|rank| {
        let trainer = trainer(adam()).mpi().on_step(|step, _| {
            if (rank.number, step.step) == (1, 3) {
                eprintln!("giving up");
                match rank.case.as_str() {
                    "panic" => panic!("on purpose"),
                    _ => std::process::exit(0),
                }
            }
            Ok(Control::Continue)
        });
        fitted(trainer, mlp().build()?, &classes(ROWS, 0)?).map(|_| String::new())
    });
    let Some(jobs) = jobs else { return };
    for case in ["panic", "exit"] {
        let output = jobs.launch(2, case);
        let transcript = transcript(&output);
        assert!(!output.status.success() && transcript.contains("giving up"), "{transcript}");
    }
}

#[test]
fn a_second_thread_is_refused() {
    let jobs = Jobs::of(|_| std::thread::spawn(mpi::rank).join().unwrap().map(|_| String::new()));
    jobs.inspect(|jobs| assert!(jobs.reports(1, "")[0].contains("one thread only")));
}
