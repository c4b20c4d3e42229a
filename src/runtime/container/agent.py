"""The agent that Harbor sees. It only starts the three steps of harness2 inside the container."""

from typing import Any

from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext


async def take(environment: BaseEnvironment, command: str, user: str | None) -> None:
    result = await environment.exec(command, user=user)
    if result.return_code:
        raise RuntimeError(f"a step in the container failed: {result.stdout}")


class Agent(BaseAgent):  # type: ignore[misc]
    def __init__(self, *args: Any, guest: str, prepare: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.guest = guest
        self.prepare = prepare

    @staticmethod
    def name() -> str:
        return "harness2"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: BaseEnvironment) -> None:
        await take(environment, f"set -e\n{self.prepare}\n{self.guest} prepare", "0")

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        await take(environment, f"exec {self.guest} work", None)
        await take(environment, f"{self.guest} restore", "0")
