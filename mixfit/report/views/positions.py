"""Blocks that list a book's positions as they were understood."""

from collections.abc import Iterator, Sequence
from functools import partial

from mixfit.analysis.positions import BookPosition, ExclusionReason, ResolvedBook
from mixfit.report.blocks import Block, TableBlock, TableColumn, TextBlock
from mixfit.report.formatting import (
    NumberFormatter,
    format_amount,
    format_count,
    format_percent,
)
from mixfit.report.views.common import MAX_LISTED_POSITIONS

MAX_LISTED_EXCLUSIONS = 10  # of each reason
_EXCLUSION_LABELS = frozendict(
    {
        ExclusionReason.UNPRICED: "Excluded for lack of prices",
        ExclusionReason.CASH: "Cash, which has no risk",
        ExclusionReason.PENDING: "Pending, and not counted",
        ExclusionReason.TOTAL: "Totals, which are not positions",
        ExclusionReason.EMPTY: "Rows without an amount",
    }
)


def build_unpriced_blocks(book: ResolvedBook) -> Iterator[Block]:
    """Yield the warning that belongs beside the VaR, if `book` has unpriced positions."""
    if not book.unpriced:
        return
    text = f"The risk omits {format_count(len(book.unpriced), 'position')} without prices"
    unknown_count = sum(item.amount is None for item in book.unpriced)
    if unknown_count == len(book.unpriced):
        text += ", of unknown value"
    else:
        text += f": {format_percent(book.unpriced_share)} of the book's gross value"
        if unknown_count:
            text += f", not counting {unknown_count:,} of unknown value"
    yield TextBlock(f"{text}.", "warning", is_summary=True)


def build_position_blocks(book: ResolvedBook) -> Iterator[Block]:
    """Yield the table of the positions of `book`, what was excluded, and how it was read."""
    format_money: NumberFormatter = format_percent
    if not book.is_weights:
        largest_amount = max(map(abs, book.values()), default=0.0)
        format_money = partial(format_amount, scale=largest_amount)
    yield _build_position_table(book, format_money)
    for reason, label in _EXCLUSION_LABELS.items():
        items = [
            item.name if item.amount is None else f"{item.name} ({format_money(item.amount)})"
            for item in book.excluded
            if item.reason == reason
        ]
        if len(items) > MAX_LISTED_EXCLUSIONS:
            items[MAX_LISTED_EXCLUSIONS:] = [f"{len(items) - MAX_LISTED_EXCLUSIONS:,} others"]
        if items:
            yield TextBlock(f"{label}: {'; '.join(items)}.")
    if book.description:
        yield TextBlock(book.description, "aside")


def _build_position_table(book: ResolvedBook, format_money: NumberFormatter) -> TableBlock:
    listed: Sequence[BookPosition] = book.positions
    if len(listed) > MAX_LISTED_POSITIONS:
        by_size = sorted(listed, key=lambda position: -abs(position.amount))
        unlisted = by_size[MAX_LISTED_POSITIONS:]
        others = BookPosition(
            series=f"{len(unlisted):,} others", amount=sum(item.amount for item in unlisted)
        )
        listed = [*by_size[:MAX_LISTED_POSITIONS], others]
    unit = f"\n{book.base_currency}" if book.base_currency else ""
    optional_columns = [
        TableColumn("currency", [item.currency or "" for item in listed], is_left_aligned=True),
        TableColumn("quantity", [_format_quantity(item.quantity) for item in listed]),
        TableColumn(f"price{unit}", [_format_price(item.price) for item in listed]),
    ]
    columns = [
        TableColumn("position", [item.series for item in listed], is_left_aligned=True),
        *(column for column in optional_columns if any(column.cells)),
        TableColumn(
            "weight" if book.is_weights else f"amount{unit}",
            [format_money(item.amount) for item in listed],
        ),
    ]
    return TableBlock("Positions", columns)


def _format_quantity(quantity: float | None) -> str:
    return "" if quantity is None else f"{quantity:,.12g}"


def _format_price(price: float | None) -> str:
    if price is None:
        return ""
    return f"{price:,.2f}" if abs(price) >= 1 else f"{price:.4g}"
