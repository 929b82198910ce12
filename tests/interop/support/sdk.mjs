// Starts the servers in ../sdk, which are built on the official MCP SDKs.
import { fileURLToPath } from "node:url";
import { AGENTICROS_FOLDER, PYTHON_BINARY } from "./installed.mjs";
import { World } from "./world.mjs";

export const sdkFile = (name) => fileURLToPath(new URL(`../sdk/${name}`, import.meta.url));
export const NEEDS_PYTHON = { skip: !PYTHON_BINARY && "it needs Python" };

export function sdkWorld(test) {
  const world = new World(test);
  Object.assign(world.env, { AGENTICROS_FOLDER });
  return world;
}

/** `kind` is `session`, `stateless` or `python`. Returns what goes after `--`, and for HTTP the process. */
export async function robot(world, kind, transport, { port = "0", env } = {}) {
  const command = kind === "python" ? [PYTHON_BINARY, sdkFile("robot.py"), transport] : [process.execPath, sdkFile("robot.mjs"), kind, transport, port];
  if (transport === "stdio") return { target: command };
  const server = world.spawn(command, env);
  return { target: [(await server.messages.next({ url: /^http/ })).url], server };
}
