"""A client made from agent.proto. The model does what a message says, and repeats anything else."""

import json
import subprocess
import sys
from pathlib import Path

import agent_pb2 as pb
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

server = subprocess.Popen(
    [sys.argv[1], "agent", "serve"],
    stdin=subprocess.PIPE,
    stdout=subprocess.PIPE,
    text=True,
)
server.stdin.write(json.dumps({"workspace": ["."], "max_tokens": 500_000}))
server.stdin.close()
address = json.loads(server.stdout.readline())


def dial(key=address["key"], **options):
    return connect(
        f"ws://127.0.0.1:{address['port']}/",
        additional_headers={"Authorization": f"Bearer {key}"},
        **options,
    )


def refusal(**options):
    try:
        dial(**options).close()
    except InvalidStatus as error:
        return error.response.status_code
    return None


def send(**message):
    socket.send(pb.ClientMessage(**message).SerializeToString())


def wait_for(kind):
    while True:
        message = pb.ServerMessage.FromString(socket.recv(60))
        for holder, oneof in [(message, "message"), (message.step_update, "step")]:
            if holder.WhichOneof(oneof) == kind:
                return getattr(holder, kind)
        assert not message.HasField("error"), message


def end_of_turn():
    while (state := wait_for("trajectory_state")).state == pb.STATE_RUNNING:
        pass
    return state


def say(text):
    send(user_message=pb.UserMessage(text=text))


assert refusal(key="wrong") == 401
assert refusal(origin="https://example.com") == 403
assert refusal(origin="http://127.0.0.1:1") == 403

with dial() as socket:
    say("too early")
    assert "Init must come first" in wait_for("error").message
    socket.send(b"\xff\xff")
    assert "no ClientMessage" in wait_for("error").message
    send(init=pb.Init(policies={"run_comand": pb.POLICY_DENY}))
    assert "no tool `run_comand`" in wait_for("error").message
    price = pb.HostTool(
        name="price", description="Gives a price.", parameters_json='{"type": "object"}'
    )
    send(init=pb.Init(tools=[price], answers_questions=True))
    opened = wait_for("init_response")
    assert "price" in opened.tools

    say('call price {"item": "tea"}')
    request = wait_for("tool_request")
    assert json.loads(request.call.arguments_json) == {"item": "tea"}
    send(
        permission_response=pb.PermissionResponse(
            request_id=request.request_id, allow=True
        )
    )
    assert "no request of that kind" in wait_for("error").message
    send(tool_result=pb.ToolResult(request_id=request.request_id, content="3 euros"))
    assert wait_for("text_delta") == "Heard: 3 euros"
    assert end_of_turn().state == pb.STATE_FINISHED

    Path("data").mkdir()
    for allow in [False, True]:
        say("run rm -r data")
        request = wait_for("permission_request")
        assert request.rules[0].category == "files"
        send(
            permission_response=pb.PermissionResponse(
                request_id=request.request_id, allow=allow
            )
        )
        assert (
            ("The user said no" in end_of_turn().text)
            == Path("data").exists()
            == (not allow)
        )

    say('call ask_question {"question": "Which?", "options": ["red", "blue"]}')
    send(
        question_response=pb.QuestionResponse(
            request_id=wait_for("question").request_id, answer="blue"
        )
    )
    assert end_of_turn().text.endswith("blue")

    say("run sleep 600")
    wait_for("reply")
    send(cancel=pb.Cancel())
    assert end_of_turn().state == pb.STATE_CANCELLED
    say("still there?")
    last = end_of_turn()
    assert (last.text, last.usage.calls) == ("Heard: still there?", 10), last

with dial(origin=f"http://127.0.0.1:{address['port']}") as socket:
    try:
        say("x" * (4 << 20))
        socket.recv(60)
        raise AssertionError("an oversized frame was taken")
    except ConnectionClosedError as error:
        # The close may overtake the rest of the frame, and then arrives as a reset.
        assert error.rcvd is None or error.rcvd.code == 1009, error

with dial() as socket:
    send(init=pb.Init(resume=opened.conversation_id))
    assert wait_for("init_response").conversation_id == opened.conversation_id

# The server is left running, for the test to see it end with its parent.
print(server.pid)
