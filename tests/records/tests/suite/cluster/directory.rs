//! IDs, lookup keys, placement and load.

use std::collections::BTreeSet;
use std::thread;

use lodger::ErrorKind;
use lodger_cluster::{Cluster, Node, NodeStatus, Work};
use lodger_tests::games;

use super::{Machines, failure, live, player, store};

#[test]
fn ids_are_never_repeated_across_processes_and_restarts() {
    let (machines, cluster) = Machines::create(Cluster::options(), &[]);
    let run = |count| {
        let (_, cluster) = machines.join();
        Vec::from_iter((0..count).map(|_| cluster.next_id("user").unwrap()))
    };
    let ids = thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| [1, 3000, 5].map(run).concat()))
            .map(|it| it.join().unwrap())
    })
    .concat();
    assert_eq!(BTreeSet::from_iter(&ids).len(), 4 * 3006);
    assert_eq!(cluster.next_id("order").unwrap(), 1);
}

#[test]
fn a_split_directory_shares_out_tenants_and_lookup_keys() {
    let (machines, cluster) = Machines::create(Cluster::options().split_over(["p1", "p2"]), &["a"]);
    let commits = || ["directory", "p1", "p2"].map(|part| machines.database(part).stats().commits);
    let (before, emails) = (commits(), cluster.lookup("email"));
    for id in 0..30 {
        emails.insert(&format!("{id}@example.com"), id).unwrap();
        store(&cluster, &id.to_string()).save(&player(1)).unwrap();
    }
    assert!(commits().iter().zip(before).all(|(after, before)| *after > before + 10));

    let (_, other) = machines.join();
    assert_eq!((other.tenants().count(), other.node_loads().unwrap()[0].homes), (30, 30));
    assert_eq!(other.lookup("email").get("7@example.com").unwrap(), Some(7));
    assert_eq!(other.lookup("phone").get("7@example.com").unwrap(), None);
    assert_eq!(
        [7, 8].map(|id| failure(emails.insert("7@example.com", id))),
        [None, Some(ErrorKind::UniqueViolation)]
    );
    assert_eq!(
        [8, 7, 7].map(|id| emails.remove("7@example.com", id).unwrap()),
        [false, true, false]
    );
}

#[test]
fn tenants_go_to_the_nodes_of_their_type_apart_by_rack_and_never_to_a_full_one() {
    let (_, cluster) = Machines::create(Cluster::options().copies(2).spread_over("rack"), &[]);
    assert_eq!(failure(store(&cluster, "t").save(&player(1))), Some(ErrorKind::Unavailable));
    for (name, rack) in [("a", "1"), ("b", "1"), ("c", "2"), ("full", "3"), ("orders", "4")] {
        let mut node = Node::new(name, name);
        node.labels.insert("rack".into(), rack.into());
        node.id_types.extend((name == "orders").then(|| "order".into()));
        node.status = if name == "full" { NodeStatus::Full } else { NodeStatus::Active };
        cluster.add_node(node).unwrap();
    }
    let mut placements = BTreeSet::new();
    for tenant in (0..20).map(|number| number.to_string()) {
        store(&cluster, &tenant).save(&player(1)).unwrap();
        placements
            .insert(BTreeSet::from_iter(live(&cluster, &tenant)).into_iter().collect::<String>());
    }
    assert_eq!(placements, ["ac".to_owned(), "bc".to_owned()].into());
    cluster.store(["order", "1"], games::schema()).unwrap().save(&player(1)).unwrap();
    assert_eq!(
        cluster.locate(["order", "1"]).map(|it| (it.home, it.copies.len())).unwrap(),
        ("orders".into(), 1)
    );
}

#[test]
fn the_hottest_tenant_is_listed_and_stays_where_it_is_moved() {
    let (_, cluster) = Machines::create(Cluster::options().copies(1), &["a", "b"]);
    for (tenant, saves) in [("warm", 5), ("hot", 20), ("cold", 1)] {
        (0..saves).for_each(|id| store(&cluster, tenant).save(&player(id)).unwrap());
    }
    let hottest = cluster.hottest_tenants().unwrap();
    assert_eq!(
        Vec::from_iter(hottest.iter().map(|it| it.tenant.to_string())),
        ["hot", "warm", "cold"]
    );
    let operations: u64 = cluster.node_loads().unwrap().iter().map(|it| it.operations).sum();
    assert!(operations >= 26 && hottest[0].bytes > hottest[1].bytes);

    let other = if live(&cluster, "hot") == ["a"] { "b" } else { "a" };
    cluster
        .move_tenant(&hottest[0].tenant, other)
        .and_then(|()| cluster.work(Work::new()))
        .unwrap();
    assert_eq!(cluster.rebalance().and_then(|()| cluster.work(Work::new())).unwrap().jobs, 0);
    assert_eq!(live(&cluster, "hot"), [other]);
}
