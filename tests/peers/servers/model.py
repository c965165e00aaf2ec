"""A scripted model: it scores the user's words with sentiment_analysis, then quotes the result."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        function = {"name": "sentiment_analysis", "arguments": json.dumps({"text": last["content"]})}
        message = {"tool_calls": [{"id": "1", "function": function}]}
        if last["role"] == "tool":
            message = {"content": f"That is <b>{json.loads(last['content'])['assessment']}</b>."}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


HTTPServer(("127.0.0.1", int(sys.argv[1])), Model).serve_forever()
