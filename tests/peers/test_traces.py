"""One trace through three processes, decoded with OpenTelemetry's own protobuf package."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from support import HERE, PYTHON, TOKEN, as_child, eventually, run

TRACED = [PYTHON, HERE / "traced.py"]


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        for of_process in export.resource_spans:
            about = {pair.key: pair.value.string_value for pair in of_process.resource.attributes}
            for scope in of_process.scope_spans:
                self.server.spans += [(about["service.name"], span) for span in scope.spans]
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("transport", ["streamable-http", "stdio"])
def test_a_trace_from_an_sdk_client_to_an_sdk_server_is_one_tree(start, gateway_for, collector, transport):
    endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
    command = [*TRACED, HERE / "servers/python.py", transport]
    variables = endpoint | {"OTEL_SERVICE_NAME": "server"}
    if transport == "stdio":
        upstream = as_child(*command, 0) | {"env": variables}
    else:
        upstream = {"url": start(*command, "{port}", **variables).url + "/mcp"}
    gateway = gateway_for({"up": upstream}, OTEL_BSP_SCHEDULE_DELAY=50, **endpoint)
    steps = json.dumps(["http", gateway.url + "/mcp", [["call_tool", "up__repeat", {"text": "a", "times": 2}]]])
    run(*TRACED, HERE / "clients/python.py", steps, TOKEN=TOKEN, OTEL_SERVICE_NAME="client", **endpoint)

    def calls():
        found = [(service, span) for service, span in collector.spans if "tools/call" in span.name]
        return len(found) == 4 and found

    by_parent = {span.parent_span_id: (service, span) for service, span in eventually(calls, "four spans")}
    chain = [by_parent[b""]]
    while child := by_parent.get(chain[-1][1].span_id):
        chain.append(child)
    assert [(service, span.kind) for service, span in chain] == [
        ("client", Span.SPAN_KIND_CLIENT),
        ("toolgate", Span.SPAN_KIND_SERVER),
        ("toolgate", Span.SPAN_KIND_CLIENT),
        ("server", Span.SPAN_KIND_SERVER),
    ]
    assert [span.name for _, span in chain[1:3]] == ["tools/call up__repeat", "tools/call repeat"]
    assert len({span.trace_id for _, span in chain}) == 1
