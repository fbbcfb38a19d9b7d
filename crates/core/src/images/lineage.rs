//! The series that an AMI belongs to, judged by its owner and name.

use crate::base::Minor;

/// An image's name, split round the two parts that change from one image of its line to the next.
/// Family, OS release, variant and architecture are all in the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lineage<'a> {
    prefix: &'a str,
    pub version: Minor,
    middle: &'a str,
    pub(crate) serial: &'a str,
}

impl<'a> Lineage<'a> {
    /// `None` for a name in a form that no known publisher uses.
    pub fn of(name: &'a str) -> Option<Self> {
        // What stands before the Kubernetes version, and before the serial.
        let (before_version, before_serial) = match name {
            _ if name.starts_with("ubuntu-eks") => ("/k8s_", "-server-"),
            _ if name.starts_with("amazon-eks-") => ("-1.", "-v"),
            _ if name.starts_with("bottlerocket-aws-k8s-") => ("-k8s-", "-v"),
            _ if name.starts_with("Windows_Server-") => ("EKS_Optimized-", "-"),
            _ => return None,
        };
        let (prefix, rest) =
            name.split_at_checked(name.find(before_version)? + before_version.trim_end_matches("1.").len())?;
        let (version, rest) = rest.split_at_checked(rest.find(['-', '/'])?)?;
        let (middle, serial) = rest.split_at_checked(rest.rfind(before_serial)? + before_serial.len())?;
        serial.starts_with(|c: char| c.is_ascii_digit()).then_some(Self {
            prefix,
            version: version.parse().ok()?,
            middle,
            serial,
        })
    }

    /// A DescribeImages filter for this line's images of `version`.
    pub fn pattern(&self, version: Minor) -> String {
        format!("{}{version}{}*", self.prefix, self.middle)
    }

    pub(crate) fn includes(&self, name: &str, version: Minor) -> bool {
        Lineage::of(name).is_some_and(|it| (it.prefix, it.version, it.middle) == (self.prefix, version, self.middle))
    }

    /// The SSM parameter that names the image which the publisher recommends for `version`.
    pub fn recommendation(&self, version: Minor) -> Option<String> {
        self.parameter(version, None)
    }

    /// The SSM parameter that names this very image.
    pub(crate) fn own_parameter(&self) -> Option<String> {
        self.parameter(self.version, Some(self.serial))
    }

    fn parameter(&self, version: Minor, serial: Option<&str>) -> Option<String> {
        let words = |text: &'a str| text.trim_matches('-').split('-').collect::<Vec<_>>();
        let path = match (&words(self.prefix)[..], &words(self.middle)[..]) {
            (["ubuntu", ..], [.., release, architecture, "server"]) => {
                let product = self.prefix.strip_prefix("ubuntu-")?.split('/').next()?;
                let volume = if self.middle.contains("gp3") { "ebs-gp3" } else { "ebs-gp2" };
                let serial = serial.unwrap_or("current");
                format!(
                    "canonical/ubuntu/{product}/{release}/{version}/stable/{serial}/{architecture}/hvm/{volume}/ami-id"
                )
            }
            (["amazon", "eks", kind @ ..], _) => {
                let shelf = match kind {
                    ["node", "al2023", architecture, variant] => format!("2023/{architecture}/{variant}"),
                    ["node"] => "2".to_owned(),
                    [variant, "node"] => format!("2-{variant}"),
                    _ => return None,
                };
                let folder =
                    serial.map_or_else(|| "recommended".to_owned(), |it| format!("{}{version}-v{it}", self.prefix));
                format!("eks/optimized-ami/{version}/amazon-linux-{shelf}/{folder}/image_id")
            }
            (["bottlerocket", ..], [flavours @ .., architecture, "v"]) => {
                let flavours: String = flavours.iter().flat_map(|flavour| ["-", flavour]).collect();
                let architecture = if *architecture == "aarch64" { "arm64" } else { architecture };
                let folder = serial.and_then(|it| it.split('-').next()).unwrap_or("latest");
                format!("bottlerocket/aws-k8s-{version}{flavours}/{architecture}/{folder}/image_id")
            }
            (["Windows_Server", ..], _) if serial.is_none() => {
                format!("ami-windows-latest/{}{version}/image_id", self.prefix)
            }
            _ => return None,
        };
        Some(format!("/aws/service/{path}"))
    }
}
