// Stands in for OpenClaw's gateway around the real plugin: `node gateway.mjs LOADER`.
// It calls the plugin's tools for requests on standard input, framed as `Agent` frames them.
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";

const path = join(process.env.AGENTICROS_FOLDER, "node_modules/@agenticros/openclaw/dist/index.js");
const require = createRequire(path);
const LOADERS = {
  require: () => require(path),
  import: () => import(path),
  jiti: () => require("jiti").createJiti(path, { tryNative: false, fsCache: false })(path),
};

const tools = new Map();
const services = [];
const log = (line) => process.stderr.write(`${line}\n`);
(await LOADERS[process.argv[2]]()).default.register({
  logger: { info: log, warn: log, error: log },
  registerTool: (tool) => tools.set(tool.name, tool),
  registerService: (service) => services.push(service),
  registerCommand() {},
  on() {},
});

// Like the real one, it lets its agent finish before it ends.
process.on("SIGTERM", () => log("draining"));

for await (const line of createInterface({ input: process.stdin })) {
  const { id, params } = JSON.parse(line);
  const answer = (result) => process.stdout.write(`${JSON.stringify({ id, result })}\n`);
  const failed = (error) => answer({ content: [{ text: error.message }], isError: true });
  tools.get(params.name).execute(String(id), params.arguments).then(answer, failed);
}
await Promise.all(services.map((service) => service.stop()));
process.exit(78);
