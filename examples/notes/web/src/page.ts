// Shows the notes of the store, and turns clicks into its edits.

import { NoteSchema } from "../generated/notes_pb";
import { type Held, Store } from "./store";

const store = new Store(location.origin, location.hash.slice(1), "user/ada");
const title = document.querySelector<HTMLInputElement>("#title");

function report(error: unknown): void {
  document.querySelector("#status")?.replaceChildren(String(error));
}

function button(label: string, action: () => Promise<void>): HTMLButtonElement {
  const element = document.createElement("button");
  element.textContent = label;
  element.onclick = () => action().catch(report);
  return element;
}

function row(held: Held): HTMLLIElement {
  const like = (): Promise<void> =>
    store.edit(held, NoteSchema.field.likes, (note) => ({ ...note, likes: note.likes + 1 }));
  const element = document.createElement("li");
  element.append(
    `${held.note.title} (${held.note.likes}) `,
    button("Like", like),
    button("Delete", () => store.delete(held)),
  );
  return element;
}

function show(): void {
  const notes = [...store.notes.values()].sort((a, b) => a.note.title.localeCompare(b.note.title));
  document.querySelector("#notes")?.replaceChildren(...notes.map(row));
}

document.querySelector("#add")?.addEventListener("submit", (event) => {
  event.preventDefault();
  if (title !== null) {
    store.add(title.value).catch(report);
    title.value = "";
  }
});
store.follow(show).catch(report);
