"""What deserves a look, and why a K lost."""

from collections import defaultdict

import pytest

from plic_cli.report.choice import close_rival, criterion_chart, reason
from plic_cli.report.overview import Listing, overview_rows


def listing(name, message="", status="ok", rival=None, channels=1, **traits):
    summary = {"status": status, "message": message, "channels": channels, "method": "plic"}
    usual = {"K": 3, "phi": 1.0, "mean": 100, "region": 0.2}
    return Listing(name, summary, (8, 8), usual | traits, 20, rival)


def flagged(*odd, usual=40):
    listings = [*(listing(f"{n}", mean=100 + n % 3) for n in range(usual)), *odd]
    rows = overview_rows(listings, defaultdict(lambda: {"notice": "", "thumbnail": True}))
    return [(row["name"], *row["flags"][0]) for row in rows if row["flags"]]


def scores(*rows, chosen):
    return [
        {"k": k, "plic": plic, "mmic": -k, "status": status, "chosen": k == chosen}
        for k, (plic, status) in enumerate(rows, 1)
    ]


def test_failures_then_close_calls_then_unusual_images():
    found = flagged(
        listing("noted", "K reached --kmax 3"),
        listing("odd", K=6),
        listing("tie", rival=4),
        listing("near", "classes 1 and 2 are barely distinct"),
        listing("broken", "the file is empty", "failed"),
    )
    assert [name for name, *_ in found] == ["broken", "tie", "near", "odd", "noted"]


@pytest.mark.parametrize(
    ("trait", "text"),
    [
        ({"K": 4}, "K is 4, where 3 is usual"),
        ({"phi": 0.2}, "phi is 0.2, where 1 is usual"),
        ({"mean": 150}, "The mean is 150, where 101 is usual"),
        ({"region": 0.6}, "The region covers 60%, where 20% is usual"),
        ({"region": 0}, "The region of interest is empty"),
    ],
)
def test_an_image_far_from_the_rest_is_unusual(trait, text):
    assert flagged(listing("odd", **trait)) == [("odd", "unusual", text)]


def test_what_is_not_unusual():
    assert flagged(listing("slight", phi=1.2, mean=108, region=0.23)) == []
    assert flagged(*(listing(f"second group {n}", K=5) for n in range(10))) == []
    assert flagged(listing("colour", K=6, channels=3)) == []
    assert flagged(listing("too few to tell", K=6), usual=5) == []


def test_only_an_acceptable_k_makes_a_close_call():
    assert close_rival(scores((-500, "ok"), (-100, "ok"), (-104, "ok"), chosen=2), "plic") == 3
    assert close_rival(scores((-500, "ok"), (-100, "ok"), (-99, "edge"), chosen=2), "plic") is None
    assert close_rival(scores((-500, "ok"), (-100, "ok"), chosen=1), "mmic") == 2


def test_each_k_has_its_reason():
    table = scores((-9, "ok"), (-5, "ok"), (-1, "ok"), (0, "not-distinct"), chosen=2)
    assert [reason(row, table, "classic") for row in table] == [
        "Scores lower",
        "Chosen",
        "Comes after the first peak",
        "Two classes are not distinct",
    ]


def test_the_chart_places_each_score():
    table = scores((-300, "ok"), (-100, "ok"), (0, "edge"), (None, "empty"), chosen=2)
    kinds, centres = zip(*criterion_chart(table, "plic").dots, strict=True)
    low, middle, high = (y for _, y in centres)
    assert kinds == ("ok", "chosen", "passed")
    assert (middle - high) / (low - high) == pytest.approx(1 / 3, abs=0.01)
    assert low > high
