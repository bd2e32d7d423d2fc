//! Finds the cells of a new row that are unlike the training rows.

use crate::table::encode::variable::{Code, MISSING, UNSEEN, Variable};

/// These columns of a row hold something unlike the training rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StrangeColumns {
    pub unseen: Vec<String>,
    pub out_of_range: Vec<String>,
}

impl StrangeColumns {
    /// Returns the strange columns of a row that has a code for each feature, if there are any.
    pub fn find(
        features: &[Variable],
        mut codes: &[Code],
        training_rows: usize,
    ) -> Option<Box<Self>> {
        let mut strange = Self::default();
        for variables in features.chunk_by(|one, next| one.position == next.position) {
            let (own_codes, rest) = codes.split_at(variables.len());
            codes = rest;
            let name = &variables[0].name;
            if is_unseen(variables, own_codes) {
                strange.unseen.push(name.clone());
            }
            if is_out_of_range(variables, own_codes, training_rows) {
                strange.out_of_range.push(name.clone());
            }
        }
        (strange != Self::default()).then(|| Box::new(strange))
    }
}

/// The variables are those of one column.
fn is_unseen(variables: &[Variable], codes: &[Code]) -> bool {
    let is_missing = codes.iter().all(|&code| code == MISSING);
    codes.contains(&UNSEEN) || is_missing && !variables.iter().any(Variable::knows_missing)
}

fn is_out_of_range(variables: &[Variable], codes: &[Code], training_rows: usize) -> bool {
    variables.iter().zip(codes).any(|(variable, &code)| {
        code.is_finite() && variable.scale().is_some_and(|scale| scale.is_far(code, training_rows))
    })
}
