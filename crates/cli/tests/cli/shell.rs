//! `shell`, from a pipe and through a terminal.

use std::fs::File;

use serde_json::{Value, json};

use crate::desk::{Desk, ids};

/// Returns each line that the script prints, and the error that has ended it, if any.
fn script(desk: &Desk, arguments: &str, text: impl AsRef<[u8]>) -> (Vec<Value>, String) {
    desk.write("script", text);
    let mut command = desk.command(&format!("shell db {arguments}"), &[]);
    let output = command.stdin(File::open(desk.path("script")).unwrap()).output().unwrap();
    let [printed, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(i32::from(error.contains("error"))), "{error}");
    (printed.lines().map(|line| serde_json::from_str(line).expect(line)).collect(), error)
}

#[test]
fn a_script_selects_counts_and_explains() {
    let desk = Desk::with_five_items();
    let text = "\u{feff}-- the largest\r\nselect size, label.in, id FROM shop.Item\r\nWHERE user = 'bob' OR desc LIKE 'an %'\r\n\
                ORDER BY size DESC, id desc LIMIT 2;\r\nSELECT COUNT(*) FROM Item WHERE code IS NULL; SELECT id FROM Item LIMIT 0\n\
                SELECT id FROM Item ORDER BY id LIMIT 1 OFFSET 4";
    let expected = [
        json!({"size": "2000000", "label.in": null, "id": 4}),
        json!({"size": "10", "label.in": 7, "id": 3}),
        json!({"count": 3}),
        json!({"id": 5}),
    ];
    assert_eq!(script(&desk, "t", text), (expected.to_vec(), String::new()));

    let (documents, _) = script(
        &desk,
        "t --json",
        "SELECT * FROM Item\nEXPLAIN SELECT * FROM Item WHERE code = 'x'",
    );
    assert_eq!(ids(&documents[0]["records"]), [-1, 2, 3, 4, 5]);
    assert!(documents[1]["plan"].as_str().unwrap().contains("by_code"));
}

#[test]
fn the_other_commands_need_no_database_or_tenant() {
    let desk = Desk::with_five_items();
    desk.import("u", "Item", [json!({"id": 9})]);
    let commands =
        ["get {} Item 2", "aggregate {} total", "stats {}", "index status {}", "schema show {}"];
    let text = commands.map(|command| command.replace("{}", "") + " --json\n").concat();
    let outside = commands.map(|command| desk.json(&command.replace("{}", "db t"), &[]));
    assert_eq!(script(&desk, "", format!("use t\n{text}")).0, outside);

    let (printed, _) = script(
        &desk,
        "t",
        "maintain --keep-days 100\nget Item 9 --tenant u\nuse u\nexport Item\nexit\nnonsense",
    );
    assert_eq!(ids(&json!(printed[1..])), [9, 9]);
}

#[test]
fn a_script_stops_at_its_first_mistake_and_names_the_line() {
    let desk = Desk::with_five_items();
    for (statement, phrase) in [
        (&b"SELECT * FROM Itme"[..], "Item"),
        (b"SELECT * Item", "FROM"),
        (b"SELECT nmae FROM Item", "nmae"),
        (b"SELECT * FROM Item GROUP BY user", "GROUP"),
        (b"SELECT * FROM Item LIMIT -1", "int"),
        (b"SELECT count(*) FROM Item LIMIT 1", "LIMIT"),
        (b"SELECT fold(name) FROM Item", "list of fields"),
        (b"DELETE FROM Item", "--where"),
        (b"serach words x", "serach"),
        (b"get Item", "KEY"),
        (b"get Item 'a", "quote"),
        (b"use nobody", "nobody"),
        (b"import Item -", "standard input"),
        (b"serve", "outside"),
        (b"get Item \xe9", "UTF-8"),
        (b"delete Item 2", "--yes"),
        (b"maintain --keep-days 0", "--yes"),
    ] {
        let (printed, error) =
            script(&desk, "t", [b"timing off\n", statement, b"\naggregate total"].concat());
        assert!(
            printed.is_empty() && error.contains("line 2: ") && error.contains(phrase),
            "{phrase}: {error}"
        );
    }
    assert!(script(&desk, "", "SELECT * FROM Item").1.contains("use TENANT"));
    assert!(script(&desk, "t --yes --read-only", "delete Item 2").1.contains("read-only"));
    assert!(script(&desk, "t --yes", "delete Item 2 --read-only").1.contains("read-only"));
    assert_eq!(script(&desk, "t --yes", "delete Item 2").0, [json!({"deleted": 1})]);
}

#[cfg(unix)]
#[test]
fn at_a_terminal_it_completes_remembers_and_asks() {
    let desk = Desk::with_five_items();
    desk.import("user/ada lovelace", "Item", [json!({"id": 1})]);
    let start = || {
        let mut command = desk.command("shell db", &[]);
        command.env("TERM", "xterm").env("LODGER_HISTORY", desk.path("history"));
        rexpect::session::spawn_command(command, Some(60_000)).unwrap()
    };
    let converse = |terminal: &mut rexpect::session::PtySession, turns: &[(&str, &str)]| {
        for (awaited, typed) in turns {
            terminal.exp_string(awaited).unwrap();
            terminal.send(typed).and_then(|_| terminal.flush()).unwrap();
        }
    };
    let mut terminal = start();
    converse(
        &mut terminal,
        &[
            ("lodger> ", "use us\t\r"),
            ("user/ada lovelace> ", "use t\r"),
            ("t> ", "SEL\t id, on_s\t FR\t It\t WHERE na\t = 'Axe'\r"),
            ("'Axe'", ""),
            ("on_sale", ""),
            ("true", ""),
            ("Time: ", ""),
            ("t> ", "agg\t tot\t\r"),
            ("2000015", ""),
            ("t> ", "get Item 99\r"),
            ("error: there is no", ""),
            ("t> ", "delete Item --where \"user = 'bob'\"\r"),
            ("Delete 2 records of Item from t? [y/N] ", "\r"),
            ("nothing was deleted", ""),
            ("t> ", "changes --follow\r"),
            ("shop.Item", "\x03"),
            ("interrupted", ""),
            ("t> ", "\x1b[A\x1b[A\r"),
            ("Delete 2 records of Item from t? [y/N] ", "y\r"),
            ("Deleted 2 records.", ""),
            ("t> ", "get Item 2 --tenant t\r"),
            ("Created 20", ""),
            ("t> ", ""),
        ],
    );
    // The shell has the folder open meanwhile.
    assert_eq!(desk.stored(), [-1, 2, 5]);
    converse(&mut terminal, &[("", "\x04")]);
    terminal.exp_eof().unwrap();
    converse(&mut start(), &[("lodger> ", "\x1b[A\r"), ("an image editor", "")]);
}
