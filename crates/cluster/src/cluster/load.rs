//! Reading the [load](crate::load) that processes have reported.

use lodger::Result;
use lodger::kv::Counters;
use lodger::kv::tuple::pack;

use crate::directory::tenants;
use crate::load::top;
use crate::{Cluster, NodeLoad, TenantLoad};

impl Cluster {
    /// Returns what each node holds and has done. Other processes report every ten seconds.
    pub fn node_loads(&self) -> Result<Vec<NodeLoad>> {
        let coordinator = self.coordinator();
        let mut loads = Vec::new();
        coordinator.report_load()?;
        for node in self.nodes()? {
            let counters = |part, key: Vec<u8>| {
                coordinator
                    .directory
                    .read(part, |tx| Ok(Counters::decode(tx.get(key)?.as_deref())?))
            };
            let held = coordinator
                .directory
                .parts
                .iter()
                .map(|part| counters(part, tenants("count").pack(&node.name)));
            let held: Vec<Counters> = held.collect::<Result<_>>()?;
            let [homes, live_copies, other_copies] =
                [0, 1, 2].map(|slot| held.iter().map(|it| it.get(slot) as u64).sum());
            let done = counters(coordinator.first_part(), pack(("load", "node", &node.name)))?;
            let [operations, bytes] = [0, 1].map(|slot| done.get(slot) as u64);
            loads.push(NodeLoad { node, homes, live_copies, other_copies, operations, bytes });
        }
        Ok(loads)
    }

    /// Returns up to 256 tenants with the most operations at their homes, the busiest first.
    pub fn hottest_tenants(&self) -> Result<Vec<TenantLoad>> {
        self.coordinator().report_load()?;
        self.coordinator().directory.read(self.directory(), top)
    }
}
