//! A write that fails leaves the last file whole, and nothing beside it.

#![expect(unsafe_code, reason = "std cannot set a process's limits or its user")]

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use gemmnet::optim::Adam;
use gemmnet::train::Control;
use gemmnet::{Error, Network, Result};

use crate::checkpoints::{ROWS, fit, new_path, trainer};
use crate::child;
use crate::networks::*;

/// Every write stops after 500 bytes, as on a disk with that much room. It binds root too.
fn fill_disk(_folder: &Path, full: bool) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives the calls, and ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        assert_eq!(libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit), 0);
        limit.rlim_cur = if full { 500 } else { limit.rlim_max };
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    }
}

/// Permissions do not bind root, which therefore acts as `nobody` for the while.
fn lock_folder(folder: &Path, locked: bool) {
    let act_as = |user| {
        // SAFETY: neither call touches this process's memory.
        assert!(unsafe { libc::getuid() != 0 || libc::seteuid(user) == 0 });
    };
    act_as(0);
    fs::set_permissions(folder, Permissions::from_mode(if locked { 0o555 } else { 0o755 }))
        .unwrap();
    if locked {
        act_as(65534);
    }
}

fn assert_last_file_survives(folder: &Path, obstruct: fn(&Path, bool), kind: ErrorKind) {
    let path = folder.join("run");
    let assert_failed = |result: Result<()>| {
        obstruct(folder, false);
        let Err(Error::Io { path: named, cause, .. }) = result else { panic!("{result:?}") };
        assert_eq!((&named, cause.kind()), (&path, kind));
        assert_eq!(fs::read_dir(folder).unwrap().count(), 1, "a part was left behind");
    };

    let mut failing = trainer().checkpoint(&path).on_step(|step, _| {
        if step.step == 7 {
            obstruct(folder, true);
        }
        Ok(Control::Continue)
    });
    assert_failed(failing.fit(&mut classifier(1), &classes(ROWS)).map(drop));
    let last = fs::read(&path).unwrap();

    let writers: &[fn(&Network, &Path) -> Result<()>] = &[
        |net, path| net.save(path),
        |net, path| net.save_checkpoint(path, &Adam::new(0.1), 0),
        #[cfg(feature = "onnx")]
        |net, path| net.save_onnx(path),
    ];
    // The small one fails as the buffer is flushed, the large one before that.
    for net in [classifier(1), Network::mlp(&[100, 100]).build().unwrap()] {
        for write in writers {
            obstruct(folder, true);
            assert_failed(write(&net, &path));
            assert_eq!(fs::read(&path).unwrap(), last);
        }
    }
    assert_eq!(bits(&fit(trainer().checkpoint(&path), 2).0), bits(&fit(trainer(), 1).0));
}

#[test]
fn a_full_disk_leaves_the_last_file_whole() {
    child::alone(|folder| assert_last_file_survives(folder, fill_disk, ErrorKind::FileTooLarge));
}

#[test]
fn an_unwritable_folder_leaves_the_last_file_whole() {
    child::alone(|folder| {
        assert_last_file_survives(folder, lock_folder, ErrorKind::PermissionDenied);
    });
}

#[test]
fn saving_through_a_link_keeps_the_link_and_the_permissions() {
    let (folder, path) = new_path();
    let link = folder.path().join("latest");
    classifier(1).save(&path).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    symlink(&path, &link).unwrap();

    classifier(2).save(&link).unwrap();
    assert!(link.is_symlink());
    assert_eq!(bits(&Network::load(&path).unwrap()), bits(&classifier(2)));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}
