// Gives Pi a `subagent` tool. A child is Pi again with the same flags, so it has the same plugins.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import type { Readable } from "node:stream";

interface Plan {
  program: string;
  args: string[];
  logs: string;
  roles: Record<string, { description: string; personaFile: string }>;
}

interface Message {
  role: string;
  content: { text?: string }[];
  errorMessage?: string;
}

interface Result {
  content: { type: "text"; text: string }[];
}

const plan: Plan = JSON.parse(readFileSync(new URL("subagents.json", import.meta.url), "utf8"));

// Not `readline`, which may also split at U+2028, and Pi writes that raw.
async function* linesOf(stream: Readable): AsyncGenerator<string> {
  let held = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const lines = (held + chunk).split("\n");
    held = lines.pop() ?? "";
    yield* lines;
  }
}

async function delegate(call: string, { name, task }: { name: string; task: string }, signal?: AbortSignal): Promise<Result> {
  const log = `${plan.logs}/${Date.now()}-${randomUUID()}.jsonl`;
  appendFileSync(log, `${JSON.stringify({ call, name })}\n`);
  const args = [...plan.args, "--append-system-prompt", plan.roles[name].personaFile];
  const child = spawn(plan.program, args, { signal, stdio: ["pipe", "pipe", "ignore"] });
  // Either failure shows below, as a child that never replied.
  child.on("error", () => {});
  child.stdin.on("error", () => {}).end(task);
  let last: Message | undefined;
  for await (const line of linesOf(child.stdout)) {
    if (line.startsWith('{"type":"agent_settled"')) break;
    if (!line.startsWith('{"type":"message_end"')) continue;
    appendFileSync(log, `${line}\n`);
    const message: Message = JSON.parse(line).message;
    if (message.role === "assistant") last = message;
  }
  child.kill();
  if (!last || last.errorMessage) throw new Error(`The subagent failed: ${last?.errorMessage ?? "it gave no reply"}`);
  return { content: [{ type: "text", text: last.content.map((part) => part.text ?? "").join("") }] };
}

export default function (pi: { registerTool(tool: object): void }): void {
  const roles = Object.entries(plan.roles).map(([name, role]) => `- ${name}: ${role.description}`);
  pi.registerTool({
    name: "subagent",
    label: "Subagent",
    description: ["Have a subagent with a fresh context do one task.", ...roles].join("\n"),
    parameters: {
      type: "object",
      properties: { name: { type: "string", enum: Object.keys(plan.roles) }, task: { type: "string" } },
      required: ["name", "task"],
    },
    execute: delegate,
  });
}
