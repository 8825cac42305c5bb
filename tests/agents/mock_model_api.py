#!/usr/bin/env python3
"""A mock model API for running real coding-agent CLIs offline (standard library only).

    python3 mock_model_api.py [--port N] [--log requests.jsonl]

Listens on 127.0.0.1 and prints its base URL (default: any free port). Any API key passes.

    Anthropic Messages  POST /v1/messages                                (claude, opencode)
    OpenAI Responses    POST /v1/responses                               (codex, opencode)
    OpenAI Chat         POST /v1/chat/completions                        (opencode, pi, copilot, qwen)
    Gemini              POST /v1beta/models/M:[stream]generateContent    (gemini, opencode)

Words in the latest user message that has any choose the behaviour; the default reply is "pong".

    MOCK_HTTP=429       always fail with that status (429 carries Retry-After)
    MOCK_TIMES=2        ... but only for the first 2 requests with this prompt
    MOCK_ONLY=Anthropic ... and only on that API
    MOCK_RETRY_AFTER=5  ... seconds to put in Retry-After (default 1)
    MOCK_LIMIT=5        a usage limit, which all prompts with this word share, until 5 s after the first
    MOCK_DAILY          ... which is a daily quota (Gemini)
    MOCK_SLEEP=1.5      wait that many seconds before each reply
    MOCK_WRITE=a.txt    call the CLI's file tool to write "hello\\n" there, then say "done"
    MOCK_SHELL=[cmd]    call the CLI's shell tool, then say "done: " and the tool's output
    MOCK_CALL=name      call the (MCP) tool whose name ends in `name` with {}, then as above
    MOCK_ARGS=[{...}]   ... with these arguments
    MOCK_FAN_OUT=agent  call create_list, then run_agent_across_list on that list, then as above
    MOCK_STALL          never reply to a tool's output
    MOCK_JSON           answer {"answer": 42}, through a StructuredOutput tool if one is offered
    MOCK_JUDGE=a.txt    pass work whose patch has that file, or send it back with MOCK_WRITE=a.txt
    MOCK_ECHO           answer with the user message
    MOCK_EACH           answer a batch with each line's item, last first

Every reply reports 100 input tokens (20 of them cached) and 10 output tokens.
"""

import argparse
import collections
import contextlib
import itertools
import json
import math
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT, CACHED, OUTPUT = 100, 20, 10
ANSWER = {"answer": 42}
Call = collections.namedtuple("Call", "name args namespace", defaults=[None])
serial = itertools.count(1)
failures = collections.Counter()
limit_ends = {}


def new_id(prefix):
    return f"{prefix}_mock{next(serial)}"


def text_of(content):
    if isinstance(content, list):
        return "\n".join(text_of(part) for part in content)
    if isinstance(content, dict):
        return content.get("text") or ""
    return content or ""


# Each API class turns a request into history entries, ("user" | "tool", text), and into
# {tool name: namespace}; and turns a reply, a str or a Call, into (JSON body, SSE events).


class Anthropic:
    def history(self, body):
        for message in body.get("messages", []):
            content = message["content"]
            if message["role"] == "user":
                for part in content if isinstance(content, list) else [{"text": content}]:
                    if part.get("type") == "tool_result":
                        yield "tool", text_of(part.get("content"))
                    else:
                        yield "user", text_of(part)

    def tools(self, body):
        return {tool["name"]: None for tool in body.get("tools", [])}

    def error(self, status, message, retry_after):
        kind = {
            400: "invalid_request_error",
            401: "authentication_error",
            404: "not_found_error",
            429: "rate_limit_error",
            529: "overloaded_error",
        }
        return {"type": "error", "error": {"type": kind.get(status, "api_error"), "message": message}}

    def render(self, body, reply):
        if isinstance(reply, Call):
            start = {"type": "tool_use", "id": new_id("toolu"), "name": reply.name, "input": {}}
            block, stop = {**start, "input": reply.args}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.args)}
        else:
            start = {"type": "text", "text": ""}
            block, stop = {**start, "text": reply}, "end_turn"
            delta = {"type": "text_delta", "text": reply}
        usage = {
            "input_tokens": INPUT - CACHED,
            "cache_read_input_tokens": CACHED,
            "cache_creation_input_tokens": 0,
            "output_tokens": OUTPUT,
        }
        message = {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": body.get("model"),
            "content": [block],
            "stop_reason": stop,
            "stop_sequence": None,
            "usage": usage,
        }
        return message, [
            {
                "type": "message_start",
                "message": {**message, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}},
            },
            {"type": "content_block_start", "index": 0, "content_block": start},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": stop, "stop_sequence": None},
                "usage": {"output_tokens": OUTPUT},
            },
            {"type": "message_stop"},
        ]


class Responses:
    def history(self, body):
        for item in self.items(body):
            if item.get("type", "").endswith("_call_output"):
                yield "tool", text_of(item.get("output"))
            elif item.get("role") == "user":
                yield "user", text_of(item.get("content"))

    def items(self, body):
        items = body.get("input", [])
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    def tools(self, body):
        found = {}
        for holder in [body, *self.items(body)]:
            for tool in holder.get("tools", []):
                if tool["type"] == "namespace":
                    found.update({inner["name"]: tool["name"] for inner in tool["tools"]})
                else:
                    found[tool.get("name", tool["type"])] = None
        return found

    def error(self, status, message, retry_after):
        code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
        kind = "server_error" if status >= 500 else code or "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def render(self, body, reply):
        if isinstance(reply, Call):
            item = {"id": new_id("fc"), "call_id": new_id("call"), "name": reply.name}
            if reply.namespace:
                item["namespace"] = reply.namespace
            if isinstance(reply.args, str):  # a free-form tool
                item.update(type="custom_tool_call", input=reply.args)
            else:
                item.update(type="function_call", arguments=json.dumps(reply.args))
            start, deltas = item, []
        else:
            start = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": []}
            item = {**start, "content": [{"type": "output_text", "text": reply, "annotations": []}]}
            deltas = [
                {
                    "type": "response.output_text.delta",
                    "item_id": item["id"],
                    "output_index": 0,
                    "content_index": 0,
                    "delta": reply,
                }
            ]
        item = {**item, "status": "completed"}
        head = {"id": new_id("resp"), "object": "response", "created_at": 0, "model": body.get("model")}
        response = {
            **head,
            "status": "completed",
            "output": [item],
            "usage": {
                "input_tokens": INPUT,
                "input_tokens_details": {"cached_tokens": CACHED},
                "output_tokens": OUTPUT,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": INPUT + OUTPUT,
            },
        }
        return response, [
            {"type": "response.created", "response": head},
            {"type": "response.output_item.added", "output_index": 0, "item": start},
            *deltas,
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": response},
        ]


class Chat:
    error = Responses.error

    def history(self, body):
        for message in body.get("messages", []):
            if message["role"] in ("user", "tool"):
                yield message["role"], text_of(message.get("content"))

    def tools(self, body):
        return {tool["function"]["name"]: None for tool in body.get("tools", [])}

    def render(self, body, reply):
        if isinstance(reply, Call):
            call = {
                "index": 0,
                "id": new_id("call"),
                "type": "function",
                "function": {"name": reply.name, "arguments": json.dumps(reply.args)},
            }
            message, stop = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
        else:
            message, stop = {"role": "assistant", "content": reply}, "stop"
        head = {"id": new_id("chatcmpl"), "created": 0, "model": body.get("model")}
        chunk = {**head, "object": "chat.completion.chunk"}
        usage = {
            "prompt_tokens": INPUT,
            "prompt_tokens_details": {"cached_tokens": CACHED},
            "completion_tokens": OUTPUT,
            "total_tokens": INPUT + OUTPUT,
        }
        whole = {
            **head,
            "object": "chat.completion",
            "usage": usage,
            "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        }
        return whole, [
            {**chunk, "choices": [{"index": 0, "delta": message, "finish_reason": None}]},
            {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
            "[DONE]",
        ]


class Gemini:
    def history(self, body):
        for message in body.get("contents", []):
            for part in message.get("parts", []) if message.get("role") != "model" else []:
                if "functionResponse" in part:
                    response = part["functionResponse"].get("response", {})
                    yield "tool", str(response.get("output", json.dumps(response)))
                else:
                    yield "user", text_of(part)

    def tools(self, body):
        groups = body.get("tools") or []
        return {f["name"]: None for group in groups for f in group.get("functionDeclarations", [])}

    def error(self, status, message, retry_after):
        name = {
            400: "INVALID_ARGUMENT",
            401: "UNAUTHENTICATED",
            404: "NOT_FOUND",
            429: "RESOURCE_EXHAUSTED",
            503: "UNAVAILABLE",
        }.get(status, "INTERNAL")
        error = {"code": status, "message": message, "status": name}
        if status == 429:
            error["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{retry_after}s"}]
        return {"error": error}

    def render(self, body, reply):
        if isinstance(reply, Call):
            part = {"functionCall": {"name": reply.name, "args": reply.args}}
        else:
            part = {"text": reply}
        whole = {
            "candidates": [{"index": 0, "finishReason": "STOP", "content": {"role": "model", "parts": [part]}}],
            "usageMetadata": {
                "promptTokenCount": INPUT,
                "cachedContentTokenCount": CACHED,
                "candidatesTokenCount": OUTPUT,
                "totalTokenCount": INPUT + OUTPUT,
            },
        }
        return whole, [whole]


ROUTES = {
    "/messages": Anthropic(),
    "/responses": Responses(),
    "/chat/completions": Chat(),
    ":generateContent": Gemini(),
    ":streamGenerateContent": Gemini(),
}


def tools_in(value):
    """Whatever is listed as a tool anywhere in a request."""
    if isinstance(value, dict):
        for tool in value.get("tools") or []:
            yield from tool.get("functionDeclarations", [tool])
        value = list(value.values())
    for part in value if isinstance(value, list) else []:
        yield from tools_in(part)


def usage_limit(api, ends, is_daily):
    """The body of a 429 as the providers' subscriptions word it, and its headers."""
    wait = math.ceil(ends - time.time())
    body = api.error(429, f"You have reached your usage limit. Your quota will reset after {wait}s.", wait)
    if isinstance(api, Responses):
        body["error"].update(type="usage_limit_reached", code=None, plan_type="plus", resets_at=ends)
    if is_daily:
        violation = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}
        body["error"]["details"] = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]}]
    unified = "anthropic-ratelimit-unified"
    return body, [("Retry-After", wait), (f"{unified}-status", "rejected"), (f"{unified}-reset", ends)]


def first_offered(tools, candidates):
    for name, args in candidates.items():
        if name in tools:
            return Call(name, args, tools[name])
    return f"no such tool among: {' '.join(tools)}"


def script(tools, expression):
    """Newer codex models reach every tool through JavaScript given to `exec`."""
    return Call("exec", f'// @exec: {{"yield_time_ms": 900000}}\ntext(await {expression});', tools["exec"])


def call_by_suffix(tools, suffix, args):
    if "exec" in tools:
        name = f"ALL_TOOLS.find(t => t.name.endsWith({json.dumps(suffix)})).name"
        return script(tools, f"tools[{name}]({json.dumps(args)})")
    return first_offered(tools, {name: args for name in tools if name.endswith(suffix)})


def fan_out(agent, results, tools):
    if not results:
        return call_by_suffix(tools, "create_list", {"items": ["inner"]})
    list_id = re.search(r"ID is \W+([\w-]+)", results[0])[1]
    return call_by_suffix(tools, "run_agent_across_list", {"list_id": list_id, "agent": agent, "prompt": "{{item}}"})


def choose_reply(words, prompt, results, tools):
    """`results` holds the outputs of the tools called since `prompt`."""
    if "FAN_OUT" in words and len(results) < 2:
        return fan_out(words["FAN_OUT"], results, tools)
    if "JUDGE" in words and not results:
        is_there = f"+++ b/{words['JUDGE']}" in prompt
        verdict = {"pass": is_there, "reason": "It is there." if is_there else f"MOCK_WRITE={words['JUDGE']}"}
        return Call("StructuredOutput", verdict) if "StructuredOutput" in tools else json.dumps(verdict)
    if results and "STALL" in words:
        threading.Event().wait()
    if results:
        return "done" if "WRITE" in words or "JSON" in words else f"done: {results[-1]}"
    if "WRITE" in words and tools:
        path, content = words["WRITE"], "hello\n"
        patch = f"*** Begin Patch\n*** Add File: {path}\n+hello\n*** End Patch\n"
        if "exec" in tools:
            return script(tools, f"tools.apply_patch({json.dumps(patch)})")
        return first_offered(
            tools,
            {
                "Write": {"file_path": path, "content": content},  # claude
                "write_file": {"file_path": path, "content": content},  # gemini
                "write": {"filePath": path, "path": path, "content": content},  # opencode 1 and 2, pi
                "create": {"path": path, "file_text": content},  # copilot
                "exec_command": {"cmd": f"apply_patch <<'EOF'\n{patch}EOF"},  # codex
                "apply_patch": {"patchText": patch},  # opencode with an OpenAI model
            },
        )
    if "SHELL" in words and tools:
        if "exec" in tools:
            return script(tools, f"tools.exec_command({json.dumps({'cmd': words['SHELL']})})")
        args = {"command": words["SHELL"], "description": "mock command"}
        shells = dict.fromkeys(["Bash", "run_shell_command", "bash", "shell"], args)
        return first_offered(tools, {"exec_command": {"cmd": words["SHELL"]}} | shells)
    if "CALL" in words and tools:
        return call_by_suffix(tools, words["CALL"], json.loads(words.get("ARGS", "{}")))
    if "JSON" in words:
        return Call("StructuredOutput", ANSWER) if "StructuredOutput" in tools else json.dumps(ANSWER)
    if "EACH" in words:
        lines = [json.loads(line) for line in prompt.splitlines() if line.startswith('{"index"')]
        return json.dumps({"answers": [{"index": line["index"], "answer": line["item"]} for line in reversed(lines)]})
    return prompt if "ECHO" in words else "pong"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    lock = threading.Lock()
    log_path = None

    def log_message(self, *args):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # clients hang up whenever they like
            super().handle()

    def record(self, body=None):
        if self.log_path:
            entry = {"time": time.time(), "method": self.command, "path": self.path, "body": body}
            with self.lock, open(self.log_path, "a") as log:
                print(json.dumps(entry), file=log)

    def send(self, status, payload, content_type="application/json", headers=()):
        data = (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        self.send_response(status)
        for header in [("Content-Type", content_type), ("Content-Length", len(data)), *headers]:
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def send_events(self, events):
        lines = []
        for event in events:
            if isinstance(event, dict) and "type" in event:
                lines.append(f"event: {event['type']}\n")
            lines.append(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
        self.send(200, "".join(lines), "text/event-stream")

    def do_GET(self):
        self.record()
        # 426 makes a client that tries a WebSocket first fall back to HTTP.
        self.send(426 if self.headers.get("Upgrade") else 404, {"error": {"message": "no such route"}})

    do_HEAD = do_GET

    def do_POST(self):
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except ValueError:
            return self.send(400, {"error": {"message": "the body is not JSON"}})
        self.record(body)
        path = self.path.partition("?")[0]
        if path.endswith(("/count_tokens", ":countTokens")):
            return self.send(200, {"input_tokens": INPUT, "totalTokens": INPUT})
        api = next((api for suffix, api in ROUTES.items() if path.endswith(suffix)), None)
        if api is None:
            return self.send(404, {"error": {"message": "no such route"}})

        if "complexity_score" in json.dumps(body.get("generationConfig")):  # gemini's model router
            score = json.dumps({"complexity_reasoning": "mock", "complexity_score": 1})
            return self.send(200, api.render(body, score)[0])

        prompt, results = "", []
        for role, text in api.history(body):
            if role == "tool":
                results.append(text)
            elif "MOCK_" in text:
                prompt, results = text, []
        found = re.findall(r"MOCK_([A-Z_]+)(?:=\[(.*?)\]|=([\w./-]+))?", prompt)
        words = {word: bracketed or plain for word, bracketed, plain in found}

        time.sleep(float(words.get("SLEEP") or 0))
        if "LIMIT" in words:
            ends = limit_ends.setdefault(words["LIMIT"], math.ceil(time.time() + float(words["LIMIT"])))
            if time.time() < ends:
                error, headers = usage_limit(api, ends, "DAILY" in words)
                return self.send(429, error, headers=headers)
        if "HTTP" in words and words.get("ONLY") in (None, type(api).__name__):
            with self.lock:
                failures[prompt] += 1
                failing = failures[prompt] <= float(words.get("TIMES") or "inf")
            if failing:
                status, wait = int(words["HTTP"]), words.get("RETRY_AFTER") or "1"
                return self.send(
                    status,
                    api.error(status, f"mock error {status}", wait),
                    headers=[("Retry-After", wait)] if status == 429 else [],
                )

        whole, events = api.render(body, choose_reply(words, prompt, results, api.tools(body)))
        if body.get("stream") or path.endswith(":streamGenerateContent"):
            self.send_events(events)
        else:
            self.send(200, whole)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--log", help="append each request (without headers) to this JSONL file")
    options = parser.parse_args()
    Handler.log_path = options.log
    server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
