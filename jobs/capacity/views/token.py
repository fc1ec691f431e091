"""Where a token went, and what each server needs in order to read it."""

from collections.abc import Sequence

from infra.capacity.base import HUB_TOKEN_ON_GCP, SecretRef
from infra.core.card import Block, Bullets, Card, Note, Paragraph
from infra.platforms.deployment import Deployment
from jobs.runtime.views.text import with_code


def stored_card(stored: Sequence[SecretRef], failures: Sequence[str], advice: Sequence[str]) -> Card:
    problems = [Paragraph(with_code(each)) for each in failures]
    if not stored:
        return Card("The token was not stored.", problems, "bad")
    later = Note(with_code("A server reads it as it starts, so `restart` one that is running."))
    title = "The token is stored in only some places." if failures else "The token is stored."
    return Card(title, [*_where(stored, advice), *problems, later], "warning" if failures else "good")


def dry_run_card(refs: Sequence[SecretRef], advice: Sequence[str]) -> Card:
    return Card("Dry run: store a token as", [*_where(refs, advice), Note("Nothing was changed.")])


def token_advice(deployments: Sequence[Deployment]) -> list[str]:
    return [line for each in deployments if (line := _advice(each))]


def _advice(deployment: Deployment) -> str | None:
    name, secret = deployment.name, deployment.hf_token_secret
    return {
        "cloud-run": None
        if secret
        else f'For {name} to use it, set `hf_token_secret = "{HUB_TOKEN_ON_GCP}"` and deploy it again.',
        "kubernetes": f"{name} reads the key `token` of the Kubernetes Secret {secret or HUB_TOKEN_ON_GCP}.",
        "sagemaker": f"SageMaker would show a token in {name}'s settings, so use `models copy` for it.",
        "local": f"{name} reads HF_TOKEN from the environment.",
    }.get(deployment.platform)


def _where(refs: Sequence[SecretRef], advice: Sequence[str]) -> list[Block]:
    return [Bullets([str(ref) for ref in refs]), *(Note(with_code(each)) for each in advice)]
