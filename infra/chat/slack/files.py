"""Files to and from Slack."""

import time
from collections.abc import Sequence
from functools import partial

import httpx

from infra.chat.base import File, Upload
from infra.chat.slack.api import TIMEOUT, NoAnswer, SlackApi, raise_if_busy, send, with_retries
from infra.chat.slack.text import uploads_in
from infra.core.errors import Refused
from infra.core.records import Json

MAX_DOWNLOAD_BYTES = 50_000_000
MAX_DOWNLOAD_SECONDS = 120
FILE_HOSTS = ("files.slack.com", "files-origin.slack.com", "files.slack-gov.com")
DOWNLOAD_HOSTS = ("slack-files.com", "downloads.slack-edge.com")  # a redirect there needs no token
MAX_REDIRECTS = 3


def stage(api: SlackApi, files: Sequence[File]) -> list[Json]:
    """Send the bytes. Nobody sees them until the upload is completed, so this is safe to repeat."""
    staged = []
    for file in files:
        content = file.content or b"\n"  # Slack refuses an empty file
        slot = api.call("files.getUploadURLExternal", filename=file.name, length=len(content))
        with_retries(partial(send, slot["upload_url"], content=content))
        staged.append({"id": slot["file_id"], "title": file.name})
    return staged


def download(api: SlackApi, upload: Upload) -> bytes:
    if not upload.url:
        file = api.call("files.info", file=upload.file_id).get("file", {})
        if not (found := uploads_in({"files": [file]})):
            raise Refused(f"{file.get('name') or upload.name} is not a log.", "Attach the log as text.")
        upload = found[0]
    if not _is_slack(upload.url, api.client.base_url):
        raise Refused(f"{upload.name} is not stored in Slack.", "Attach the file itself, not a link to it.")
    if upload.size > MAX_DOWNLOAD_BYTES:
        raise _too_large(upload)
    return with_retries(lambda: _fetch(api, upload))


def _is_slack(address: str, api_address: str, hosts: Sequence[str] = FILE_HOSTS) -> bool:
    try:
        url, api = httpx.URL(address), httpx.URL(api_address)
    except httpx.InvalidURL:
        return False
    trusted = {(api.scheme, api.host, api.port), *(("https", host, None) for host in hosts)}
    return (url.scheme, url.host, url.port) in trusted and not url.userinfo


def _fetch(api: SlackApi, upload: Upload) -> bytes:
    """Follows redirects within Slack. Without the scope, one leads to the workspace's login page."""
    url, api_url = upload.url, api.client.base_url
    for _ in range(MAX_REDIRECTS + 1):
        if not _is_slack(url, api_url, FILE_HOSTS + DOWNLOAD_HOSTS):
            break
        headers = {"Authorization": f"Bearer {api.client.token}"} if _is_slack(url, api_url) else {}
        try:
            with httpx.stream("GET", url, headers=headers, timeout=TIMEOUT) as reply:
                if reply.next_request is None:
                    return _content(reply, upload)
                url = str(reply.next_request.url)
        except httpx.HTTPError as error:
            raise NoAnswer(type(error).__name__) from error
    raise _login_page(upload)


def _content(reply: httpx.Response, upload: Upload) -> bytes:
    raise_if_busy(reply)
    if reply.status_code == 404:
        raise Refused(f"{upload.name} is no longer in Slack.", "Attach it again.")
    if not reply.is_success or reply.headers.get("Content-Type", "").startswith("text/html"):
        raise _login_page(upload)
    content, deadline = bytearray(), time.monotonic() + MAX_DOWNLOAD_SECONDS
    for chunk in reply.iter_bytes():
        content += chunk
        if len(content) > MAX_DOWNLOAD_BYTES or time.monotonic() > deadline:
            raise _too_large(upload)
    return bytes(content)


def _login_page(upload: Upload) -> Refused:
    return Refused(
        f"Slack sent a login page in place of {upload.name}.",
        "Invite me to the channel that it was shared in, or upload it here. If I am in that channel, "
        "add the scope files:read under OAuth & Permissions, then reinstall the app.",
    )


def _too_large(upload: Upload) -> Refused:
    return Refused(
        f"{upload.name} is too large to read from Slack (the limit is {MAX_DOWNLOAD_BYTES // 10**6} MB).",
        "Attach the part around the failure, or run gemma-sre logs on the file in a shell.",
    )
