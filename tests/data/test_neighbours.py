import numpy as np
import pytest
from scipy.spatial.distance import cdist

from treated.data.lexicons import NeighbourSearch


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_search_agrees_with_sorting_every_distance(metric):
    vectors = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)
    rows = range(299, 10, -1)
    found = NeighbourSearch(vectors, cosine=metric == "cosine").nearest(rows, 4)
    assert found.tolist() == cdist(vectors[rows], vectors, metric).argsort(1)[:, 1:5].tolist()


def test_a_row_has_no_more_neighbours_than_there_are_other_rows():
    search = NeighbourSearch(np.array([[0], [3], [1]], dtype=np.float32))
    assert search.nearest([0], 5).tolist() == [[2, 1]]
    assert search.nearest([0], 5, own=True).tolist() == [[0, 2, 1]]
    assert search.nearest([], 5).shape == (0, 2)
