"""Stands in for WorkBuddy's verifier class. Like it, it runs the dataset's own grader, found above the task."""

from harbor.models.verifier.result import VerifierResult
from harbor.verifier.base import BaseVerifier


class CompositeVerifier(BaseVerifier):
    async def verify(self):
        task = self.task.paths.task_dir
        dataset = next(
            parent for parent in task.parents if (parent / "dataset.toml").exists()
        )
        await self.environment.upload_dir(task / "tests", "/tests")
        await self.environment.exec(
            (dataset / "shared/verifier/grade.sh").read_text(), env=self.override_env
        )
        return VerifierResult(rewards={"reward": 0})
