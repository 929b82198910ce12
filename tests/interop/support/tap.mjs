// Stands between clients and a runner, and keeps every message that passes.
import { once } from "node:events";
import { Feed } from "./feed.mjs";
import { WebSocket, WebSocketServer } from "./installed.mjs";

export async function tap(test, { url, token }) {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  const fromClients = new Feed("the clients");
  const fromRunner = new Feed("the runner");
  const relay = (from, to, feed) => {
    from.on("message", (text) => {
      feed.push(JSON.parse(text));
      to.send(String(text));
    });
    from.on("error", () => {}).on("close", () => to.terminate());
  };
  server.on("connection", (client) => {
    const runner = new WebSocket(url, "reins.v1", { headers: { Authorization: `Bearer ${token}` } });
    client.pause();
    runner.on("open", () => client.resume());
    relay(client, runner, fromClients);
    relay(runner, client, fromRunner);
  });
  test.after(() => {
    for (const client of server.clients) client.terminate();
    server.close();
  });
  await once(server, "listening");
  return { url: `ws://127.0.0.1:${server.address().port}`, token, fromClients, fromRunner };
}
