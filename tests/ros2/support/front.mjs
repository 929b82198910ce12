// A proxy in front of the real rosbridge, which imitates another bridge's quirks or a bad network.
import { once } from "node:events";
import { WebSocket, WebSocketServer } from "../../interop/support/installed.mjs";

export class Front {
  /** Tests replace this to alter traffic: it returns the frames to send to a client in place of one. */
  tamper = (text) => [text];
  #silent = new WeakSet();

  /**
   * With `isSerial` it imitates two quirks of rosbridge_suite 2.1.0: a goal blocks its connection
   * until it ends, and a goal's result says `true` whatever its status.
   */
  async listen(bridgeUrl, isSerial, server) {
    this.server = new WebSocketServer(server ? { server } : { host: "127.0.0.1", port: 0 });
    this.server.on("connection", (client) => this.#serve(client, new WebSocket(bridgeUrl), isSerial));
    if (server) server.listen(0, "127.0.0.1");
    await once(this.server, "listening");
    this.url = `${server ? "wss" : "ws"}://127.0.0.1:${this.server.address().port}`;
    return this;
  }

  #serve(client, bridge, isSerial) {
    const waiting = [];
    let goal;
    const forward = () => {
      while (waiting.length > 0 && !goal && bridge.readyState === WebSocket.OPEN) {
        const text = waiting.shift();
        const { op, id } = JSON.parse(text);
        if (isSerial && op === "send_action_goal") goal = id;
        bridge.send(text);
      }
    };
    client.on("message", (data) => {
      waiting.push(String(data));
      forward();
    });
    bridge.on("open", forward).on("message", (data) => {
      if (this.#silent.has(client)) return;
      const reply = JSON.parse(data);
      const isResult = isSerial && reply.op === "action_result";
      for (const frame of this.tamper(isResult ? JSON.stringify({ ...reply, result: true }) : String(data))) client.send(frame);
      if (isResult && reply.id === goal) {
        goal = undefined;
        forward();
      }
    });
    // A serial bridge does not notice that its client has gone until the goal ends.
    client.on("error", () => {}).on("close", () => goal || bridge.terminate());
    bridge.on("error", () => {}).on("close", () => client.terminate());
  }

  /** Imitates a change of access point: open connections go silent without closing, and new ones work. */
  silenceConnections() {
    for (const client of this.server.clients) {
      this.#silent.add(client);
      client.pause();
    }
  }

  close() {
    for (const client of this.server.clients) client.terminate();
    this.server.close();
    this.server.options.server?.close();
  }
}
