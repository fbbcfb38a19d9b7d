//! Container image references.

use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::base::{AddonVersion, Digest, is_account, is_region};

/// `[registry[:port]/]repository[:tag][@digest]`
#[derive(Clone, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Image {
    /// Registry and repository, exactly as the workload has them.
    pub name: String,
    pub tag: Option<AddonVersion>,
    pub digest: Option<Digest>,
}

/// The images of a workload that move together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Images {
    pub main: Image,
    pub init: Option<Image>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an image reference")]
pub struct NotAnImage(String);

impl FromStr for Image {
    type Err = NotAnImage;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let (name, tag) = match rest.rsplit_once(':') {
            // A colon before the last slash belongs to the registry's port.
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (rest, None),
        };
        if [Some(name), tag, digest].contains(&Some("")) || text.contains(char::is_whitespace) {
            return Err(NotAnImage(text.to_owned()));
        }
        Ok(Self { name: name.to_owned(), tag: tag.map(Into::into), digest: digest.map(Into::into) })
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@{digest}")?;
        }
        Ok(())
    }
}

impl Image {
    /// The tag by which it is pulled. A digest takes its place.
    pub(crate) fn pulled_tag(&self) -> Option<&AddonVersion> {
        if self.digest.is_none() { self.tag.as_ref() } else { None }
    }
    /// The tag, or the digest where there is none.
    pub fn label(&self) -> &str {
        let digest = self.digest.as_ref().map(Digest::as_str);
        self.tag.as_ref().map(AddonVersion::as_str).or(digest).unwrap_or("latest")
    }

    pub fn ecr_repository(&self) -> Option<EcrRepository> {
        let (host, repository) = self.name.split_once('/')?;
        let (account, region) = match host.split('.').collect::<Vec<_>>()[..] {
            [account, "dkr", "ecr" | "ecr-fips", region, ..] | [account, "dkr-ecr" | "dkr-ecr-fips", region, ..] => {
                (account, region)
            }
            _ => return None,
        };
        (is_account(account) && is_region(region)).then(|| EcrRepository {
            account: account.to_owned(),
            region: region.to_owned(),
            name: repository.to_owned(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EcrRepository {
    pub account: String,
    pub region: String,
    pub name: String,
}

impl EcrRepository {
    /// The repository in which EKS publishes `name` for a region, and which mirrors copy.
    pub fn of_eks(region: &str, name: &str) -> Self {
        let account = match region {
            "af-south-1" => "877085696533",
            "ap-east-1" => "800184023465",
            "ap-east-2" => "533267051163",
            "ap-south-2" => "900889452093",
            "ap-southeast-3" => "296578399912",
            "ap-southeast-4" => "491585149902",
            "ap-southeast-5" => "151610086707",
            "ap-southeast-6" => "333609536671",
            "ap-southeast-7" => "121268973566",
            "ca-west-1" => "761377655185",
            "cn-north-1" => "918309763551",
            "cn-northwest-1" => "961992271922",
            "eu-central-2" => "900612956339",
            "eu-south-1" => "590381155156",
            "eu-south-2" => "455263428931",
            "il-central-1" => "066635153087",
            "me-central-1" => "759879836304",
            "me-south-1" => "558608220178",
            "mx-central-1" => "730335286997",
            "us-gov-east-1" => "151742754352",
            "us-gov-west-1" => "013241004608",
            _ => "602401143452",
        };
        Self { account: account.to_owned(), region: region.to_owned(), name: name.to_owned() }
    }

    pub fn uri(&self) -> String {
        let Self { account, region, name } = self;
        format!("{account}.dkr.ecr.{region}.amazonaws.com{}/{name}", if region.starts_with("cn-") { ".cn" } else { "" })
    }

    pub fn is_published_by_eks(&self) -> bool {
        *self == Self::of_eks(&self.region, &self.name)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::mutations;

    const SEEDS: &[&str] = &[
        "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy:v1.33.10-minimal-eksbuild.62",
        "host:5000/a:v1@sha256:ab",
        "a",
    ];

    proptest! {
        #[test]
        fn a_reference_is_refused_or_kept_whole_and_takes_a_new_tag(text in mutations(SEEDS, &[":", "/", "@", ".", "-", " ", "", "é", "99999999999999999999"])) {
            if let Ok(image) = text.parse::<Image>() {
                prop_assert_eq!(image.to_string(), text);
                prop_assert!(image.tag.as_ref().is_none_or(|tag| !tag.is_newer_than(tag)));
                let retagged = Image { tag: Some("v2".into()), digest: None, ..image.clone() };
                prop_assert_eq!(retagged.ecr_repository(), image.ecr_repository());
                prop_assert_eq!(retagged.to_string().parse::<Image>().ok(), Some(retagged));
            }
        }
    }

    #[test]
    fn ports_tags_and_digests_are_told_apart() {
        for (text, name, label) in [
            ("mirror.example:5000/eks/kube-proxy", "mirror.example:5000/eks/kube-proxy", "latest"),
            ("mirror.example:5000/kube-proxy:v1@sha256:ab", "mirror.example:5000/kube-proxy", "v1"),
            ("kube-proxy@sha256:ab", "kube-proxy", "sha256:ab"),
        ] {
            let image: Image = text.parse().unwrap();
            assert_eq!((image.name.as_str(), image.label(), image.to_string().as_str()), (name, label, text));
        }
        assert!("kube-proxy:".parse::<Image>().is_err());
    }

    #[test]
    fn ecr_hosts_are_recognised_in_every_partition() {
        let repository = |text: &str| text.parse::<Image>().unwrap().ecr_repository();
        let china = repository("918309763551.dkr.ecr.cn-north-1.amazonaws.com.cn/eks/kube-proxy:v1").unwrap();
        assert!(china.is_published_by_eks());
        let cache = repository("111122223333.dkr.ecr.us-west-2.amazonaws.com/cache/eks/kube-proxy:v1").unwrap();
        assert_eq!((cache.name.as_str(), cache.is_published_by_eks()), ("cache/eks/kube-proxy", false));
        assert_eq!(repository("public.ecr.aws/eks/kube-proxy:v1"), None);
    }
}
