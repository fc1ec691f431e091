"""What one instance costs a deployment: the price that its table states, or else the catalog's."""

from typing import NamedTuple

from infra.platforms.deployment import Deployment


class Price(NamedTuple):
    hourly_usd: float | None
    note: str  # its basis, or how to state it


def price_of(deployment: Deployment, hardware: str | None) -> Price:
    if hardware is None:
        return Price(None, "Its hardware is not known. Name it with `instance_type` or `gpu`.")
    if stated := (deployment.hourly_usd or {}).get(hardware):
        return Price(stated, f"{hardware}: as `hourly_usd` states.")
    for each in deployment.HARDWARE:
        if each.name == hardware and each.hourly_usd:
            return Price(each.hourly_usd, each.price_note)
    return Price(
        None,
        f"The catalog has no price for {hardware}. State that of one instance under "
        f'[deployments.{deployment.name}], as in `hourly_usd = {{ "{hardware}" = 4.50 }}`.',
    )
