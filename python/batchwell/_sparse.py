"""Rows of a sparse matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _check


class Sparse:
    """Rows in compressed sparse row form.

    Row `i` has the values `data[indptr[i]:indptr[i + 1]]`, at those `indices`. The three are NumPy
    arrays, or tensors under `to="torch"`.
    """

    __slots__ = ("data", "indices", "indptr", "shape")

    def __init__(self, indptr: Any, indices: Any, data: Any, shape: tuple[int, int]) -> None:
        self.indptr, self.indices, self.data, self.shape = indptr, indices, data, shape

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice) -> Any:
        """One row as a dense vector, or consecutive rows as a `Sparse`."""
        start, stop = _check.consecutive(rows, len(self))
        first, end = int(self.indptr[start]), int(self.indptr[stop])
        indptr, shape = self.indptr[start : stop + 1] - first, (stop - start, self.shape[1])
        part = Sparse(indptr, self.indices[first:end], self.data[first:end], shape)
        return part if isinstance(rows, slice) else part.to_dense()[0]

    def to_dense(self) -> Any:
        """The rows as an array, or as a tensor. Repeated indices add up, as in SciPy."""
        if hasattr(self.data, "new_zeros"):
            torch = _check.package("torch", "a tensor")
            rows = torch.repeat_interleave(self.indptr.diff(), output_size=len(self.data))
            at = (rows, self.indices.long())
            # torch cannot add these, but signed integers of the same size add to the same bits.
            signed = {
                torch.uint16: torch.int16,
                torch.uint32: torch.int32,
                torch.uint64: torch.int64,
            }
            if alike := signed.get(self.data.dtype):
                bits = self.data.view(alike)
                sums = bits.new_zeros(self.shape).index_put_(at, bits, accumulate=True)
                return sums.view(self.data.dtype)
            return self.data.new_zeros(self.shape).index_put_(at, self.data, accumulate=True)
        dense = np.zeros(self.shape, self.data.dtype)
        starts = np.repeat(np.arange(len(self)) * self.shape[1], np.diff(self.indptr))
        np.add.at(dense.reshape(-1), starts + np.asarray(self.indices), np.asarray(self.data))
        return dense

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_matrix`."""
        parts = tuple(map(_check.host_array, (self.data, self.indices, self.indptr)))
        return _check.package("scipy.sparse", "to_scipy()").csr_matrix(parts, shape=self.shape)

    def to_torch(self) -> Any:
        """A tensor in torch's sparse CSR layout, with each row's indices sorted and distinct."""
        torch = _check.package("torch", "to_torch()")
        indptr, indices, data = map(torch.as_tensor, (self.indptr, self.indices, self.data))
        rows = torch.repeat_interleave(indptr.diff(), output_size=len(data))
        if bool(((indices.diff() > 0) | (rows.diff() > 0)).all()):
            parts = (indptr.to(indices.dtype), indices, data)
            return torch.sparse_csr_tensor(*parts, self.shape, check_invariants=False)
        places = torch.stack([rows, indices.long()])
        listed = torch.sparse_coo_tensor(places, data, self.shape, check_invariants=False)
        return listed.coalesce().to_sparse_csr()

    def _map(self, change: Callable[[Any], Any]) -> "Sparse":
        return Sparse(change(self.indptr), change(self.indices), change(self.data), self.shape)

    def __repr__(self) -> str:
        return f"Sparse(shape={self.shape}, dtype={self.dtype}, values={len(self.data)})"
