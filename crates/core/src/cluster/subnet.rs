//! Subnets and their address ranges.

use std::{fmt, net::Ipv4Addr, str::FromStr};

use crate::base::SubnetId;

#[derive(Clone, Debug)]
pub struct Subnet {
    pub id: SubnetId,
    pub zone: String,
    /// An IPv6-only subnet has none.
    pub cidr: Option<Cidr>,
    pub free: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Cidr {
    network: Ipv4Addr,
    prefix: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an IPv4 CIDR block")]
pub struct NotACidr(String);

impl FromStr for Cidr {
    type Err = NotACidr;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(network, prefix): (&str, &str)| {
            Some(Self { network: network.parse().ok()?, prefix: prefix.parse().ok().filter(|bits| *bits <= 32)? })
        };
        text.split_once('/').and_then(parse).ok_or_else(|| NotACidr(text.to_owned()))
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.network, self.prefix)
    }
}

impl Subnet {
    pub(crate) fn holds(&self, address: Ipv4Addr) -> bool {
        self.cidr.is_some_and(|cidr| (cidr.network.to_bits() ^ address.to_bits()).leading_zeros() >= cidr.prefix)
    }
}
