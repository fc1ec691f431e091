"""`--region` and `--project`: a place in a cloud that need not have a deployment yet."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from infra.core.errors import UsageError
from jobs.deployments.inventory import all_deployments
from jobs.runtime.command import Syntax
from jobs.runtime.context import Context

_AWS_REGION = re.compile(r"[a-z]{2,4}(-[a-z]+){1,2}-[0-9]{1,2}")
_GCP_REGION = re.compile(r"[a-z]{2,20}-[a-z]{2,20}[0-9]{1,2}")
_PROJECT = re.compile(r"([a-z0-9.-]{1,60}:)?[a-z0-9][a-z0-9-]{0,29}")


def is_on_aws(region: str) -> bool:
    return bool(_AWS_REGION.fullmatch(region))


def _region(text: str) -> str:
    if not (is_on_aws(text) or _GCP_REGION.fullmatch(text)):
        raise ValueError("write it like us-east-1 (AWS) or us-east4 (Google Cloud)")
    return text


def _project(text: str) -> str:
    if not _PROJECT.fullmatch(text):
        raise ValueError("give the project's id, such as my-project")
    return text


Region = Annotated[
    Annotated[str, AfterValidator(_region)] | None,
    Syntax("R"),
    Field(description="Another region than the deployments', such as us-east-1 or us-east4."),
]
Project = Annotated[
    Annotated[str, AfterValidator(_project)] | None,
    Syntax("P"),
    Field(description="Another Google Cloud project than the deployments'."),
]


def google_places(ctx: Context, project: str | None, region: str | None) -> list[tuple[str, str]]:
    """Pairs of a project and a region. What is not given comes from the deployments."""
    known = [
        (project or each.project, region or each.cloud_region)
        for each in all_deployments(ctx).values()
        if each.project and each.cloud_region
    ]
    if known or not (project or region):
        return list(dict.fromkeys(known))
    if not (project := project or ctx.settings.env.google_cloud_project):
        raise UsageError(f"{region} is on Google Cloud. In which project?", "Give --project.")
    if not region:
        raise UsageError(f"In which region of {project}?", "Give --region, such as us-east4.")
    return [(project, region)]
