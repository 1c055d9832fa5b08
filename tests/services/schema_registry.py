"""The routes of a Schema Registry that a reader of messages uses, on loopback."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

LOGIN = "reader:dummy-secret"


class SchemaRegistry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.routes = {}
        self.failure = None
        """A status with which to answer everything, or "drop" to close the connection."""
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def add(self, kind, text, subject="s", references=None):
        """Returns the prefix of the schema's messages. `references` has subjects, by name."""
        number = len(self.routes) + 1
        guid = uuid.UUID(int=number)
        entry = {"id": number, "guid": str(guid), "subject": subject, "version": 1, "schema": text}
        entry |= {} if kind == "AVRO" else {"schemaType": kind}
        entry["references"] = [
            {"name": name, "subject": it, "version": 1} for name, it in (references or {}).items()
        ]
        for path in (f"schemas/ids/{number}", f"schemas/guids/{guid}"):
            self.routes[f"/{path}"] = entry
        self.routes[f"/subjects/{subject}/versions/1"] = entry
        return b"\0" + number.to_bytes(4)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, failure = urlsplit(self.path), self.server.failure
        status, answer = 200, self.server.routes.get(url.path)
        if failure == "drop":
            return
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            failure = 401
        if failure:
            status, answer = failure, {"error_code": failure, "message": f"refused {LOGIN}"}
        elif answer is None:
            code = 40403 if url.path.startswith("/schemas") else 40401
            status, answer = 404, {"error_code": code, "message": "not found"}
        elif answer.get("schemaType") == "PROTOBUF" and "format=serialized" not in url.query:
            answer = answer | {"schema": 'syntax = "proto3";'}
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
