//! Only rank 0 has the file, and any number of ranks can go on from it.

use std::process::{Command, id};

use gemmnet::Result;
use gemmnet::train::Control;

use crate::job::Jobs;
use crate::problem::*;

#[test]
fn a_killed_rank_ends_the_job_and_its_checkpoint_resumes_on_any_number() -> Result<()> {
    let unbroken = || fitted(trainer(adam()), mlp().build()?, &classes(ROWS, 0)?);
    let jobs = Jobs::of(|rank| {
        // The other ranks' folders do not exist, as on other machines.
        let path = rank.folder.join(format!("machine-{}/run.safetensors", rank.number));
        let (fatal_step, mut first_step) = (rank.case.parse().ok(), None);
        let trainer = trainer(adam()).mpi().checkpoint(path).checkpoint_every(3);
        let trainer = trainer.on_step(|step, _| {
            first_step.get_or_insert(step.step);
            if rank.number == 1 && Some(step.step) == fatal_step {
                Command::new("sh").args(["-c", &format!("kill -KILL {}", id())]).status().unwrap();
            }
            Ok(Control::Continue)
        });
        let together = fitted(trainer, mlp().build()?, &classes(ROWS, 0)?)?;
        assert_close(&together, &unbroken()?);
        Ok(format!("from {first_step:?} to {}", fingerprint(&together.0)))
    });
    let Some(jobs) = jobs else { return Ok(()) };
    let path = jobs.folder().join("machine-0/run.safetensors");
    std::fs::create_dir(path.parent().unwrap()).unwrap();
    assert!(!jobs.launch(2, "13").status.success());
    assert!(!jobs.launch(3, "29").status.success());

    let copy = jobs.folder().join("copy.safetensors");
    std::fs::copy(&path, &copy).unwrap();
    let alone = fitted(trainer(adam()).checkpoint(copy), mlp().build()?, &classes(ROWS, 0)?)?;
    assert_close(&alone, &unbroken()?);
    assert!(jobs.unanimous(2, "").starts_with("from Some(28)"));
    assert!(jobs.unanimous(3, "").starts_with("from None"));
    Ok(())
}

#[test]
fn on_the_same_ranks_a_resumed_run_has_the_bits_of_an_unbroken_one() {
    let jobs = Jobs::of(|rank| {
        let (data, path) = (classes(ROWS, 0)?, rank.folder.join("run.safetensors"));
        let new = || trainer(adam()).standardize().validation_split(0.2).early_stopping(20).mpi();
        let stopping = new()
            .checkpoint(&path)
            .on_step(|step, _| Ok(if step.step == 18 { Control::Stop } else { Control::Continue }));
        assert!(fitted(stopping, mlp().build()?, &data)?.1.was_interrupted());
        let resumed = fitted(new().checkpoint(&path), mlp().seed(99).build()?, &data)?.0;
        assert_eq!(fingerprint(&resumed), fingerprint(&fitted(new(), mlp().build()?, &data)?.0));
        Ok(fingerprint(&resumed))
    });
    jobs.inspect(|jobs| drop(jobs.unanimous(3, "")));
}

#[test]
fn a_damaged_file_is_an_error_on_every_rank() {
    let jobs = Jobs::of(|rank| {
        let trainer = trainer(adam()).mpi().checkpoint(rank.folder.join("run.safetensors"));
        fitted(trainer, mlp().build()?, &classes(ROWS, 0)?).map(|_| String::new())
    });
    let Some(jobs) = jobs else { return };
    std::fs::write(jobs.folder().join("run.safetensors"), "short").unwrap();
    for report in jobs.reports(2, "") {
        assert!(report.starts_with("error") && report.contains("truncated"), "{report}");
    }
}
