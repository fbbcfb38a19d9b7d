//! How large a request may be. It travels in payloads beside the run and the result, and those have a limit too.

use serde_json::Value;

use crate::base::{Code, Finding};

const BYTES_MAX: usize = 64 * 1024;

/// The deepest key is at level 4.
const LEVELS_MAX: usize = 16;

pub(super) fn excess(request: &Value) -> Option<Finding> {
    let (message, remedy) = if is_deeper_than(request, LEVELS_MAX) {
        (
            format!("The request is nested more than {LEVELS_MAX} levels deep."),
            "Write it as docs/reference/request.md shows.",
        )
    } else if request.to_string().len() > BYTES_MAX {
        let message = format!("The request is larger than {} KiB.", BYTES_MAX / 1024);
        (message, r#"Use "*" for what groups or add-ons share, and globs in waivers."#)
    } else {
        return None;
    };
    Some(Code::InvalidRequest.blocker("request", message, remedy))
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let mut inner =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|it| it.values()));
    inner.any(|value| levels == 0 || is_deeper_than(value, levels - 1))
}
