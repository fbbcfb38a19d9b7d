//! EC2's vCPU quotas.

use super::CapacityType;
use crate::base::InstanceType;

/// A quota's code in Service Quotas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QuotaCode(&'static str);

impl QuotaCode {
    /// The quota that such instances count against, if one is known.
    pub fn of(instance_type: &InstanceType, capacity_type: CapacityType) -> Option<Self> {
        let family = instance_type.as_str().split(|c: char| !c.is_ascii_lowercase()).next()?;
        let (on_demand, spot) = match family {
            "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => ("L-1216C47A", Some("L-34B43A08")),
            "g" | "gr" | "vt" => ("L-DB2E81BA", Some("L-3819A6DF")),
            "dl" => ("L-6E869C2A", Some("L-85EED4F7")),
            "f" => ("L-74FC7D96", Some("L-88CF9481")),
            "inf" => ("L-1945791B", Some("L-B5D1601B")),
            "x" => ("L-7295265B", Some("L-E3A00192")),
            "hpc" => ("L-F7808C92", None),
            "p" => ("L-417A185B", None),
            "trn" => ("L-2C3B7624", None),
            "u" => ("L-43DA4232", None),
            _ => return None,
        };
        match capacity_type {
            CapacityType::OnDemand => Some(Self(on_demand)),
            CapacityType::Spot => spot.map(Self),
            CapacityType::Reserved => None,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }
}

/// In vCPUs, for the whole account in the cluster's region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    pub limit: usize,
    pub used: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_all_the_letters_before_the_generation() {
        let code = |name: &str| QuotaCode::of(&name.into(), CapacityType::OnDemand);
        assert_eq!(code("im4gn.large"), code("m7i-flex.large"));
        assert_ne!(code("inf2.xlarge"), code("i4i.large"));
        assert_eq!(code("mac2.metal"), None);
        assert_ne!(QuotaCode::of(&"m7i.large".into(), CapacityType::Spot), code("m7i.large"));
    }
}
