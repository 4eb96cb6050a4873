// A small client of the sync protocol. It keeps no outbox, so an edit needs the server.

import { create, type DescField, fromBinary, toBinary } from "@bufbuild/protobuf";
import { base64Encode } from "@bufbuild/protobuf/wire";
import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import {
  type Change,
  type Edit,
  EditSchema,
  Rejection_Reason,
  SyncService,
} from "../generated/lodger/sync_pb";
import { type Note, NoteSchema } from "../generated/notes_pb";

/** A note as the server has it. */
export interface Held {
  note: Note;
  key: Uint8Array;
  tag: Uint8Array;
}

const type = NoteSchema.typeName;

export class Store {
  readonly notes = new Map<string, Held>();
  private readonly server: Client<typeof SyncService>;
  private token: Uint8Array = new Uint8Array();

  constructor(
    baseUrl: string,
    jwt: string,
    private readonly tenant: string,
  ) {
    const transport = createConnectTransport({
      baseUrl,
      interceptors: [
        (next) => (request) => {
          request.header.set("Authorization", `Bearer ${jwt}`);
          return next(request);
        },
      ],
    });
    this.server = createClient(SyncService, transport);
  }

  /** Calls `show` after each change. It ends only if trying again can't help. */
  async follow(show: () => void): Promise<never> {
    for (;;) {
      await patiently(async () => {
        for await (const { changed } of this.server.watch({ tenant: this.tenant })) {
          if (changed) {
            await this.pull();
            show();
          }
        }
      });
      await pause();
    }
  }

  async add(title: string): Promise<void> {
    const record = toBinary(NoteSchema, create(NoteSchema, { id: crypto.randomUUID(), title }));
    await this.push(create(EditSchema, { type, record }));
  }

  /** Sends one field, so it erases none that a newer schema has. After a conflict it edits again. */
  async edit(held: Held, field: DescField, change: (note: Note) => Note): Promise<void> {
    const record = toBinary(NoteSchema, change(held.note));
    const fields = [{ numbers: [field.number] }];
    const theirs = await this.push(
      create(EditSchema, { type, key: held.key, tag: held.tag, record, fields }),
    );
    if (theirs !== undefined) {
      await this.edit(heldOf(theirs) ?? fail("The note has been deleted."), field, change);
    }
  }

  async delete({ key, tag }: Held): Promise<void> {
    if ((await this.push(create(EditSchema, { type, key, tag })))?.record !== undefined) {
      fail("The note has just been changed, so it stays.");
    }
  }

  private async pull(): Promise<void> {
    for (let more = true; more; ) {
      const response = await this.server.pull({
        tenant: this.tenant,
        token: this.token,
        types: [type],
      });
      if (response.reset !== undefined) {
        // A page isn't where the last copy of a note should be. A device would return what is lost.
        this.notes.clear();
      }
      for (const change of response.changes) {
        const held = heldOf(change);
        const key = base64Encode(change.key);
        if (held === undefined) {
          this.notes.delete(key);
        } else {
          this.notes.set(key, held);
        }
      }
      this.token = response.token;
      more = response.more || response.reset !== undefined;
    }
  }

  /** Returns what the server has, if the note has changed meanwhile. */
  private async push(edit: Edit): Promise<Change | undefined> {
    // Each attempt has the same id, so the edit is applied once.
    const request = {
      tenant: this.tenant,
      id: crypto.getRandomValues(new Uint8Array(16)),
      edits: [edit],
    };
    const { applied, rejections } = await patiently(() => this.server.push(request));
    const [rejection] = rejections;
    if (applied) {
      return undefined;
    }
    if (rejection === undefined) {
      return this.push(edit);
    }
    return rejection.reason === Rejection_Reason.CHANGED
      ? rejection.current
      : fail(rejection.message);
  }
}

function heldOf({ record, key, tag }: Change): Held | undefined {
  return record && { note: fromBinary(NoteSchema, record), key, tag };
}

async function patiently<T>(call: () => Promise<T>): Promise<T> {
  const final = [
    Code.Unauthenticated,
    Code.PermissionDenied,
    Code.NotFound,
    Code.InvalidArgument,
    Code.OutOfRange,
  ];
  for (;;) {
    try {
      return await call();
    } catch (error: unknown) {
      if (final.includes(ConnectError.from(error).code)) {
        throw error;
      }
      await pause();
    }
  }
}

function pause(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, 1000));
}

function fail(message: string): never {
  throw new Error(message);
}
