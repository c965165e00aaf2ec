"""A model that streams whatever replies the test has put in replies.json, and notes each request in asked.jsonl.

Each request takes the next reply, and the last one stays. A reply has a `status` and a `body`, or `pieces` and perhaps
a `finish_reason`. A piece is a delta, or "pause", or "wait", which holds the stream until there is a file named go.
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        with open("asked.jsonl", "ab") as asked:
            asked.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
        reply, *rest = json.loads(Path("replies.json").read_text())
        if rest:
            Path("replies.json").write_text(json.dumps(rest))
        if "status" in reply:
            self.begin(reply["status"], "text/html")
            self.wfile.write(reply["body"].encode())
            return
        self.begin(200, "text/event-stream")
        for piece in reply["pieces"]:
            while piece == "wait" and not Path("go").exists():
                time.sleep(0.05)
            time.sleep(0.25 if piece == "pause" else 0)
            self.send_choice({"delta": {} if isinstance(piece, str) else piece})
        if finish_reason := reply.get("finish_reason", "stop"):
            self.send_choice({"delta": {}, "finish_reason": finish_reason})
            self.wfile.write(b"data: [DONE]\n\n")

    def begin(self, status, media_type):
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Retry-After", "0")
        self.end_headers()

    def send_choice(self, choice):
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())


ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()
