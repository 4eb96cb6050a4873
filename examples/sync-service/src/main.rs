//! A small HTTP sync service on loopback, and two devices that edit offline, conflict, merge and converge.

mod device;
mod protocol;
mod service;

#[allow(unreachable_pub, reason = "generated code is public")]
mod tasks {
    lodger::include_schema!("tasks");
}

use std::error::Error;

use device::Device;
use tasks::Task;

fn main() -> Result<(), Box<dyn Error>> {
    let (phone, laptop) = run()?;
    println!("The laptop merged {} conflicts.", laptop.conflicts);
    println!("Phone:  {:?}", phone.tasks.values());
    println!("Laptop: {:?}", laptop.tasks.values());
    Ok(())
}

fn run() -> Result<(Device, Device), Box<dyn Error>> {
    let db = lodger::Database::temporary()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}/ada", listener.local_addr()?);
    runtime.spawn(axum::serve(listener, service::router(db)).into_future());
    runtime.block_on(runtime.spawn_blocking(move || edit_and_sync(url)))?.map_err(Into::into)
}

fn edit_and_sync(url: String) -> Result<(Device, Device), ureq::Error> {
    let mut phone = Device::new("phone", url.clone());
    let mut laptop = Device::new("laptop", url);
    phone.tasks.extend([
        task("a", "Buy milk", false),
        task("b", "Call Ben", false),
        task("c", "Pay rent", false),
    ]);
    phone.sync()?;
    laptop.sync()?;

    // Both are offline, and edit the same tasks.
    phone.tasks.extend([task("a", "Buy oat milk", false)]);
    phone.tasks.retain(|id, _| id == "a");
    laptop.tasks.extend([
        task("a", "Buy milk", true),
        task("b", "Call Ben at 5", false),
        task("d", "Book train", false),
    ]);

    phone.sync()?;
    laptop.sync()?;
    phone.sync()?;
    Ok((phone, laptop))
}

fn task(id: &str, title: &str, done: bool) -> (String, Task) {
    (id.into(), Task { id: id.into(), title: title.into(), done })
}

#[test]
fn both_devices_end_with_both_sets_of_edits() {
    let (phone, laptop) = run().unwrap();
    let merged = [
        task("a", "Buy oat milk", true),
        task("b", "Call Ben at 5", false),
        task("d", "Book train", false),
    ]
    .into();
    assert_eq!((&phone.tasks, &laptop.tasks, laptop.conflicts), (&merged, &merged, 2));
}
