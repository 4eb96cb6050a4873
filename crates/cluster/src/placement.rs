//! Choosing nodes for a tenant.

use lodger::TenantPath;
use lodger::kv::tuple::pack;
use xxhash_rust::xxh3::xxh3_64;

use crate::Node;

/// Chooses the nodes of a tenant's copies, one at a time. The first is its home.
///
/// Rebalancing moves each tenant to the nodes that would be chosen now, so the same question should
/// get the same answer.
pub trait Placement: Send + Sync + 'static {
    /// Returns one of `candidates` for the next copy, or `None` if none will do. `holders` have the others.
    fn choose<'n>(
        &self,
        tenant: &TenantPath,
        candidates: &[&'n Node],
        holders: &[&Node],
    ) -> Option<&'n Node>;
}

/// Gives each node a share of the tenants in proportion to its capacity.
///
/// It is rendezvous hashing, so a new node takes its share and nothing else moves.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weighted;

/// Puts a tenant's copies on nodes with different values of a label, as far as there are any, and
/// otherwise chooses as [`Weighted`] does.
#[derive(Clone, Debug)]
pub struct Spread(String);

impl Placement for Weighted {
    fn choose<'n>(
        &self,
        tenant: &TenantPath,
        candidates: &[&'n Node],
        _: &[&Node],
    ) -> Option<&'n Node> {
        // Of exponential waits with these rates, each is the shortest in proportion to its rate.
        let wait = |node: &Node| {
            let hash = xxh3_64(&pack((&node.name, tenant.segments())));
            -(((hash >> 12) as f64 + 0.5) / (1u64 << 52) as f64).ln() / f64::from(node.capacity)
        };
        candidates.iter().copied().min_by(|a, b| wait(a).total_cmp(&wait(b)))
    }
}

impl Spread {
    /// Spreads over the values of `label`, such as `"rack"`.
    pub fn over(label: impl Into<String>) -> Self {
        Self(label.into())
    }
}

impl Placement for Spread {
    fn choose<'n>(
        &self,
        tenant: &TenantPath,
        candidates: &[&'n Node],
        holders: &[&Node],
    ) -> Option<&'n Node> {
        let neighbours = |node: &Node| {
            holders.iter().filter(|it| it.labels.get(&self.0) == node.labels.get(&self.0)).count()
        };
        let fewest = candidates.iter().map(|node| neighbours(node)).min()?;
        let apart =
            Vec::from_iter(candidates.iter().copied().filter(|node| neighbours(node) == fewest));
        Weighted.choose(tenant, &apart, holders)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(name: &str, capacity: u32, rack: &str) -> Node {
        Node { capacity, labels: [("rack".into(), rack.into())].into(), ..Node::new(name, "") }
    }

    fn tenants() -> impl Iterator<Item = TenantPath> {
        (0..8000).map(|number| TenantPath::new([number.to_string()]))
    }

    #[test]
    fn shares_follow_capacities_and_only_a_new_nodes_share_moves() {
        let [a, b, c] = [node("a", 100, ""), node("b", 300, ""), node("c", 400, "")];
        let mut on_a = 0;
        let mut on_c = 0;
        for tenant in tenants() {
            let before = Weighted.choose(&tenant, &[&a, &b], &[]).unwrap();
            let after = Weighted.choose(&tenant, &[&a, &b, &c], &[]).unwrap();
            assert!(after == before || *after == c);
            on_a += i32::from(*before == a);
            on_c += i32::from(*after == c);
        }
        assert!((on_a - 2000).abs() < 150 && (on_c - 4000).abs() < 150, "{on_a} and {on_c}");
    }

    #[test]
    fn copies_share_a_rack_only_if_they_must() {
        let [a, b, c] = [node("a", 100, "1"), node("b", 900, "1"), node("c", 1, "2")];
        for tenant in tenants() {
            assert_eq!(Spread::over("rack").choose(&tenant, &[&b, &c], &[&a]), Some(&c));
            assert_eq!(Spread::over("rack").choose(&tenant, &[&b], &[&a, &c]), Some(&b));
        }
    }
}
