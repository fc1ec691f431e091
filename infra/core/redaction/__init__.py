"""Mask secrets and personal data in text before it reaches Redis, a model, Slack or our own logs."""

from infra.core.redaction.masking import redact, redact_secrets, unmasked_parts
from infra.core.redaction.pseudonyms import use_key
from infra.core.redaction.search import SearchText
from infra.core.redaction.values import MASK

__all__ = ["MASK", "SearchText", "redact", "redact_secrets", "unmasked_parts", "use_key"]
