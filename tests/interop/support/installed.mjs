// Where the things under test are. tests/interop.rs sets the variables.
import { createRequire } from "node:module";
import { join } from "node:path";

export const { REINS_BINARY, AGENTICROS_FOLDER, PYTHON_BINARY } = process.env;
export const SERVER = join(AGENTICROS_FOLDER, "node_modules/@agenticros/claude-code/dist/index.js");
export const installed = createRequire(`${AGENTICROS_FOLDER}/`);
export const { WebSocket, WebSocketServer } = installed("ws");
