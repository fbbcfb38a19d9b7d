//! The few things in a node's user data that decide whether a newer kubelet starts. Nothing else of it is kept.

use std::{collections::BTreeSet, io::Read};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::read::GzDecoder;
use strum::IntoEnumIterator;

/// User data is 16 KB at most, so no script comes near this.
const UNPACKED_BYTES_MAX: u64 = 1 << 20;

/// Displays as it is written in user data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter)]
pub enum BootOption {
    #[strum(to_string = "systemd.unified_cgroup_hierarchy=0")]
    CgroupV1,
    #[strum(to_string = "failCgroupV1: false")]
    TolerateCgroupV1,
    #[strum(to_string = "--pod-infra-container-image")]
    PodInfraImage,
    /// How Amazon Linux 2 joins a cluster.
    #[strum(to_string = "/etc/eks/bootstrap.sh")]
    BootstrapScript,
    /// How Amazon Linux 2023 does.
    #[strum(to_string = "node.eks.aws/v1")]
    NodeConfig,
}

impl BootOption {
    /// Those in Base64 user data, outside its comments. eksctl compresses its own.
    pub fn all_in(user_data: &str) -> BTreeSet<Self> {
        let bytes = STANDARD.decode(user_data).unwrap_or_else(|_| user_data.into());
        let mut unpacked = Vec::new();
        let is_compressed = GzDecoder::new(&bytes[..]).take(UNPACKED_BYTES_MAX).read_to_end(&mut unpacked).is_ok();
        let bytes = if is_compressed { unpacked } else { bytes };
        let bare = |text: &str| text.replace(['"', '\'', ' '], "");
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().map(bare).filter(|line| !line.starts_with('#')).collect();
        Self::iter().filter(|option| lines.iter().any(|line| line.contains(&bare(&option.to_string())))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_found_however_they_are_quoted_and_not_in_comments() {
        let script = "grubby --args=\"systemd.unified_cgroup_hierarchy=0\"\n{\"failCgroupV1\":false}\n  # --pod-infra-container-image";
        assert_eq!(
            BootOption::all_in(&STANDARD.encode(script)),
            [BootOption::CgroupV1, BootOption::TolerateCgroupV1].into()
        );
    }
}
