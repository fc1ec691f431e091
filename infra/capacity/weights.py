"""Finds weights in S3, Cloud Storage, Vertex AI and the hub's cache. An SDK loads only if it is used."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from infra.capacity.base import Listing, WeightsLocation
from infra.core.environment import Environment
from infra.core.errors import GemmaError

MOST_PAGES = 5
_PAGE = 1000
_SECONDS = 10
_WEIGHT_FILES = (".safetensors", ".gguf", ".bin")


class CloudWeightStore:
    def __init__(self, env: Environment) -> None:
        self._env = env

    def in_bucket(self, url: str) -> Listing:
        scheme, _, path = url.partition("://")
        bucket, _, folder = path.rstrip("/").partition("/")
        prefix = f"{folder}/" if folder else ""
        if scheme == "s3":
            objects, complete = _in_s3(bucket, prefix)
        else:
            items, complete = self._from_google("storage", f"storage/v1/b/{bucket}/o", "items", prefix=prefix)
            objects = {each["name"]: int(each.get("size", 0)) for each in items}
        sizes = Counter[str]()
        for name, size in objects.items():
            sizes[name.rpartition("/")[0]] += size
        folders = sorted({name.rpartition("/")[0] for name in objects if name.endswith(_WEIGHT_FILES)})
        return Listing(
            [WeightsLocation(f"{scheme}://{bucket}/{each}".rstrip("/"), sizes[each]) for each in folders],
            complete,
        )

    def in_registry(self, project: str, region: str) -> Listing:
        path = f"v1/projects/{project}/locations/{region}/models"
        models, complete = self._from_google(f"{region}-aiplatform", path, "models")
        return Listing(
            [
                WeightsLocation(each.get("artifactUri") or each["name"], name=each.get("displayName", ""))
                for each in models
            ],
            complete,
        )

    def in_hub_cache(self) -> Listing:
        try:
            repositories = sorted(_hub_cache().glob("models--*"))
            copies = [
                WeightsLocation(each.name.removeprefix("models--").replace("--", "/"), _size(each))
                for each in repositories
            ]
        except OSError as error:
            raise GemmaError(f"It cannot be read: {error.strerror}.", "Check HF_HOME.") from error
        return Listing(copies)

    def _from_google(self, host: str, path: str, field: str, **query: str) -> tuple[list[Any], bool]:
        from infra.clouds.gcp import gcp_errors
        from infra.clouds.gcp_rest import GoogleApi

        with gcp_errors("list it"):
            pages = list(GoogleApi(host, self._env, _SECONDS).pages(path, MOST_PAGES, **query))
        return [each for page in pages for each in page.get(field, [])], not pages[-1].get("nextPageToken")


def _in_s3(bucket: str, prefix: str) -> tuple[dict[str, int], bool]:
    from infra.clouds.aws import aws_client, aws_errors

    s3 = aws_client("s3", read_seconds=_SECONDS, attempts=2)
    with aws_errors("list it"):
        pages = s3.get_paginator("list_objects_v2").paginate(
            Bucket=bucket, Prefix=prefix, PaginationConfig={"MaxItems": MOST_PAGES * _PAGE}
        )
        objects = {each["Key"]: each["Size"] for page in pages for each in page.get("Contents", [])}
    return objects, pages.resume_token is None


def _hub_cache() -> Path:
    """Where huggingface_hub keeps it."""
    home = os.getenv("HF_HOME") or f"{os.getenv('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    return Path(os.getenv("HF_HUB_CACHE") or f"{home}/hub").expanduser()


def _size(repository: Path) -> int:
    """Snapshots link to the same blobs, so each file counts once."""
    files = (path.stat() for path in repository.glob("snapshots/**/*") if path.is_file())
    return sum({each.st_ino: each.st_size for each in files}.values())
