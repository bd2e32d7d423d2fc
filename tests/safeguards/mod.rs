//! What could go wrong without a word must be right, an error or a notice.

mod changes;
mod class_axis;
mod edited_files;
mod losses;
mod numbers;
mod padding;
mod pictures;
mod resuming;
mod roles;
mod schedules;
mod units;
mod weights;
