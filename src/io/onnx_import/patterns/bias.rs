//! A vector that is added to a Linear or a LayerNorm becomes its bias.

use std::sync::LazyLock;

use super::matching::Form;
use crate::error::Result;
use crate::io::onnx_import::draft::{Draft, Id, Op};

static SUM: LazyLock<Form<2>> = LazyLock::new(|| Form::new(|[x, bias]| x + bias));

pub(super) fn added_bias(draft: &mut Draft, id: Id) -> Result<Option<Id>> {
    for [x, vector] in SUM.matches(draft, id) {
        let source = draft.source_of_rows(x);
        let mut op = draft[source].op.clone();
        let (Op::Linear { bias: bias @ None, .. } | Op::LayerNorm { bias: bias @ None, .. }) =
            &mut op
        else {
            continue;
        };
        // Another reader would need the layer a second time, without the bias.
        if draft[x].is_shared || draft[source].is_shared {
            continue;
        }
        *bias = draft.vector_along(vector, x, draft.rank(x) - 1)?;
        if bias.is_some() {
            let biased = draft.push(op, &draft[source].inputs.clone(), draft.shape(source))?;
            return draft.arrange_rows_like(x, source, biased).map(Some);
        }
    }
    Ok(None)
}
