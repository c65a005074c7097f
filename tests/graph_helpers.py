import numpy as np


def random_edges(nodes, count, seed=0, targets=None):
    rng = np.random.default_rng(seed)
    return np.stack([rng.integers(0, nodes, count), rng.integers(0, targets or nodes, count)])


def real_edges(batch, edges):
    """The batch's edges by their nodes' numbers, once they are found to be those of `e_id`."""
    pairs = batch.n_id[batch.edge_index]
    assert np.array_equal(pairs, edges[:, batch.e_id])
    assert sum(batch.num_sampled_nodes) == len(batch.n_id)
    assert sum(batch.num_sampled_edges) == len(batch.e_id)
    return pairs


def pair_set(pairs):
    return set(map(tuple, np.asarray(pairs).T.tolist()))


def contents(loader):
    return [{name: np.asarray(value).tolist() for name, value in b.items()} for b in loader]
