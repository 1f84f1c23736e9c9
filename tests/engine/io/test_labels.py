import pandas as pd
import pytest

from tests.support.io_data import RATIOS, SECTORS, join_diagnostics, load_files, write_file
from trendtui.engine.config import InMemoryInput, ReadOptions
from trendtui.engine.errors import AmbiguousInputError, TrendtuiError
from trendtui.engine.io.user_labels import read_labels


@pytest.fixture
def dataset(tmp_path):
    return load_files(
        write_file(tmp_path, RATIOS[:6].assign(Sector=SECTORS[:6], cluster=[0, 1, 2, 0, 1, None]).to_csv())
    )


def test_label_column_lookup_ignores_case(dataset):
    assert read_labels("sector", dataset).column == "Sector"
    user_labels = read_labels("CLUSTER", dataset)
    assert user_labels.label_by_item == {"F000": "0", "F001": "1", "F002": "2", "F003": "0", "F004": "1"}
    assert "F005" in join_diagnostics(user_labels, "unmatched")


@pytest.mark.parametrize("labels", ["001122", "aabbcc"])
@pytest.mark.parametrize(
    ("header", "row_template"),
    [
        *[("id,label\n", "f00{0},{1}"), ("", "F00{0},{1}"), ("Mine;Firm\n", "{1};F00{0}")],
        *[("", "{1}"), ("group\n", "{1}"), ("0\n", "{1}"), (",0\n", "{0},{1}")],
        ("ticker,cluster,score\n", "F00{0},{1},0.{0}"),
        ("ticker,kmeans,distance\n", "F00{0},{1},7"),
    ],
)
def test_label_file_layouts_parse_identically(tmp_path, dataset, header, row_template, labels):
    path = write_file(
        tmp_path, header + "\n".join(row_template.format(*pair) for pair in enumerate(labels)), "labels.csv"
    )
    user_labels = read_labels(str(path), dataset)
    assert user_labels.label_by_item == dict(zip(dataset.items, labels, strict=True))
    assert user_labels.column is None


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("first_index", [0, 1])
def test_reordered_index_is_matched_by_row_number(tmp_path, has_ids, first_index):
    dataset = load_files(write_file(tmp_path, RATIOS[:6].to_csv(index=has_ids)))
    labels = pd.Series(list("210210"), range(first_index, first_index + 6), name="cluster")
    path = write_file(tmp_path, labels.sort_values().to_csv(), "labels.csv")
    assert read_labels(str(path), dataset).label_by_item == dict(zip(dataset.items, labels, strict=True))


@pytest.mark.parametrize(
    ("label_text", "expected"),
    [
        ("-1 0 1 -1 0 1", "0 1 0 1"),
        ("-1 1 1 -1 1 1", None),
        ("NA EU NA EU APAC EU", None),
        ("NA a b a b a", "a b a b a"),
    ],
)
def test_noise_and_missing_labels_are_omitted(tmp_path, label_text, expected):
    frame = RATIOS[:6].assign(mine=label_text.split())
    dataset = load_files(write_file(tmp_path, frame.to_csv()))
    for column_or_file in ("mine", str(write_file(tmp_path, frame.mine.to_csv(), "labels.csv"))):
        assert " ".join(read_labels(column_or_file, dataset).label_by_item.values()) == (
            expected or label_text
        )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0\n1\n", "6 labels"),
        ("id,label\nF000,a\nF000,b\nF001,a\n", "both a and b"),
        ("id,mine,yours\nF000,a,x\nF001,a,x\nF002,b,y\n", "mine, yours"),
        (",label\n70,a\n20,a\n30,a\n40,b\n50,b\n60,b\n", "names none of the items"),
        (None, "neither a file nor a column"),
    ],
)
def test_invalid_labels_error_states_cause(tmp_path, dataset, content, message):
    with pytest.raises(TrendtuiError, match=message):
        read_labels(str(write_file(tmp_path, content, "labels.csv")) if content else "industry", dataset)


def test_label_column_option_resolves_ambiguity(tmp_path, dataset):
    path = str(write_file(tmp_path, "id,mine,yours\nF000,a,x\nF001,a,x\nF002,b,y\n", "labels.csv"))
    with pytest.raises(AmbiguousInputError) as error_info:
        read_labels(path, dataset)
    options = ReadOptions(**{error_info.value.option: error_info.value.choices[1][0]})
    assert read_labels(path, dataset, options).label_by_item == {"F000": "x", "F001": "x", "F002": "y"}


def test_labels_load_from_data_frame(dataset):
    frame = pd.DataFrame({"cluster": [2, 2, 1, 1, 0, 0]}, list(dataset.items[::-1]))
    assert "".join(read_labels(InMemoryInput("labels", frame), dataset).label_by_item.values()) == "001122"


def test_label_leakage_is_reported(tmp_path):
    frame = RATIOS.assign(Sector=SECTORS, kind=pd.factorize(SECTORS)[0] * 1.5)
    assert "kind" in join_diagnostics(
        read_labels("Sector", load_files(write_file(tmp_path, frame.to_csv()))), "suspicious"
    )
