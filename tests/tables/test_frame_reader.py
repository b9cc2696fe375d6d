import numpy as np
import pandas as pd
import pyarrow as pa

from likelier.tables.frame_reader import convert_arrow_array


def test_private_pandas_iterator_yields_each_column_array_in_order():
    frame = pd.DataFrame({"a": [0.5, 1], "b": ["x", "y"], "c": [1.5, 2], "d": [True, False]})
    frame = frame.assign(e=frame["b"].astype("category"), f=pd.array([1, 2], "Int64"))
    for array, (_, series) in zip(frame._iter_column_arrays(), frame.items(), strict=True):
        assert isinstance(array, np.ndarray | pd.api.extensions.ExtensionArray)
        assert (array.dtype, list(array)) == (series.dtype, series.tolist())


def test_nulls_of_sliced_arrow_arrays_are_missing():
    numbers = convert_arrow_array(pa.array([None, 1.5, None, 2.5] * 5)[9:12])
    np.testing.assert_array_equal(numbers, [1.5, np.nan, 2.5])
    labels = convert_arrow_array(pa.array([None, "a", None, "b"] * 5).dictionary_encode()[9:12])
    assert labels.decode_values().tolist() == ["a", None, "b"]
