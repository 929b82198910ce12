"""A complete runner, as docs/protocol.md describes one: a simulated cart that patrols for ever.

It needs the `websockets` package. Usage: REINS_TOKEN=... runner.py PORT [SECONDS_PER_STEP]
"""

import asyncio
import json
import os
import secrets
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

from websockets import ConnectionClosed, Request, Response, Subprotocol
from websockets.asyncio.server import ServerConnection, broadcast, serve

Json = dict[str, Any]
METHODS = ["mission/pause", "mission/resume", "mission/cancel"]
STEPS = [{"id": f"bay-{bay}", "capability": "drive", "inputs": {"bay": bay}} for bay in range(1, 9)]
TOKEN, STREAM, BORN = os.environ.get("REINS_TOKEN", ""), secrets.token_hex(8), time.monotonic()

seq, last_stop_seq, mission_id = 0, 0, ""
control = {"paused": False, "cancelled": False}
control_changed = asyncio.Event()
present: list[Json] = []  # The current state: the robot, then the events of its latest mission.
ended: deque[str] = deque(maxlen=1000)
answers: dict[str, Json] = {}
subscribers: set[ServerConnection] = set()


def clocks() -> dict[str, int]:
    return {"now": int(time.time() * 1000), "uptime_ms": int((time.monotonic() - BORN) * 1000)}


def send(clients: set[ServerConnection], **message: Any) -> None:
    # `broadcast` never waits, so no event can come between the current state and its `synced`.
    broadcast(clients, json.dumps({"jsonrpc": "2.0", **message}))


def emit(kind: str, **fields: Any) -> None:
    global seq
    seq += 1
    event = {"seq": seq, "at": clocks()["now"], "type": kind, **fields}
    if kind != "command_logged":
        present.append(event)
    send(subscribers, method="events", params={"events": [event]})


def report(index: int, status: str, began: dict[str, int]) -> None:
    took = clocks()["uptime_ms"] - began["uptime_ms"]
    result = STEPS[index] | {"status": status, "duration_ms": took}
    entry = {"mission_id": mission_id, "step_index": index, "step_total": len(STEPS)}
    emit("transcript", entry=entry | {"started_at": began["now"], "result": result})


async def patrol(seconds_per_step: float) -> None:
    global mission_id
    mission_id, started, done = f"mn_{secrets.token_hex(4)}", clocks()["uptime_ms"], 0
    control.update(paused=False, cancelled=False)
    del present[1:]
    mission = {"name": "patrol", "robot_id": "cart", "steps": STEPS}
    emit("mission_started", mission_id=mission_id, mission=mission)
    for index, step in enumerate(STEPS):
        while control["paused"] and not control["cancelled"]:
            report(index, "paused", clocks())
            control_changed.clear()
            await control_changed.wait()
        began = clocks()
        if not control["cancelled"]:
            attempt = {"attempt": 1, "robot_id": "cart", "inputs": step["inputs"]}
            emit("step_started", mission_id=mission_id, step_index=index, **attempt)
            await asyncio.sleep(seconds_per_step)  # A real robot would drive here.
            done += 1
        report(index, "ok" if index < done else "cancelled", began)
    status, took = "cancelled" if control["cancelled"] else "ok", clocks()["uptime_ms"] - started
    result = {"status": status, "steps_run": done, "steps_total": len(STEPS), "duration_ms": took}
    ended.append(mission_id)
    emit("mission_finished", mission_id=mission_id, result=result | {"summary": f"{done} bays"})


def refusal(code: str, message: str) -> Json:
    return {"error": {"code": -32000, "message": message, "data": {"code": code}}}


def carry_out(method: str, params: Json) -> Json:
    global last_stop_seq
    is_start = method == "mission/resume"
    if params["mission_id"] in ended:
        return refusal("finished", "the mission has ended")
    if params["mission_id"] != mission_id:
        return refusal("not_found", "there is no such mission")
    if is_start and control["cancelled"]:
        return refusal("finished", "the mission has been cancelled")
    if is_start and (params["seen"]["stream"] != STREAM or params["seen"]["seq"] < last_stop_seq):
        return refusal("stale", "there was a stop or a restart after you looked: look again")
    if is_start and clocks()["uptime_ms"] > params["expires_at_uptime_ms"]:
        return refusal("expired", "the resume arrived too late")
    flag = "cancelled" if method == "mission/cancel" else "paused"
    if changed := not control["cancelled"] and control[flag] == is_start:
        control[flag] = not is_start
        control_changed.set()
        token = control | {"reason": params.get("reason")}
        emit("control_changed", mission_id=mission_id, token=token, by=params["by"])
    if not is_start:
        last_stop_seq = seq + 1  # The `seq` of the `command_logged` that follows.
    return {"result": {"changed": changed}}


def command(method: str, params: Json) -> Json:
    logged = {key: params[key] for key in ("command_id", "by")} | {"reason": params.get("reason")}
    if params["command_id"] not in answers:
        answer = answers[params["command_id"]] = carry_out(method, params)
        if len(answers) > 20_000:
            del answers[next(iter(answers))]
        if error := answer.get("error"):
            answer = {"refused": error["data"]["code"], "message": error["message"]}
        target = {"kind": "mission", "id": params["mission_id"]}
        emit("command_logged", method=method, target=target, **logged, **answer)
    return answers[params["command_id"]]


def answer(method: str, params: Json) -> Json:
    if method == "subscribe":
        runner = {"name": "cart", "kind": "python", "version": "1"}
        hello = {"runner": runner, "stream": STREAM, "role": "control", "methods": METHODS}
        return {"result": hello | clocks() | {"reset": True}}
    if method in ("ping", "history"):
        return {"result": clocks() | {"seq": seq} if method == "ping" else {"events": []}}
    if method in METHODS:
        return command(method, params)
    return {"error": {"code": -32601, "message": f"this runner does not carry out {method}"}}


async def converse(client: ServerConnection) -> None:
    with suppress(ConnectionClosed):
        async for frame in client:
            request: Json = {"id": None, "method": None, "params": {}}
            try:
                request |= json.loads(frame)
                send({client}, id=request["id"], **answer(request["method"], request["params"]))
            except (KeyError, RecursionError, TypeError, ValueError) as error:
                send({client}, id=request["id"], **refusal("invalid", f"bad request: {error!r}"))
            if request["method"] == "subscribe":
                send({client}, method="events", params={"events": present})
                send({client}, method="synced", params={"seq": seq})
                subscribers.add(client)
    subscribers.discard(client)


def admit(client: ServerConnection, request: Request) -> Response | None:
    if "Origin" in request.headers:
        return client.respond(403, "web pages may not connect\n")
    offered = os.fsencode(",".join(request.headers.get_all("Authorization")))
    is_known = secrets.compare_digest(offered, os.fsencode(f"Bearer {TOKEN}"))
    return None if is_known else client.respond(401, "wrong token\n")


async def main(port: int, seconds_per_step: float) -> None:
    emit("robot_updated", robot_id="cart", default=True, link="up")
    v1 = [Subprotocol("reins.v1")]
    server = await serve(converse, "127.0.0.1", port, process_request=admit, subprotocols=v1)
    print(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    while True:
        await patrol(seconds_per_step)


if not TOKEN or len(sys.argv) not in (2, 3):
    sys.exit(__doc__)
with suppress(KeyboardInterrupt):
    asyncio.run(main(int(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 2))
