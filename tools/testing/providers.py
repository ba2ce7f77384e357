"""A loopback server that speaks six providers' APIs and enforces their pairing rules.

    with ProviderServer([("file_read", {"paths": ["a.txt"]})], "Done.") as server:
        client = server.client("anthropic")     # or give a subprocess `server.env`
        ...
        server.histories                        # what each accepted request held

Each reply of the script is text or a list of calls, which may start with an id of their own, or
a function that makes one from the request's history. After the last one the model says "Done.".
"""

import json
import os
import threading
from collections import deque
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from unittest.mock import patch

from . import replies
from .pairing import violation

KEY = "dummy"

# No tracing, telemetry, proxy or search for credentials in any SDK or framework.
OFFLINE = {
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "ANTHROPIC_OPEN_TELEMETRY": "false",
    "MISTRAL_SDK_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "GOOGLE_GENAI_USE_VERTEXAI": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


class ProviderServer:
    def __init__(self, *script):
        self.script = deque(script)
        self.requests = []
        # Fields that replace those of each whole reply, such as its reason to stop.
        self.overrides = {}
        self.histories = []
        self._ids = count()
        self._stack = ExitStack()

    def __enter__(self):
        http = self._stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        http.owner = self
        self.url = f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        self._stack.callback(http.shutdown)
        self._stack.enter_context(patch.dict(os.environ, OFFLINE))
        return self

    def __exit__(self, *error):
        self._stack.close()

    @property
    def env(self):
        """An environment in which `anthropic.Anthropic()` and `openai.OpenAI()` come here."""
        theirs = ("ANTHROPIC_", "OPENAI_")
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(theirs)},
            **OFFLINE,
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/openai",
        }

    def client(self, provider, asynchronous=False):
        """Return the provider's real client, pointed here."""
        if provider.startswith("openai"):
            import openai

            cls = openai.AsyncOpenAI if asynchronous else openai.OpenAI
            return cls(api_key=KEY, base_url=f"{self.url}/openai", max_retries=0)
        if provider == "anthropic":
            import anthropic

            cls = anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic
            return cls(api_key=KEY, base_url=self.url, max_retries=0)
        if provider == "gemini":
            from google import genai

            return genai.Client(vertexai=False, api_key=KEY, http_options={"base_url": self.url})
        if provider == "mistral":
            from mistralai.client import Mistral

            return Mistral(api_key=KEY, server_url=self.url)
        import boto3

        session = boto3.Session(KEY, KEY, region_name="us-east-1")
        return session.client("bedrock-runtime", endpoint_url=self.url)

    def respond(self, path, request):
        """Return a response's status, content type and body."""
        provider, key = _route(path)
        batch = [entry["params"] for entry in request.get("requests", ())]
        for body in batch or [request["input"]["converse"] if "count-tokens" in path else request]:
            if not body.get("previous_response_id") and (problem := violation(provider, body[key])):
                error = {"type": "invalid_request_error", "code": 400, "message": problem}
                answer = {"type": "error", "error": error, "message": problem}
                return 400, "application/json", json.dumps(answer).encode()
            self.histories.append(body[key])
        self.requests.append(request)
        reply = self.script.popleft() if self.script else "Done."
        if callable(reply):
            reply = reply(self.histories[-1])
        if not isinstance(reply, str):
            reply = [(f"call{next(self._ids):05}", *call)[-3:] for call in reply]
        if request.get("stream") or "stream" in path:
            return 200, *replies.stream(provider, reply)
        body = replies.whole(provider, reply) | self.overrides
        return 200, "application/json", json.dumps(body).encode()


def _route(path):
    for start, provider, key in (
        ("/openai/chat/", "openai-chat", "messages"),
        ("/openai/responses", "openai-responses", "input"),
        ("/v1/responses", "openai-responses", "input"),
        ("/v1/messages", "anthropic", "messages"),
        ("/v1/models/", "gemini", "contents"),
        ("/v1beta/models/", "gemini", "contents"),
        ("/model/", "bedrock", "messages"),
        ("/v1/chat/", "mistral", "messages"),
        ("/v1/agents/", "mistral", "messages"),
    ):
        if path.startswith(start):
            return provider, key
    raise LookupError(f"No provider has {path}")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, content_type, body = self.server.owner.respond(self.path, request)
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        if status == 400:
            self.send_header("x-amzn-ErrorType", "ValidationException")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def ask(client, provider, tools, history):
    """Send a history through the provider's real client, and return its response."""
    match provider:
        case "openai-chat":
            return client.chat.completions.create(model="m", tools=tools, messages=history)
        case "openai-responses":
            return client.responses.create(model="m", tools=tools, input=history)
        case "anthropic":
            return client.messages.create(model="m", max_tokens=9, tools=tools, messages=history)
        case "gemini":
            config = {"tools": tools}
            return client.models.generate_content(model="m", config=config, contents=history)
        case "bedrock":
            return client.converse(modelId="m", toolConfig={"tools": tools}, messages=history)
    return client.chat.complete(model="m", tools=tools, messages=history)
