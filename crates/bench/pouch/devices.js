// Two devices with PouchDB on LevelDB. Each line of the input is a call, and gets a line with its result.

import { join } from "node:path";
import { createInterface } from "node:readline";
import PouchDB from "pouchdb-node";

const [folder, url] = process.argv.slice(2);
const server = new PouchDB(url);
// Of batches of 250, 1,000 and 5,000, these are the fastest. The default is 100.
const pushing = { batch_size: 1000 };
const pulling = { batch_size: 5000 };
const writer = new PouchDB(join(folder, "writer"));
let reader = new PouchDB(join(folder, "reader"));

// An application would hold these too, so a save needs no read.
const revisions = new Map();

async function save(records) {
  const documents = records.map(({ name, ...fields }) => ({
    _id: name,
    _rev: revisions.get(name),
    ...fields,
  }));
  for (const result of await writer.bulkDocs(documents)) {
    if (result.error) throw result;
    revisions.set(result.id, result.rev);
  }
}

// Is called with the name of each record that reaches the reader.
let arrived = () => {};

const calls = {
  save,
  push: () => writer.replicate.to(server, pushing).then(() => {}),
  pull: () => reader.replicate.from(server, pulling).then(() => {}),

  async wipe() {
    await reader.destroy();
    reader = new PouchDB(join(folder, "reader"));
  },

  async goLive() {
    reader.changes({ live: true, since: "now" }).on("change", (change) => arrived(change.id));
    const live = { ...pushing, live: true };
    const both = [writer.replicate.to(server, live), reader.replicate.from(server, live)];
    await Promise.all(both.map((it) => new Promise((resolve) => it.once("paused", resolve))));
  },

  async relay(record) {
    const seen = new Promise((resolve) => {
      arrived = (name) => name === record.name && resolve();
    });
    await save([record]);
    await seen;
  },

  async records() {
    const { rows } = await reader.allDocs({ include_docs: true });
    return rows.map(({ doc: { _id, _rev, ...fields } }) => ({ name: _id, ...fields }));
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, argument] = JSON.parse(line);
  console.log(JSON.stringify((await calls[name](argument)) ?? null));
}
process.exit();
