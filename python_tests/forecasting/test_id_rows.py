import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wgpnn_fast import InputError
from wgpnn_fast.events.names import Names
from wgpnn_fast.forecasting.id_rows import ANY, id_rows

NAMES = Names("relation", ["Fight", "Arrest, detain", "fight back", "42", "Arrest"])


@pytest.mark.parametrize(
    ("cell", "ids"),
    [
        *((null, [ANY]) for null in (None, np.nan, pd.NA, " ")),
        (" Fight", [0]),
        (42.0, [3]),
        ("Arrest, detain", [1]),
        ("Arrest, Fight", [0, 4]),
        (np.array(["Arrest", "Fight", "Arrest"]), [0, 4]),
        ([re.compile("fight", re.IGNORECASE), "42"], [0, 2, 3]),
    ],
)
def test_a_cell_gives_its_ids(cell, ids):
    assert id_rows(NAMES, [cell]).checked()[0].tolist() == ids


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (["Fight", "Arest"], 'closest are "Arrest"'),
        (re.compile("^z"), "No relation matches"),
        ([], "is empty"),
    ],
)
def test_a_bad_cell_is_named_with_its_cause(cell, cause):
    rows = id_rows(NAMES, ["Fight", cell])
    assert rows.known.tolist() == [True, False]
    with pytest.raises(InputError, match=f"Query 2: .*{cause}"):
        rows.checked()


@given(st.lists(st.none() | st.lists(st.integers(0, 4), max_size=3)))
def test_a_column_keeps_its_rows_in_order(wanted):
    rows = id_rows(NAMES, [ids and [NAMES.names[number] for number in ids] for ids in wanted])
    assert [rows[row].tolist() for row in range(len(rows))] == [
        [ANY] if ids is None else sorted(set(ids)) for ids in wanted
    ]
