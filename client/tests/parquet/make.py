"""Writes the Parquet files beside it. It needs numpy, pandas and pyarrow."""

import datetime
import decimal
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).parent
VECTORS = np.array([[0.5, -2.25], [0.125, 4.5], [3, 0]])
IDS = [7, 9, 2]
WORDS = ["é", "owl", None]


def write(name, columns, **options):
    pq.write_table(
        pa.table(columns), HERE / f"{name}.parquet", store_schema=False, **options
    )


def points(name, list_type, **options):
    vectors = pa.array(
        list(VECTORS.astype(list_type.value_type.to_pandas_dtype())), list_type
    )
    write(name, {"id": IDS, "word": WORDS, "features": vectors}, **options)


points("snappy-list-f32", pa.list_(pa.float32()), row_group_size=2)
points(
    "zstd-fixed-f16",
    pa.list_(pa.float16(), 2),
    compression="zstd",
    data_page_version="2.0",
)
points("gzip-large-f64", pa.large_list(pa.float64()), compression="gzip")
points(
    "plain-delta",
    pa.list_(pa.float32()),
    compression="none",
    use_dictionary=False,
    use_compliant_nested_type=False,
    data_page_size=1,
    write_batch_size=1,
    column_encoding={"id": "DELTA_BINARY_PACKED", "word": "DELTA_BYTE_ARRAY"},
)
points("brotli", pa.list_(pa.float32()), compression="brotli")
pd.DataFrame(VECTORS, IDS, ["0", "1"]).assign(word=WORDS).to_parquet(
    HERE / "pandas.parquet"
)

noon = datetime.datetime(2024, 1, 31, 12, 0, 0, 500000)
nested = pa.map_(pa.string(), pa.map_(pa.int32(), pa.list_(pa.bool_())))
write(
    "payloads",
    {
        "id": pa.array([uuid.UUID(int=n).bytes for n in (1, 2)], pa.uuid()),
        "vector": pa.array([[1, -2], [3, 4]], pa.list_(pa.int8())),
        "payload": [{"k": 1}, None],
        "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
        "small": pa.array([2**32 - 1, None], pa.uint32()),
        "single": pa.array([0.1, float("nan")], pa.float32()),
        "money": [decimal.Decimal("-12.50"), None],
        "day": [noon.date(), None],
        "local": pa.array([noon, None], pa.timestamp("ns")),
        "utc": pa.array([noon, None], pa.timestamp("ms", "UTC")),
        "grid": [[[1, None], [], None, [2]], []],
        "parts": [[{"a": "x", "b": [1, 2]}, None, {"a": None, "b": []}], None],
        "maps": pa.array([[("m", [(5, [True])]), ("n", None)], []], nested),
        "image": [None, b"\xff"],
    },
)
write("null-component", {"vector": [[1.0, 2.0], [1.0, None]]})
write("long-row", {"vector": [[1.0]], "zeros": [np.zeros(2_000_000, "int8")]})
