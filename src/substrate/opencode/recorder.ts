// OpenCode's stream leaves out subagents, and a call that is still running. This records every part.
import { appendFileSync } from "node:fs";

interface Part {
  type: string;
  time?: { end?: number };
}

interface Event {
  type: string;
  properties: { part?: Part & { state?: { status: string; metadata?: { output?: string } } }; info?: object };
}

function isWorthKeeping({ type, properties: { part } }: Event): boolean {
  if (type === "session.created") return true;
  if (type !== "message.part.updated" || !part) return false;
  // A part is announced again with each piece that it gains.
  const isGrowing = part.time ? !part.time.end : part.state?.status === "running" && part.state.metadata?.output;
  return !isGrowing;
}

export const Recorder = async (): Promise<object> => ({
  event: async ({ event }: { event: Event }): Promise<void> => {
    if (isWorthKeeping(event)) appendFileSync(`${process.env.HARNESS2_LOGS}/parts.jsonl`, `${JSON.stringify(event.properties)}\n`);
  },
});
