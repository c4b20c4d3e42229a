// The reader's place, which is all in the address: `#task/books/a?in=held+out&right=3`.

import { fill } from "./dom.js";

export function address() {
  const [path, query] = location.hash.slice(1).split("?");
  const [view, ...rest] = path.split("/");
  // An address that was cut short may hold half a character, which this reading tolerates.
  const id = new URLSearchParams(`id=${rest.join("/")}`).get("id") ?? "";
  return { path, view, id, choices: new URLSearchParams(query) };
}

/** @param {Record<string, string | number>} changes */
export function addressWith(changes) {
  const { path, choices } = address();
  for (const [name, value] of Object.entries(changes)) choices.set(name, String(value));
  return `${path}?${choices}`;
}

/** @param {{id: string, setting: string}} task */
export const addressOf = ({ id, setting }) => `task/${id.split("/").map(encodeURIComponent).join("/")}?${new URLSearchParams({ in: setting })}`;

/**
 * A list to choose from, whose choice is kept in the address under `name`.
 * @param {string} name
 * @param {string} label
 * @param {string[]} options
 * @param {number} chosen
 */
export function picker(name, label, options, chosen) {
  const items = options.map((option, at) => new Option(option, String(at), false, at === chosen));
  return fill(document.createElement("select"), { name, "aria-label": label }, items);
}

/**
 * The place that the address has chosen under `name`, among so many.
 * @param {string} name
 * @param {number} count
 * @param {number} usual
 */
export function chosenPlace(name, count, usual) {
  const place = Number(address().choices.get(name) ?? usual);
  return Number.isInteger(place) && place >= 0 && place < count ? place : usual;
}
