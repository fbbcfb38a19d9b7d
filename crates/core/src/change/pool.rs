//! The replacement of a pool's nodes.

use serde::{Deserialize, Serialize};

use crate::{
    base::Minor,
    cluster::{Node, Pool},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolChange {
    pub pool: Pool,
    pub from: Minor,
    pub to: Minor,
    pub nodes: usize,
}

impl PoolChange {
    pub fn old_nodes<'a>(&self, nodes: &'a [Node]) -> Vec<&'a Node> {
        let is_old = |node: &&Node| node.may_stay() && node.kubelet < self.to;
        nodes.iter().filter(|node| node.pool.as_ref() == Some(&self.pool)).filter(is_old).collect()
    }
}
