// Where the data comes from: blocks within this file, or else the server.

export const isLive = !document.getElementById("data-overview");
export const SERVER_GONE = "The server is gone, so this page is no longer up to date. Run harness2 view again, and open the address that it prints.";

/**
 * @param {string} name `overview`, `queue`, a task's key, or that key with the place of a rollout.
 * @returns {Promise<any>}
 */
export async function load(name) {
  if (isLive) {
    const response = await fetch(`data/${name}`).catch(() => null);
    // Another start of the server on this port has another token.
    if (!response || response.status === 403) throw new Error(SERVER_GONE);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
  const block = document.getElementById(`data-${name}`);
  if (!block) throw new Error("This report has no such task.");
  const bytes = Uint8Array.from(atob(block.textContent ?? ""), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
