//! Required node affinity and taints, as the scheduler reads them.

use serde_json::Value;

use crate::base::Json;

const TERMS: &str =
    "/spec/template/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

pub(crate) fn terms_of(workload: &Value) -> &[Value] {
    workload.list(TERMS)
}

/// One term must hold, with all of its requirements. A term without any matches no node.
pub(crate) fn admits(terms: &[Value], node: &Value) -> bool {
    let holds = |term: &Value| {
        let (labels, fields) = (term.list("/matchExpressions"), term.list("/matchFields"));
        !(labels.is_empty() && fields.is_empty())
            && labels.iter().all(|it| meets(it, &node["metadata"]["labels"][it.text("/key")]))
            && fields.iter().all(|it| it["key"] == "metadata.name" && meets(it, &node["metadata"]["name"]))
    };
    terms.is_empty() || terms.iter().any(holds)
}

/// Whether the workload's pods tolerate each of the node's taints that keeps pods off.
pub(crate) fn tolerates(workload: &Value, node: &Value) -> bool {
    let is_tolerated = |taint: &Value| {
        let covers = |it: &Value| {
            let agrees = |key: &str| it.text(key).is_empty() || it.text(key) == taint.text(key);
            agrees("/key")
                && agrees("/effect")
                && (it["operator"] == "Exists" || it.text("/value") == taint.text("/value"))
        };
        taint["effect"] == "PreferNoSchedule" || workload.list("/spec/template/spec/tolerations").iter().any(covers)
    };
    node.list("/spec/taints").iter().all(is_tolerated)
}

/// Whether a label's `value`, which is `Null` if there is no such label, meets a selector's requirement.
pub(crate) fn meets(requirement: &Value, value: &Value) -> bool {
    let number = |text: &str| text.parse::<i64>().ok();
    let order = || Some(number(value.as_str()?)?.cmp(&number(requirement.text("/values/0"))?));
    match requirement.text("/operator") {
        "In" => requirement.list("/values").contains(value),
        "NotIn" => !requirement.list("/values").contains(value),
        "Exists" => !value.is_null(),
        "DoesNotExist" => value.is_null(),
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_operator_is_read_and_any_term_will_do() {
        let node = json!({"metadata": {"name": "one", "labels": {"size": "4"}}});
        let term =
            |key, operator, value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
        for (key, operator, value, fits) in [
            ("size", "In", "4", true),
            ("other", "In", "4", false),
            ("size", "NotIn", "4", false),
            ("other", "NotIn", "4", true),
            ("size", "Exists", "", true),
            ("size", "DoesNotExist", "", false),
            ("size", "Gt", "10", false),
            ("size", "Lt", "10", true),
            ("other", "Lt", "10", false),
        ] {
            assert_eq!(admits(&[term(key, operator, value)], &node), fits, "{key} {operator} {value}");
        }
        let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["one"]}]});
        assert!(admits(&[term("size", "In", "8"), by_name], &node));
        assert!(!admits(&[json!({})], &node));
    }
}
