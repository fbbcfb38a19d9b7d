//! Whether a custom image's user data can join it to the cluster. EKS adds nothing to such user data.

use std::io::Read;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::read::GzDecoder;

use super::World;
use crate::{base::Json, scenario::Nodegroup};

impl World {
    /// What the boot output says if it cannot. User data of neither known kind is taken to work.
    pub(super) fn boot_trouble(&self, group: &Nodegroup) -> Option<&'static str> {
        let image = self.region.images.iter().find(|it| group.is_custom() && it["ImageId"] == group.release_version)?;
        let in_template =
            || self.template_version(group.template()?.0, group.template()?.1)?.pointer("/LaunchTemplateData/UserData");
        let bytes = STANDARD.decode(group.rest.get("userData").or_else(in_template)?.as_str()?).ok()?;
        let mut text = String::new();
        if GzDecoder::new(&bytes[..]).take(1 << 20).read_to_string(&mut text).is_err() {
            text = String::from_utf8_lossy(&bytes).into_owned();
        }
        let has = |word| text.lines().any(|line| line.contains(word) && !line.trim_start().starts_with('#'));
        let name = image.text("/Name");
        match (has("/etc/eks/bootstrap.sh"), has("kind: NodeConfig")) {
            (true, false) if name.contains("al2023") => {
                Some("bootstrap.sh has been removed from AL2023-based EKS AMIs")
            }
            (false, true) if name.starts_with("amazon-eks-") && !name.contains("al2023") => {
                Some("Unhandled unknown content-type (application/node.eks.aws) userdata")
            }
            _ => None,
        }
    }
}
