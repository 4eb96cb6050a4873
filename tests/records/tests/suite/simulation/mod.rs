//! Devices sync a store at random while it is written, purged, moved, restored and crashed.
//!
//! Every device must end up equal to the store. An oracle that knows the store's whole history says
//! when a token may be refused, and a move is never among the reasons.

mod device;
mod world;

use std::collections::BTreeMap;

use device::Device;
use fastrand::Rng;
use world::{World, ZONES};

fn run(seed: u64, events: &mut BTreeMap<&'static str, u32>) {
    fastrand::seed(seed);
    let mut world = World::new(Rng::with_seed(seed));
    let mut devices: Vec<Device> =
        [None, None, None, Some(ZONES[0]), Some(ZONES[1])].map(Device::new).into();
    let mut count = |event| *events.entry(event).or_default() += 1;
    for _ in 0..250 {
        match world.rng.u8(..100) {
            0..35 => world.write(),
            35..38 => world.write_from_threads(),
            38..76 => {
                let device = world.rng.usize(..devices.len());
                // The first device is away most of the time.
                if device > 0 || world.rng.u8(..6) == 0 {
                    count(devices[device].pull(&mut world));
                }
            }
            76..82 => count(devices[1].push(&mut world)),
            82..84 => world.delete_zone(),
            84..88 => world.pass_time_and_maintain(),
            88..93 => {
                let event = world.move_store(|world| {
                    world.write();
                    count(devices[2].pull(world));
                });
                count(event);
            }
            93..95 => world.back_up(),
            95..96 => world.restore(),
            96..98 => world.copy_folder(),
            _ => world.crash(),
        }
    }
    for device in &mut devices {
        while device.pull(&mut world) != "caught up" {}
    }
    assert_eq!(world.store().verify().unwrap(), []);
}

#[test]
fn every_device_ends_equal_to_the_store() {
    let mut events = BTreeMap::new();
    crate::seeds(8).for_each(|seed| run(seed, &mut events));
    println!("{events:?}");
    for event in [
        "moved",
        "moved after a crash",
        "move cancelled",
        "history lost",
        "purged",
        "zone deleted",
        "pushed",
        "push refused",
        "more",
    ] {
        assert!(events.contains_key(event), "{event:?} never happened: {events:?}");
    }
}
