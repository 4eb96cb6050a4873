//! Query plans, on the notes of the quickstart.

use std::error::Error;

use lodger::{AnyRecord, Field, Filter, Query, RecordStore, TextIndex, Value};
use lodger_notes::notes;

#[derive(goldenscript::Command)]
enum Command {
    /// Each condition is `FIELD OP VALUE`, or several of those joined by ` or `.
    Explain {
        #[arg(optional)]
        conditions: Vec<String>,
        #[arg(key)]
        order: Option<String>,
        #[arg(key)]
        select: Option<String>,
    },
    Disable(String),
}

struct Plans(RecordStore);

impl goldenscript::Runner for Plans {
    type Command = Command;

    fn run(
        &mut self,
        command: &Command,
        _: &goldenscript::Context,
    ) -> Result<String, Box<dyn Error>> {
        match command {
            Command::Disable(index) => {
                self.0.write(|tx| tx.disable_index(index))?;
                Ok(String::new())
            }
            Command::Explain { conditions, order, select } => {
                let mut query = Query::of(["Note"]);
                for any in conditions {
                    query = query
                        .filter(any.split(" or ").map(condition).reduce(|a, b| a | b).unwrap());
                }
                if let Some(order) = order {
                    query = match order.strip_suffix(" desc") {
                        Some(name) => query.order_by_desc(field(name)),
                        None => query.order_by(field(order)),
                    };
                }
                if let Some(names) = select {
                    query = query.select(names.split(' ').map(field));
                }
                Ok(self.0.read(|tx| tx.explain(query))?)
            }
        }
    }
}

fn field(name: &str) -> Field<AnyRecord, Value> {
    Field::named(name.to_owned())
}

fn condition(text: &str) -> Filter<AnyRecord> {
    let [name, operator, value] = Vec::from_iter(text.splitn(3, ' '))[..] else {
        panic!("{text:?} is no condition")
    };
    let operand = value.parse::<i64>().map_or_else(|_| Value::from(value), Value::from);
    match operator {
        "=" => field(name).eq(operand),
        ">" => field(name).gt(operand),
        "matches" => TextIndex::named(name.to_owned()).group(Vec::<Value>::new()).matches(value),
        _ => panic!("{operator:?} is no operator"),
    }
}

#[test]
fn plans_are_as_the_script_says() {
    let store = RecordStore::open(&crate::database(), ["ada"], notes::schema()).unwrap();
    super::run(Plans(store), "plans");
}
