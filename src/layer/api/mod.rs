//! What every layer is written against: its contexts, its properties and its record.

pub(super) mod alone;
pub(super) mod cache;
pub(super) mod capabilities;
pub(super) mod context;
pub(super) mod effect;
pub(super) mod layout;
pub(super) mod operand;
pub(super) mod record;
pub(super) mod registry;
pub(super) mod rowwise;
pub(super) mod stepping;
