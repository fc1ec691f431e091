"""Where a token went, and what each server needs in order to read it."""

from collections.abc import Sequence

from infra.capacity.base import SecretRef
from infra.core.card import Block, Bullets, Card, Note, Paragraph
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


def _where(refs: Sequence[SecretRef], advice: Sequence[str]) -> list[Block]:
    return [Bullets([str(ref) for ref in refs]), *(Note(with_code(each)) for each in advice)]
