"""Where a model fits, and where its weights are."""

from collections.abc import Mapping, Sequence

from infra.capacity.base import Listing, WeightsLocation
from infra.catalog.hardware import T4, Gpu
from infra.catalog.memory import Fit
from infra.catalog.models import WEIGHTS, ModelSpec
from infra.catalog.offers import price_notes
from infra.catalog.serving import Serving
from infra.core.card import Block, Bold, Card, Facts, Note, Paragraph, Preformatted, Table
from infra.core.redaction import redact
from jobs.runtime.views.text import MISSING, amount, dollars, with_code


def fit_card(name: str, model: ModelSpec, rooms: Mapping[Gpu, Fit], offers: Sequence[Serving]) -> Card:
    any_room = next(iter(rooms.values()))
    rows = [
        [
            gpu.label,
            f"{room.kv_tokens:,}",
            f"{int(room.requests):,}" if room.fits else "no fit",
            "measured" if room.measured else "estimated",
        ]
        for gpu, room in rooms.items()
    ]
    guess = ", going by its name" if model.guessed else ""
    blocks: list[Block] = [
        Paragraph(
            f"Its weights take {any_room.weights_gib:.1f} GiB{guess}. On one GPU, the KV cache holds this "
            f"many tokens, or full requests of {any_room.context:,}:"
        ),
        Table(["GPU", "KV tokens", "Full", "Basis"], rows),
    ]
    if offers:
        priced = [(offer.hardware.platform, _offer(offer)) for offer in offers]
        blocks += [Paragraph([Bold("Cheapest on each platform")]), Facts(priced)]
        blocks.append(Note(price_notes(offer.hardware for offer in offers)))
    blocks.append(Note(f"Loading it also takes {model.ram_gib:.1f} GiB of the machine's own memory (RAM)."))
    blocks.append(Note("On an L4 and an L40S, estimates are within 7% of xbill9's measurements."))
    if T4 in rooms and rooms[T4].fits:
        blocks.append(
            Note(with_code("A T4 is used only if you name one, as in `deploy --instance-type g4dn.xlarge`."))
        )
    if not offers:
        return Card(f"vLLM can serve {name} on nothing in the catalog.", blocks, "warning")
    return Card(f"The cheapest fit for {name} is {offers[0].hardware.platform} {_offer(offers[0])}.", blocks)


def _offer(offer: Serving) -> str:
    usd, quantised = offer.hardware.hourly_usd, offer.flags.get("--quantization")
    how = f", in {quantised[0]}," if quantised else ""
    return f"{offer.hardware}{how} at " + (f"{dollars(usd)} an hour" if usd else "an unknown price")


_MOST_SHOWN = 20


def weights_card(found: Mapping[str, Listing], failures: Sequence[str]) -> Card:
    catalog = [
        (each.alias or MISSING, each.hub_id, each.precision, f"{each.gib:.1f} GiB") for each in WEIGHTS
    ]
    blocks: list[Block] = [Table(("Model", "On the hub", "Precision", "On the GPU"), catalog)]
    for place, listing in found.items():
        blocks += _listing(place, listing)
    blocks += [Paragraph(with_code(each)) for each in failures]
    blocks.append(
        Note(with_code("`fit MODEL` says where one runs, and `models copy` how to put it in a bucket."))
    )
    return Card("Gemma 4 models", blocks, "warning" if failures else "plain")


def copy_card(model: ModelSpec, target: str, script: str) -> Card:
    then = f'Then set `model = "{target}"` for a deployment, and let its server read the bucket.'
    return Card(f"To put {model.source} in {target}, run", [Preformatted(script), Note(with_code(then))])


def _listing(place: str, listing: Listing) -> list[Block]:
    copies = listing.copies
    blocks: list[Block] = [Paragraph([Bold(place), "" if copies else ": no weights."])]
    if copies:
        blocks.append(Table(("Weights", "Size"), [_weights_row(each) for each in copies[:_MOST_SHOWN]]))
    if len(copies) > _MOST_SHOWN:
        blocks.append(Note(f"And {len(copies) - _MOST_SHOWN} more, which --json lists."))
    if not listing.complete:
        blocks.append(Note("It holds too much to list whole, so there may be more, and a size may be short."))
    return blocks


def _weights_row(copy: WeightsLocation) -> tuple[str, str]:
    return redact(f"{copy.name}: {copy.location}" if copy.name else copy.location), _size(copy.bytes)


def _size(size: int | None) -> str:
    if size is None:
        return MISSING
    return f"{amount(size / 2**30)} GiB" if size >= 2**30 else f"{amount(size / 2**20)} MiB"
