//! A notes app that syncs. `README.md` says how to run it.

mod commands;
mod device;
mod server;

#[allow(unreachable_pub, reason = "generated code is public")]
mod notes {
    lodger::include_schema!("notes");
}

type Outcome = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// A real application would have its users sign in.
const OWNER: &str = "ada";
const FRIEND: &str = "grace";

fn main() -> Outcome {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["server", folder] => server::run(folder, "127.0.0.1:7440"),
        ["server", folder, address] => server::run(folder, address),
        ["device", folder, link] => device::run(folder, link),
        ["join", folder, link] => device::join(folder, link),
        _ => {
            Err("give `server FOLDER [ADDRESS]`, `device FOLDER LINK` or `join FOLDER LINK`".into())
        }
    }
}
