"""A repository's deployments on GitHub, each with the commits since the one before.

Requests are all GETs, one at a time, as GitHub asks. They hold only the repository's name and what GitHub
itself sent, and go only to GITHUB_API_URL: no address in a reply is ever called.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, TypeVar

import httpx
from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from infra.changes.base import (
    MAX_CHANGES,
    MAX_COMMITS,
    Change,
    ChangeFeed,
    FeedContext,
    IncompleteRead,
    PartlyRead,
    TrackedService,
    grouped,
    most_relevant,
    services_named_in,
)
from infra.core.environment import Environment
from infra.core.errors import SourceDenied, SourceError, SourceMissing, SourceThrottled, SourceUnreadable
from infra.core.records import HOUR
from infra.core.times import utc_datetime
from infra.http.client import HttpClient
from infra.logsources.base import Budget, Window

T = TypeVar("T")

REQUESTS, SECONDS = 24, 8
PAGES, PER_PAGE = 3, 100

_LONGEST_DEPLOY = HOUR  # one created longer before the window counts only if it was updated since
_EARLIER_TRIES = 4  # failed deployments passed over, in search of the one that was live
_NOT_PRODUCTION = re.compile(
    r"stag(?:e|ing)|stg|dev(?:elop(?:ment)?)?|test(?:ing)?|qa|uat|pre(?:view|prod)|review|sandbox|pr|pages"
)
_FAILED = ("failure", "error")
_GRANT = "Give GITHUB_TOKEN read access to the repository's Deployments and Contents."


class _User(BaseModel):
    login: str = ""


class _Deployment(BaseModel):
    id: int
    sha: str = Field(pattern=r"^\w+$")  # it goes into a path
    task: str = "deploy"
    environment: str = "production"
    creator: _User | None = None
    created_at: AwareDatetime
    updated_at: AwareDatetime | None = None
    transient_environment: bool = False
    production_environment: bool = False

    def follows(self, other: "_Deployment") -> bool:
        same = (self.environment, self.task) == (other.environment, other.task)
        return same and (other.created_at, other.id) < (self.created_at, self.id)


class _Status(BaseModel):
    state: str
    created_at: AwareDatetime


class _Message(BaseModel):
    message: str


class _Commit(BaseModel):
    commit: _Message


class _Comparison(BaseModel):
    status: str = "ahead"
    total_commits: int = 0
    commits: list[_Commit]  # oldest first
    html_url: str | None = Field(None, pattern=r"^https?://")


def open_feeds(services: Sequence[TrackedService], context: FeedContext) -> list[ChangeFeed]:
    by_repo = grouped(services, lambda service: [service.repo or ""])
    return [GitHubFeed(repo, sharing, context) for repo, sharing in by_repo.items()]


class GitHubFeed:
    def __init__(self, repo: str, services: Sequence[TrackedService], context: FeedContext) -> None:
        self.name = f"GitHub {repo}"
        self._repo, self._context = repo, context
        self._services = [service.name for service in services]

    def between(self, window: Window) -> list[Change]:
        repository, problem = _Repository(self._repo, self._context.env), None
        found: list[tuple[_Deployment, Change, list[str]]] = []
        listed, is_whole = repository.deployments_since(window.start - _LONGEST_DEPLOY)
        try:
            for deployment in listed:
                services = self._services_of(deployment) if _may_overlap(deployment, window) else []
                if (
                    services
                    and len(found) < MAX_CHANGES
                    and (change := self._change(repository, deployment, window))
                ):
                    found.append((deployment, change, services))
            for deployment, change, _ in found:  # last, as a change is worth showing without its commits
                _add_commits(change, repository, deployment, listed)
        except SourceError as error:
            if not found:
                raise
            problem = error
        changes = most_relevant(
            change.model_copy(update={"service": service, "related": True})
            for _, change, services in found
            for service in services
        )
        if problem:
            raise PartlyRead(f"{self.name} was read only in part. {problem.cause}", problem.fix, changes)
        if not is_whole and listed and (back_to := listed[-1].created_at.timestamp()) > window.start:
            raise IncompleteRead(self.name, back_to, changes)
        return changes

    def check(self) -> None:
        """A quiet minute has no deployment, and so would not show that commits are refused."""
        repository = _Repository(self._repo, self._context.env)
        for newest in repository.deployments_since(float("inf"))[0][:1]:
            repository.compare(newest.sha, newest.sha)

    def _services_of(self, deployment: _Deployment) -> list[str]:
        """In a repository of several services, the environment or the task says which one it is."""
        words = re.findall(r"[a-z]+", deployment.environment.lower())
        lower = set() if deployment.production_environment else set(filter(_NOT_PRODUCTION.fullmatch, words))
        sharing = {
            name: self._context.names.get(name, ())
            for name, repo in self._context.repos.items()
            if repo == self._repo
        }
        named = services_named_in(f"{deployment.environment} {deployment.task}", sharing)
        return [
            service
            for service in self._services
            if service in (named or self._services) and not deployment.transient_environment
            if lower <= set(re.findall(r"[a-z]+", service.lower()))  # staging matters to checkout-staging
        ]

    def _change(self, repository: "_Repository", deployment: _Deployment, window: Window) -> Change | None:
        statuses = repository.statuses(deployment)
        ended = next((each for each in statuses if each.state in ("success", *_FAILED)), None)
        if (began := _began(deployment, statuses, ended)) is None or began.timestamp() > window.end:
            return None
        at = ended.created_at if ended and began.timestamp() < window.start else began
        if at.timestamp() < window.start:
            return None
        verb = (
            "Began to deploy" if not ended else "Failed to deploy" if ended.state in _FAILED else "Deployed"
        )
        return Change(
            at=at if at.timestamp() <= window.end else began,
            who=deployment.creator.login if deployment.creator else "",
            what=f"{verb} {deployment.sha[:7]} to {deployment.environment}",
            source=self.name,
            link=f"{repository.page}/commit/{deployment.sha}",
        )


def _may_overlap(deployment: _Deployment, window: Window) -> bool:
    created, updated = (
        deployment.created_at.timestamp(),
        (deployment.updated_at or deployment.created_at).timestamp(),
    )
    return created <= window.end and max(created + _LONGEST_DEPLOY, updated) >= window.start


def _began(deployment: _Deployment, statuses: list[_Status], ended: _Status | None) -> datetime | None:
    """It is created before it waits for an approval or a runner. None if it never ran."""
    if running := next((each for each in statuses if each.state == "in_progress"), None):
        return running.created_at
    if any(each.state in ("waiting", "queued") for each in statuses):
        return ended.created_at if ended and ended.state == "success" else None
    return deployment.created_at


def _add_commits(
    change: Change, repository: "_Repository", deployment: _Deployment, listed: list[_Deployment]
) -> None:
    if (before := repository.live_before(deployment, listed)) is None:
        return
    if before.sha == deployment.sha:
        change.what += ", the same commit as before"
        return
    base, head = before.sha, deployment.sha
    change.link = f"{repository.page}/compare/{base}...{head}"
    comparison = repository.compare(base, head)
    if comparison.status == "behind":
        change.what += ", a rollback of later commits"
        change.link = f"{repository.page}/compare/{head}...{base}"
        comparison = repository.compare(head, base)
    change.link = comparison.html_url or change.link
    change.commits = [
        each.commit.message.partition("\n")[0] for each in comparison.commits[::-1][:MAX_COMMITS]
    ]
    change.commit_count = max(comparison.total_commits, len(comparison.commits))


class _Repository:
    """One reading of it, within one budget."""

    def __init__(self, name: str, env: Environment) -> None:
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        if token := env.github_token:
            headers["Authorization"] = f"Bearer {token.get_secret_value().strip()}"
        self._http = HttpClient(
            "GitHub",
            env.github_api_url,
            url_variable="GITHUB_API_URL",
            credentials="GITHUB_TOKEN",
            headers=headers,
        )
        self._name, self._has_token, self._budget = name, bool(token), Budget(REQUESTS, SECONDS)
        self._statuses: dict[int, list[_Status]] = {}
        site = (
            self._http.url.removesuffix("/api/v3")
            if self._http.url.endswith("/api/v3")
            else self._http.url.replace("://api.", "://")
        )
        self.page = f"{site}/{name}"

    def deployments_since(self, since: float) -> tuple[list[_Deployment], bool]:
        """Newest first, and whether they reach that far back. GitHub cannot filter them by time."""
        found: list[_Deployment] = []
        query: Any = {"per_page": PER_PAGE}
        for _ in range(PAGES):
            reply = self._get("/deployments", query)
            found += self._parsed(reply, list[_Deployment])
            if "next" not in reply.links or not found or found[-1].created_at.timestamp() < since:
                return found, True
            query = httpx.QueryParams(reply.links["next"]["url"].partition("?")[2])
        return found, False

    def statuses(self, deployment: _Deployment) -> list[_Status]:
        """Oldest first."""
        if deployment.id not in self._statuses:
            reply = self._get(f"/deployments/{deployment.id}/statuses", {"per_page": PER_PAGE})
            self._statuses[deployment.id] = sorted(
                self._parsed(reply, list[_Status]), key=lambda each: each.created_at
            )
        return self._statuses[deployment.id]

    def live_before(self, deployment: _Deployment, listed: list[_Deployment]) -> _Deployment | None:
        """Of an old one, GitHub keeps only the last status. Some tools never post any."""
        for _, earlier in zip(range(_EARLIER_TRIES), self._earlier(deployment, listed), strict=False):
            states = {each.state for each in self.statuses(earlier)}
            if "success" in states or states <= {"inactive"}:
                return earlier
        return None

    def compare(self, base: str, head: str) -> _Comparison:
        """With no paging, the reply has the newest 250 commits."""
        return self._parsed(self._get(f"/compare/{base}...{head}", {}), _Comparison)

    def _earlier(self, deployment: _Deployment, listed: list[_Deployment]) -> Iterator[_Deployment]:
        yield from filter(deployment.follows, listed)
        # Previews may have pushed it off the pages that were read.
        query = {"environment": deployment.environment, "task": deployment.task, "per_page": PER_PAGE}
        more = self._parsed(self._get("/deployments", query), list[_Deployment])
        yield from (each for each in more if deployment.follows(each) and each not in listed)

    def _get(self, path: str, query: Any) -> httpx.Response:
        if self._budget.seconds_left <= 0 or not self._budget.left:
            raise SourceUnreadable(f"One reading may take {SECONDS} s and {REQUESTS} requests.")
        self._budget.charge()
        reply = self._http.send(
            "GET", f"/repos/{self._name}{path}", seconds=self._budget.seconds_left, params=query
        )
        if not reply.is_success:
            raise self._error(reply, path)
        return reply

    def _parsed(self, reply: httpx.Response, shape: type[T]) -> T:
        try:
            return TypeAdapter(shape).validate_json(reply.content)
        except ValidationError:
            raise self._http.not_understood() from None

    def _error(self, reply: httpx.Response, path: str) -> SourceError:
        status, reset = reply.status_code, reply.headers.get("x-ratelimit-reset", "")
        used_up = reply.headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (status == 403 and (used_up or "rate limit" in reply.text)):
            until = f" until {utc_datetime(int(reset)):%H:%M} UTC" if used_up and reset.isdecimal() else ""
            fix = "Try again later." if self._has_token else "Set GITHUB_TOKEN, which raises it."
            return SourceThrottled(f"GitHub's rate limit is used up{until}.", fix)
        if status == 301:
            return SourceMissing(
                f"{self._name} has moved, and I follow no redirect.",
                "Set repo to its new name, or check GITHUB_API_URL.",
            )
        if status == 404 and path == "/deployments":  # also GitHub's answer to one who may not see it
            fix = (
                f"Check repo. {_GRANT}"
                if self._has_token
                else "Check repo, and set GITHUB_TOKEN if it is private."
            )
            return SourceMissing(f"There is no repository {self._name}, or I may not see it.", fix)
        if status == 404 and path.startswith("/compare"):
            return SourceMissing("The commits were not found.", _GRANT)
        error = self._http.error_of(reply)
        return SourceDenied(error.cause, _GRANT) if status == 403 else error
