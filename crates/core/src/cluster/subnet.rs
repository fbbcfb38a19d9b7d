//! Subnets and their address ranges.

use std::net::Ipv4Addr;

use crate::base::SubnetId;

#[derive(Clone, Debug)]
pub struct Subnet {
    pub id: SubnetId,
    pub zone: String,
    /// An IPv6-only subnet has none.
    pub cidr: Option<Cidr>,
    pub free: usize,
}

pub type Cidr = ipnet::Ipv4Net;

impl Subnet {
    pub(crate) fn holds(&self, address: Ipv4Addr) -> bool {
        self.cidr.is_some_and(|cidr| cidr.contains(&address))
    }
}
