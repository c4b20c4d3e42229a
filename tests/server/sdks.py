"""Uses the providers' own SDKs for a test: `sdks.py ACTION INPUT.json` prints JSON."""

import json
import re
import sys
import typing
from collections.abc import Iterator
from pathlib import Path

# Names in the SDKs' lists that are not those of a model for text chat.
NOT_CHAT = r"audio|search|tts|transcribe|image|banana|omni|robotics|lyria|live|realtime|computer-use"


def consume(value):
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {name: consume(item) for name, item in value.items()}
    if isinstance(value, list | Iterator):
        return [consume(item) for item in value]
    return value


def check(path, body):
    import anthropic.types.beta.message_create_params as messages
    import openai.types.chat.completion_create_params as chat
    import openai.types.responses.response_create_params as responses
    from google.genai import types
    from pydantic import TypeAdapter

    if "/models/" in path:
        for content in [*body.pop("contents"), body.pop("systemInstruction", {})]:
            types.Content.model_validate(content)
        types.GenerateContentConfig.model_validate(body.pop("generationConfig") | body)
        return
    module, name = {
        "completions": (chat, "CompletionCreateParams"),
        "responses": (responses, "ResponseCreateParams"),
        "messages": (messages, "MessageCreateParams"),
    }[path.rsplit("/", 1)[1]]
    kind = getattr(
        module, name + ("Streaming" if body.get("stream") else "NonStreaming")
    )
    if unknown := set(body) - set(kind.__annotations__):
        raise ValueError(f"unknown fields: {unknown}")
    adapter = TypeAdapter(kind)
    consume(adapter.validate_python(body))


def validate(requests):
    problems = {}
    for number, request in enumerate(requests):
        try:
            check(request["path"], request["body"])
        except ValueError as error:
            problems[number] = f"{request['path']}: {error}"[:3000]
    return problems


def read(url):
    import anthropic
    import openai
    from google import genai

    origin = url.removesuffix("/v1")
    gpt = openai.OpenAI(base_url=url, api_key="k")
    claude = anthropic.Anthropic(base_url=origin, api_key="k")
    google = genai.Client(api_key="k", http_options={"base_url": origin})

    def chat(messages):
        with gpt.chat.completions.stream(model="m", messages=messages) as stream:
            reply = stream.get_final_completion()
        message = reply.choices[0].message
        calls = [it.function for it in message.tool_calls or []]
        calls = [[it.name, json.loads(it.arguments)] for it in calls]
        return message.content, calls, reply.usage.completion_tokens

    def responses(messages):
        with gpt.responses.stream(model="m", input=messages) as stream:
            reply = stream.get_final_response()
        calls = [it for it in reply.output if it.type == "function_call"]
        calls = [[it.name, json.loads(it.arguments)] for it in calls]
        return reply.output_text, calls, reply.usage.output_tokens

    def claudes(messages):
        with claude.messages.stream(
            model="m", max_tokens=9, messages=messages
        ) as stream:
            reply = stream.get_final_message()
        calls = [[it.name, it.input] for it in reply.content if it.type == "tool_use"]
        return getattr(reply.content[0], "text", None), calls, reply.usage.output_tokens

    def gemini(messages):
        ask = google.models.generate_content_stream
        first, last = ask(model="m", contents=messages[0]["content"])
        calls = [[it.name, it.args] for it in first.function_calls or []]
        return first.parts[0].text, calls, last.usage_metadata.candidates_token_count

    found = {}
    wires = {
        "chat": chat,
        "responses": responses,
        "anthropic": claudes,
        "gemini": gemini,
    }
    for wire, ask in wires.items():
        text, _, tokens = ask([{"role": "user", "content": "say"}])
        _, (call,), _ = ask([{"role": "user", "content": "call"}])
        found[wire] = {"say": text, "call": call, "tokens": tokens}
    return found


def literals(kind):
    if isinstance(kind, str):
        return [kind]
    parts = typing.get_args(getattr(kind, "__value__", kind))
    return [name for part in parts for name in literals(part)]


def models(_):
    import anthropic.types
    import openai.types
    from google.genai._gaos.types.interactions.model import Model

    lists = {
        "anthropic": anthropic.types.Model,
        "openai": openai.types.AllModels,
        "gemini": Model,
    }
    names = {f"{maker}/{it}" for maker, kind in lists.items() for it in literals(kind)}
    return sorted(name for name in names if not re.search(NOT_CHAT, name))


def sign(given):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    sent = given["request"]["headers"]
    url = f"http://{sent['host']}{given['request']['path']}"
    headers = {name: sent[name] for name in sent if name.startswith("x-amz-")}
    request = AWSRequest("POST", url, headers, given["body"].encode())
    request.context["timestamp"] = sent["x-amz-date"]
    auth = SigV4Auth(
        Credentials("AKID", given["secret"]), "bedrock-mantle", "eu-west-1"
    )
    request.headers.replace_header("x-amz-content-sha256", auth.payload(request))
    to_sign = auth.string_to_sign(request, auth.canonical_request(request))
    auth._inject_signature_to_request(request, auth.signature(to_sign, request))
    return request.headers["Authorization"]


if __name__ == "__main__":
    action = {"validate": validate, "read": read, "models": models, "sign": sign}[
        sys.argv[1]
    ]
    print(json.dumps(action(json.loads(Path(sys.argv[2]).read_text()))))
