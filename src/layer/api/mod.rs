//! What every layer is written against: the trait, its contexts, its properties and its record.

pub(super) mod cache;
pub(super) mod checks;
pub(super) mod context;
pub(super) mod effect;
pub(super) mod fusion;
pub(super) mod layer;
pub(super) mod layer_record;
pub(super) mod layout;
pub(super) mod macros;
pub(super) mod operand;
pub(super) mod operands;
pub(super) mod parallel;
pub(super) mod properties;
pub(super) mod record;
pub(super) mod stepping;
