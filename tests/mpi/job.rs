//! Runs a part of a test on several ranks, by starting that same test again under `mpirun`.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::{env, fs, thread};

use gemmnet::{Result, mpi};
use tempfile::TempDir;

use crate::mpirun::{CROWDED, mpirun};

const FOLDER: &str = "GEMMNET_TEST_FOLDER";
const CASE: &str = "GEMMNET_TEST_CASE";
/// In this case the program starts and ends MPI itself.
pub const HOST_STARTS_MPI: &str = "host";

/// What a rank knows of its job.
pub struct Rank {
    pub number: usize,
    pub count: usize,
    /// Which of the test's jobs this is.
    pub case: String,
    /// Shared by all jobs of the test.
    pub folder: PathBuf,
}

pub struct Jobs(TempDir);

impl Jobs {
    /// Within a job, runs `work`, records what it returns, and gives `None`.
    pub fn of(work: impl FnOnce(&Rank) -> Result<String>) -> Option<Self> {
        let (Some(folder), Ok(case)) = (env::var_os(FOLDER), env::var(CASE)) else {
            return Some(Self(TempDir::new().unwrap()));
        };
        let _universe = (case == HOST_STARTS_MPI).then(|| ::mpi::initialize().unwrap());
        let (number, count) = (mpi::rank().unwrap(), mpi::ranks().unwrap());
        let rank = Rank { number, count, case, folder: folder.into() };
        let report = work(&rank).unwrap_or_else(|error| format!("error: {error}"));
        fs::write(report_path(&rank.folder, number), report).unwrap();
        None
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Runs a job, and checks only that it does not hang.
    pub fn launch(&self, ranks: usize, case: &str) -> Output {
        let test = thread::current().name().expect("a test's thread has its name").to_owned();
        let output = mpirun(ranks, CROWDED, self.folder())
            .arg(env::current_exe().unwrap())
            .args([&test, "--exact", "--nocapture"])
            .env(FOLDER, self.folder())
            .env(CASE, case)
            .output()
            .expect("mpirun is installed");
        assert!(!transcript(&output).contains("time limit"), "{case}: {}", transcript(&output));
        output
    }

    /// What each rank of a job returned. Every process must end well.
    pub fn reports(&self, ranks: usize, case: &str) -> Vec<String> {
        let output = self.launch(ranks, case);
        assert!(output.status.success(), "{case} on {ranks} ranks: {}", transcript(&output));
        let take = |rank| {
            let path = report_path(self.folder(), rank);
            let report = fs::read_to_string(&path).unwrap();
            fs::remove_file(path).unwrap();
            report
        };
        (0..ranks).map(take).collect()
    }

    /// Checks that all ranks of a job return the same, and no error.
    pub fn unanimous(&self, ranks: usize, case: &str) -> String {
        let reports = self.reports(ranks, case);
        let agree = |report: &String| *report == reports[0] && !report.starts_with("error");
        assert!(reports.iter().all(agree), "{case}: {reports:#?}");
        reports[0].clone()
    }
}

fn report_path(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("report-{rank}"))
}

pub fn transcript(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr[..]].concat()).into_owned()
}
