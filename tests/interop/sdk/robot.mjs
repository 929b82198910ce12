// A robot's MCP server on the official TypeScript SDK: `robot.mjs session|stateless stdio|http [PORT]`.
// It tells the test what happens on standard error, and its URL on standard output.
import { once } from "node:events";
import { createServer } from "node:http";
import { installed } from "../support/installed.mjs";

const [generation, transport, port = 0] = process.argv.slice(2);
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const text = (words) => ({ content: [{ type: "text", text: words }] });
let tricks = ["sit"];

/** Adds the tools that both generations have. `contextOf` hides the difference between the two SDKs. */
function equip(server, { driveSchema, contextOf, announce }) {
  server.registerTool("drive", { inputSchema: driveSchema }, async ({ x }, extra) => {
    const { meta, notify } = contextOf(extra);
    const progressToken = meta?.progressToken;
    if (progressToken !== undefined) await notify({ method: "notifications/progress", params: { progressToken, progress: x } });
    return { ...text(`at ${x}`), structuredContent: { x } };
  });
  server.registerTool("camera", { annotations: { readOnlyHint: true } }, () => ({ content: [{ type: "image", mimeType: "image/png", data: PIXEL }] }));
  server.registerTool("hold", {}, async (extra) => {
    console.error("holding");
    await once(contextOf(extra).signal, "abort");
    console.error("let go");
    return text("let go");
  });
  const teach = (name) => server.registerTool(name, {}, () => text(`did ${name}`));
  const known = tricks.map(teach);
  server.registerTool("learn", {}, () => {
    tricks = ["dance"];
    known.splice(0).forEach((tool) => tool.remove());
    known.push(...tricks.map(teach));
    announce?.();
    return text("learnt");
  });
  return server;
}

function sessionServer() {
  const { McpServer } = installed("@modelcontextprotocol/sdk/server/mcp.js");
  const { InMemoryTaskStore } = installed("@modelcontextprotocol/sdk/experimental/tasks");
  const { z } = installed("zod");
  const taskStore = new (class extends InMemoryTaskStore {
    updateTaskStatus(id, status, ...rest) {
      console.error(`survey ${status}`);
      return super.updateTaskStatus(id, status, ...rest);
    }
  })();
  const capabilities = { tasks: { cancel: {}, requests: { tools: { call: {} } } } };
  const server = new McpServer({ name: "robot", version: "1" }, { capabilities, taskStore });
  server.experimental.tasks.registerToolTask(
    "survey",
    { inputSchema: { end: z.string() }, execution: { taskSupport: "required" } },
    {
      async createTask({ end }, { taskStore }) {
        const task = await taskStore.createTask({ pollInterval: 20 });
        console.error("surveying");
        if (end !== "never") setTimeout(() => taskStore.storeTaskResult(task.taskId, end, { ...text(`survey ${end}`), isError: end === "failed" }), 50);
        return { task };
      },
    },
  );
  server.registerTool("confirm", {}, async ({ requestId }) => {
    const question = { message: "Go?", requestedSchema: { type: "object", properties: {} } };
    return text((await server.server.elicitInput(question, { relatedRequestId: requestId })).action);
  });
  const contextOf = ({ _meta, sendNotification, signal }) => ({ meta: _meta, notify: sendNotification, signal });
  return equip(server, { driveSchema: { x: z.number(), floor: z.string().optional() }, contextOf });
}

function statelessServers(announce) {
  const { McpServer, fromJsonSchema } = installed("@modelcontextprotocol/server");
  const { InMemoryTaskStore, TasksExtension } = installed("@modelcontextprotocol/server/ext/tasks");
  const store = new InMemoryTaskStore();
  return () => {
    const tasks = new TasksExtension(store, { defaultPollIntervalMs: 20 });
    const server = new McpServer({ name: "robot", version: "1" }, { extensions: [tasks] });
    server.registerTool("survey", { inputSchema: fromJsonSchema({ type: "object", properties: { end: { type: "string" } } }) }, async ({ end }, context) => {
      const created = await tasks.create(context);
      const task = store.handle(created.taskId);
      console.error("surveying");
      task.signal.addEventListener("abort", () => console.error("survey cancelled"));
      if (end !== "never") setTimeout(() => (end === "failed" ? task.fail({ code: -32603, message: "survey failed" }) : task.complete(text("survey completed"))), 50);
      return created;
    });
    const driveSchema = fromJsonSchema({ type: "object", properties: { x: { type: "number" }, floor: { type: "string", "x-mcp-header": "Floor" } } });
    return equip(server, { driveSchema, announce, contextOf: ({ mcpReq }) => ({ meta: mcpReq._meta, notify: mcpReq.notify, signal: mcpReq.signal }) });
  };
}

function sessionHandler() {
  const { StreamableHTTPServerTransport } = installed("@modelcontextprotocol/sdk/server/streamableHttp.js");
  const sessions = new Map();
  return async (request, response) => {
    const id = request.headers["mcp-session-id"];
    if (id) return sessions.get(id)?.handleRequest(request, response) ?? response.writeHead(404).end();
    const opened = new StreamableHTTPServerTransport({
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (id) => sessions.set(id, opened),
      onsessionclosed: () => console.error("session ended"),
    });
    await sessionServer().connect(opened);
    return opened.handleRequest(request, response);
  };
}

function statelessHandler() {
  const servers = statelessServers(() => handler.notify.toolsChanged());
  const handler = installed("@modelcontextprotocol/server").createMcpHandler(servers, { legacy: "reject" });
  return installed("@modelcontextprotocol/node").toNodeHandler(handler);
}

if (transport === "http") {
  const handle = generation === "session" ? sessionHandler() : statelessHandler();
  const { ROBOT_TOKEN } = process.env;
  const http = createServer((request, response) => (ROBOT_TOKEN && request.headers.authorization !== `Bearer ${ROBOT_TOKEN}` ? response.writeHead(401).end() : handle(request, response)));
  await once(http.listen(Number(port), "127.0.0.1"), "listening");
  console.log(JSON.stringify({ url: `http://127.0.0.1:${http.address().port}/mcp` }));
} else if (generation === "session") {
  await sessionServer().connect(new (installed("@modelcontextprotocol/sdk/server/stdio.js").StdioServerTransport)());
} else {
  installed("@modelcontextprotocol/server/stdio").serveStdio(statelessServers(), { legacy: "reject" });
}
