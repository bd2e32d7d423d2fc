//! The files in a published model's folder.

pub(crate) mod config;
pub(crate) mod folder;
pub(crate) mod module_list;
pub(crate) mod replacement;
pub(crate) mod side_files;
