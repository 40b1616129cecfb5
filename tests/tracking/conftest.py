"""A W&B server on loopback, and a reader of the files that offline runs leave."""

import gzip
import json
import re
import struct
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest

ENTITY = "team"


@dataclass
class StoredRun:
    id: str = ""
    project: str = ""
    name: str = ""
    group: str = ""
    sweep: str = ""
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    files: dict = field(default_factory=dict)
    axes: dict = field(default_factory=dict)
    artifacts: list = field(default_factory=list)

    def series(self, metric, axis):
        return [(row[axis], row[metric]) for row in self.history if metric in row]


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        server = self.server
        if server.hangs:
            server.stopped.wait()
            return
        with server.lock:
            reply = server.reply(self.command, unquote(self.path), body)
        self.send_response(server.status)
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class MockWandb(ThreadingHTTPServer):
    """Each GraphQL operation is answered by the method of its name."""

    PAGE = 2

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock, self.stopped = threading.Lock(), threading.Event()
        self.status, self.hangs = 200, False
        self.requests = []
        self.runs = defaultdict(StoredRun)
        self.sweeps, self.agents, self.assignments = {}, {}, defaultdict(list)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def reply(self, method, path, body):
        if path == "/graphql":
            request = json.loads(body)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
            self.requests.append(operation)
            answer = getattr(self, operation, lambda _: {})
            return {"data": answer(request.get("variables") or {})}
        self.requests.append(f"{method} {path}")
        if path.endswith("/file_stream"):
            return self.stream(self.runs[path.split("/")[-2]], json.loads(body))
        if path.startswith("/storage/"):
            run_id, name = path.removeprefix("/storage/").split("/", 1)
            if method == "GET":
                return self.runs[run_id].files[name]
            self.runs[run_id].files[name] = body
        return {}

    def link(self, run_id, name):
        return f"{self.url}/storage/{run_id}/{quote(name)}"

    # Logging.

    def Viewer(self, _):
        return {"viewer": {"id": "1", "entity": ENTITY, "username": ENTITY, "flags": "{}"}}

    def UpsertBucket(self, given):
        run = self.runs[given.get("name") or given["id"]]
        run.id = given.get("name") or given["id"]
        names = {
            "project": "project",
            "name": "displayName",
            "group": "groupName",
            "sweep": "sweep",
        }
        for ours, theirs in names.items():
            setattr(run, ours, given.get(theirs) or getattr(run, ours))
        if given.get("config"):
            run.config = {key: item["value"] for key, item in json.loads(given["config"]).items()}
        project = {"id": "1", "name": run.project, "entity": {"id": "1", "name": ENTITY}}
        bucket = {"id": run.id, "name": run.id, "displayName": run.name, "project": project}
        return {"upsertBucket": {"bucket": bucket, "inserted": True}}

    def RunResumeStatus(self, given):
        if (run := self.runs.get(given["name"])) is None:
            return {"model": {"bucket": None}}
        bucket = {
            "id": run.id,
            "name": run.id,
            "config": json.dumps({key: {"value": value} for key, value in run.config.items()}),
            "summaryMetrics": json.dumps(run.summary),
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            "historyLineCount": len(run.history),
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
            "wandbConfig": '{"t": 1}',
        }
        return {"model": {"bucket": bucket}}

    def CreateRunFiles(self, given):
        files = [{"name": n, "uploadUrl": self.link(given["run"], n)} for n in given["files"]]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}

    def stream(self, run, request):
        files = request.get("files") or {}
        if chunk := files.get("wandb-history.jsonl"):
            rows, start = [json.loads(line) for line in chunk["content"]], chunk["offset"]
            run.history[start : start + len(rows)] = rows
        if chunk := files.get("wandb-summary.json"):
            run.summary = json.loads(chunk["content"][-1])
        if request.get("complete"):
            run.exit_code = request["exitcode"]
        return {}

    def ArtifactType(self, _):
        return {"project": None}

    def CreateArtifact(self, given):
        self.runs[given["input"]["runName"]].artifacts.append(given["input"])
        artifact = {"id": "artifact", "state": "PENDING", "artifactSequence": {}}
        return {"createArtifact": {"artifact": artifact}}

    def CreateArtifactManifest(self, given):
        file = {"id": "1", "uploadUrl": self.link(given["runName"], "manifest")}
        return {"createArtifactManifest": {"artifactManifest": {"id": "1", "file": file}}}

    def UpdateArtifactManifest(self, _):
        file = {"id": "1", "uploadUrl": self.link(next(iter(self.runs)), "manifest")}
        return {"updateArtifactManifest": {"artifactManifest": {"id": "1", "file": file}}}

    def CreateArtifactFiles(self, given):
        files = given["input"]["artifactFiles"]
        links = [self.link(next(iter(self.runs)), file["name"]) for file in files]
        edges = [{"node": {"uploadUrl": link, "artifact": {"id": "artifact"}}} for link in links]
        return {"createArtifactFiles": {"files": {"edges": edges}}}

    # Reading.

    def Runs(self, given):
        runs = [run for run in self.runs.values() if run.project == given["project"]]
        if not runs:
            return {"project": None}
        if sweep := json.loads(given["filters"]).get("sweep"):
            runs = [run for run in runs if run.sweep == sweep]
        start = int(given.get("cursor") or 0)
        edges = [
            {
                "node": {"id": r.id, "name": r.id, "displayName": r.name, "state": "finished"},
                "cursor": str(number),
            }
            for number, r in enumerate(runs[start : start + self.PAGE], start + 1)
        ]
        page = {"edges": edges, "pageInfo": {"hasNextPage": start + self.PAGE < len(runs)}}
        return {"project": {"runCount": len(runs), "runs": page}}

    def RunFiles(self, given):
        run, edges = self.runs[given["name"]], []
        for name in given["fileNames"]:
            size, url = len(run.files.get(name, b"")), self.link(run.id, name)
            edges.append({"node": {"name": name, "sizeBytes": size, "url": url, "directUrl": url}})
        files = {"edges": edges, "pageInfo": {"hasNextPage": False}}
        return {"project": {"run": {"fileCount": len(run.files), "files": files}}}

    # Sweeps. The test puts each sweep's runs into `assignments`.

    def UpsertSweep(self, given):
        name = f"sweep{len(self.sweeps)}"
        self.sweeps[name] = given["config"]
        project = {"id": "1", "name": given["projectName"], "entity": {"id": "1", "name": ENTITY}}
        sweep = {"name": name, "project": project}
        return {"upsertSweep": {"sweep": sweep, "configValidationWarnings": []}}

    def SweepWithRuns(self, given):
        return {
            "project": {"sweep": {"config": self.sweeps[given["sweep"]], "runs": {"edges": []}}}
        }

    def CreateAgent(self, given):
        name = f"agent{len(self.agents)}"
        self.agents[name] = given["sweep"]
        return {"createAgent": {"agent": {"id": name}}}

    def Heartbeat(self, given):
        waiting, commands = self.assignments[self.agents[given["id"]]], []
        if waiting and not json.loads(given["runState"]):
            run_id, values = waiting.pop(0)
            arguments = {key: {"value": value} for key, value in values.items()}
            commands = [{"type": "run", "run_id": run_id, "program": "", "args": arguments}]
        return {"agentHeartbeat": {"agent": {"id": given["id"]}, "commands": json.dumps(commands)}}


@pytest.fixture
def server(monkeypatch):
    """A user who is logged in to the mock, and has not chosen a mode."""
    mock = MockWandb()
    monkeypatch.setenv("WANDB_BASE_URL", mock.url)
    monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("WANDB_MODE")
    yield mock
    mock.stop()


def records(path):
    """A 7-byte header, then LevelDB's log format in blocks of 32 kB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := 32768 - at % 32768) < 7:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pieces, at = pieces + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pieces)
            pieces = b""


@pytest.fixture(scope="session")
def runs_on_disk():
    """Reads the runs under a folder, each put together from all its parts."""

    def values(items):
        return {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in items}

    def read(out):
        runs = defaultdict(StoredRun)
        for path in sorted(out.glob("wandb/*run-*/*.wandb"), key=lambda p: p.stat().st_mtime_ns):
            run = runs[path.stem]
            run.files |= {f.name: f.read_bytes() for f in path.parent.glob("files/**/*.*")}
            for record in records(path):
                match record.WhichOneof("record_type"):
                    case "run":
                        start = record.run
                        run.id, run.project = start.run_id, start.project
                        run.name, run.group = start.display_name, start.run_group
                        run.config = values(start.config.update)
                    case "history":
                        run.history.append(values(record.history.item))
                    case "summary":
                        run.summary |= values(record.summary.update)
                    case "metric":
                        metric = record.metric
                        run.axes[metric.name or metric.glob_name] = metric.step_metric
                    case "artifact":
                        run.artifacts.append(record.artifact)
                    case "exit":
                        run.exit_code = record.exit.exit_code
        return list(runs.values())

    return read
