//! Options that mean nothing for the pool that they name. Whoever wrote one would rely on it.

use crate::{
    base::{Code, Direction, Finding, text::listed},
    cluster::{NodeClass, Pin, Pool, Snapshot},
    request::{PinPolicy, Request},
};

pub(super) fn mistakes(request: &Request, snapshot: &Snapshot) -> Vec<Finding> {
    let mut mistakes = Vec::new();
    let pools = snapshot.karpenter_pools();
    for pool in pools.iter().chain([&Pool::Fargate]) {
        let name = pool.name();
        let as_group = request.nodegroups.named.get(&name).filter(|_| snapshot.group(&name).is_none());
        for key in as_group.map(|options| options.keys_for_groups()).unwrap_or_default() {
            let remedy = match pool {
                Pool::Karpenter(_) if key != "force" => {
                    r#"Remove it. To choose its image, edit its EC2NodeClass or use `"pin": "move"` under `nodepools`."#
                }
                _ => "Remove it.",
            };
            let message = format!("`{key}` means nothing for {pool}, whose nodes {} replaces.", pool.owner());
            mistakes.push(Code::InvalidRequest.blocker(format!("request.nodegroups.{name}.{key}"), message, remedy));
        }
    }
    for pool in pools.iter().filter(|pool| request.moves_pin(pool)) {
        let (name, class) = (pool.name(), snapshot.pools.class_of(pool));
        let mistake =
            |message, remedy| Code::InvalidRequest.blocker(format!("request.nodepools.{name}.pin"), message, remedy);
        let is_named = request.nodepools.named.get(&name).is_some_and(|it| it.pin == Some(PinPolicy::Move));
        match (class, why_not_movable(class, request.direction)) {
            (_, Some(why)) if is_named => {
                mistakes.push(mistake(format!("{pool} has no pin to move, because {why}."), "Remove `pin`."))
            }
            (Some(class), None) => {
                let shares_it = |other: &&Pool| snapshot.pools.class_of(other).is_some_and(|it| it.name == class.name);
                let unasked: Vec<_> = pools.iter().filter(shares_it).filter(|it| !request.moves_pin(it)).collect();
                if !unasked.is_empty() {
                    let message = format!(
                        "Moving the pin of {pool} would also roll {}, since they share {}.",
                        listed(unasked),
                        class.name.resource()
                    );
                    mistakes.push(mistake(
                        message,
                        "Move the pins of all of them or of none, or give them separate classes.",
                    ));
                }
            }
            _ => {}
        }
    }
    mistakes
}

fn why_not_movable(class: Option<&NodeClass>, direction: Direction) -> Option<&'static str> {
    match class.map(NodeClass::pin) {
        None => Some("Auto Mode chooses its image"),
        Some(None) => Some(
            "its class selects neither by an alias, nor by ids, nor by SSM parameters below /eks-stepup/versions/CLUSTER/",
        ),
        Some(Some(Pin::Alias(alias))) if alias.release().is_none() && direction == Direction::Up => {
            Some("its class follows the latest release by itself")
        }
        Some(Some(_)) => None,
    }
}
