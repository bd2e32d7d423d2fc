//! How many categories a column may have, and when they get an embedding.

use super::variable::Coding;
use crate::table::schema::Order;

/// A target may have this many classes, and a column that `categorical` names this many one-hot
/// categories.
pub const MAX_CATEGORIES: usize = 10_000;
/// Without being asked, a column gets at most this many one-hot categories.
const AUTOMATIC_CATEGORIES: usize = 1_000;
/// Where there are embeddings, a column of more categories than this gets one.
const EMBEDDED_ABOVE: usize = 100;
const MAX_EMBEDDED_CATEGORIES: usize = 100_000;

/// This says what becomes of a column of many categories, which depends on who builds the network.
#[derive(Clone, Copy, PartialEq)]
pub enum ManyCategories {
    OneHot,
    Embedded,
}

impl ManyCategories {
    /// Returns the most categories that a column other than the target may have.
    pub fn limit(self, order: Option<Order>) -> usize {
        match (self, order) {
            (Self::Embedded, _) => MAX_EMBEDDED_CATEGORIES,
            (Self::OneHot, None) => AUTOMATIC_CATEGORIES,
            (Self::OneHot, Some(_)) => MAX_CATEGORIES,
        }
    }

    /// Turns a one-hot coding into an embedding, where one is due.
    pub fn apply(self, coding: Coding) -> Coding {
        match coding {
            Coding::Categorical(vocabulary)
                if self == Self::Embedded && vocabulary.len() > EMBEDDED_ABOVE =>
            {
                Coding::Embedded(vocabulary)
            }
            coding => coding,
        }
    }
}
