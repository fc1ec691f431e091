"""The rules of approval. They are stored with what they guard, so that another folder cannot lift them."""

from pydantic import BaseModel


class Policy(BaseModel):
    second_approver: bool = False
    max_hourly_usd: float | None = None

    def and_also(self, other: "Policy") -> "Policy":
        """The stricter of each rule."""
        caps = [cap for cap in (self.max_hourly_usd, other.max_hourly_usd) if cap is not None]
        return Policy(
            second_approver=self.second_approver or other.second_approver,
            max_hourly_usd=min(caps, default=None),
        )
