//! Reading and applying roles and their bindings.

use kube::core::{
    Request,
    params::{GetParams, Patch, PatchParams},
};
use serde::de::IgnoredAny;
use serde_json::Value;
use stepup_core::base::{Class, Result};

use crate::Kube;

/// The collection and the name of the RBAC object in `manifest`.
fn place(manifest: &Value) -> Result<(Request, &str)> {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str);
    let (kind, name) =
        text("/kind").zip(text("/metadata/name")).ok_or_else(|| Class::Unexpected.error("a manifest has no name"))?;
    let namespace = text("/metadata/namespace").map(|it| format!("namespaces/{it}/")).unwrap_or_default();
    Ok((Request::new(format!("/apis/rbac.authorization.k8s.io/v1/{namespace}{}s", kind.to_lowercase())), name))
}

impl Kube {
    /// The live object of the same kind and name as `manifest`.
    pub async fn rbac_object(&self, manifest: &Value) -> Result<Option<Value>> {
        let (collection, name) = place(manifest)?;
        self.find(collection.get(name, &GetParams::default())).await
    }

    /// Forced, since an earlier release's objects may have come from `kubectl`.
    pub async fn apply_rbac(&self, manifest: &Value) -> Result<()> {
        let (collection, name) = place(manifest)?;
        let call = collection.patch(name, &PatchParams::apply("eks-stepup").force(), &Patch::Apply(manifest));
        self.send::<IgnoredAny>(call).await.map(drop)
    }
}
