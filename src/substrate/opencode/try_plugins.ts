// Starts each plugin as OpenCode would, which itself goes on in silence without one that fails.
const problems: string[] = [];
for (const path of process.argv.slice(2)) {
  try {
    const plugins: unknown[] = Object.values(await import(`${process.cwd()}/${path}`));
    if (plugins.length === 0) throw new Error("it exports nothing");
    for (const plugin of plugins) {
      if (typeof plugin !== "function") throw new Error("all that it exports must be functions");
      await plugin({ directory: process.cwd(), worktree: process.cwd(), project: {}, client: {} });
    }
  } catch (error) {
    problems.push(`\`${path}\`: OpenCode could not load the plugin: ${error}`);
  }
}
console.log(`\n${JSON.stringify({ problems })}`);
process.exit(0);

export {};
