"""What deserves a look, and why a K lost."""

from collections import defaultdict

import pytest

from plic_cli.batch.store.records import Entry
from plic_cli.report.choice import Neighbours, close_rival, criterion_chart, reason, verdict
from plic_cli.report.overview import Listing, overview_rows


def listing(name, message="", status="ok", rival=None, doubt=0, channels=1, **traits):
    summary = {"status": status, "message": message, "channels": channels, "method": "plic"}
    usual = {"K": 3, "phi": 1.0, "mean": 100, "region": 0.2}
    return Listing(name, summary, (8, 8), usual | traits, 20, rival, doubt)


def flagged(*odd, usual=40):
    listings = [*(listing(f"{n}", mean=100 + n % 3) for n in range(usual)), *odd]
    rows = overview_rows(listings, defaultdict(lambda: {"notice": "", "thumbnail": True}))
    return [(row["name"], *row["flags"][0]) for row in rows if row["flags"]]


def scores(*rows, chosen):
    return [
        {"k": k, "plic": plic, "mmic": -k, "status": status, "chosen": k == chosen}
        for k, (plic, status) in enumerate(rows, 1)
    ]


def test_the_worst_come_first():
    found = flagged(
        listing("near", "classes 1 and 2 are barely distinct", doubt=0.2),
        listing("nearer", "class 2 may be two", doubt=0.45),
        listing("odd", K=5),
        listing("odder", K=8),
        listing("noted", "K reached --kmax 3"),
        listing("blank", "the image is blank: it has only one value"),
        listing("broken", "the file is empty", "failed"),
    )
    order = ["broken", "blank", "noted", "odder", "odd", "nearer", "near"]
    assert [name for name, *_ in found] == order


@pytest.mark.parametrize(
    ("trait", "text"),
    [
        ({"K": 4}, "it has 4 classes, where 3 is usual"),
        ({"phi": 0.2}, "its labels are more speckled than usual: phi is 0.20, not 1.00"),
        ({"mean": 150}, "it is brighter than usual: its mean is 150, not 101"),
        ({"region": 0.6}, "its region covers 60%, where 20% is usual"),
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
    assert close_rival(scores((-500, "ok"), (-100, "ok"), (-104, "ok"), chosen=2), "classic") == 3
    assert (
        close_rival(scores((-500, "ok"), (-100, "ok"), (-99, "edge"), chosen=2), "classic") is None
    )
    assert close_rival(scores((-500, "ok"), (-100, "ok"), chosen=1), "mmic") == 2


@pytest.mark.parametrize(
    ("method", "rows", "why"),
    [
        (
            "plic",
            [(-9, "ok"), (-5, "ok"), (-1, "not-distinct")],
            "K = 1 would join classes 1 and 2, which are distinct, and K = 3 would cut class 2 "
            "into parts that are not, though PLIC rewards such cuts",
        ),
        (
            "plic",
            [(-9, "ok"), (-5, "ok")],
            "K = 1 would join classes 1 and 2, which are distinct, and --kmax allows no more",
        ),
        ("classic", [(-9, "ok"), (-5, "ok"), (-7, "ok")], "PLIC first peaks there"),
        ("dp", [], "dp inferred that many"),
    ],
)
def test_one_sentence_says_why_k_won(method, rows, why):
    tables = {"summary.csv": [{"k": 2, "method": method}], "plic.csv": scores(*rows, chosen=2)}
    assert (
        verdict(Entry("a", [], tables), Neighbours(2, (1, 2)))
        == f"It has 2 classes, because {why}."
    )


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
