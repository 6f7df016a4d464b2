"""Turns address ranges that may overlap into a sorted table that says who owns each address.

Units, symbols, line sequences and inlined calls all overlap in real files. A range with its owner
is a claim. The claim added last wins, so callers settle overlaps by the order in which they add.
"""

import cython
from cython.cimports.libc.stdint import uint64_t

from indexer.base.arrays import Column, Vector


class SpanMap:
    """The whole address space, cut into spans from 0 on. Owner 0 means that a span has none."""

    def __init__(self, starts: Column, owners: Column) -> None:
        self.starts = starts
        self.owners = owners

    def position(self, address: uint64_t) -> uint64_t:
        return self.starts.rank(address, 0, self.starts.size) - 1

    def owner(self, position: uint64_t) -> uint64_t:
        return self.owners.at(position)

    def end(self, position: uint64_t) -> uint64_t:
        if position + 1 == self.starts.size:
            return ~cython.cast(uint64_t, 0)
        return self.starts.at(position + 1)

    def find(self, address: uint64_t) -> uint64_t:
        return self.owners.at(self.position(address))


class SpanBuilder:
    """Collects claims. Where they overlap, the one added last wins."""

    def __init__(self) -> None:
        self._lows = Vector()
        self._highs = Vector()
        self._owners = Vector()
        self._heap = Vector()  # the claims that cover the current address, the latest on top

    def add(self, low: uint64_t, high: uint64_t, owner: uint64_t) -> None:
        if low < high:
            self._lows.push(low)
            self._highs.push(high)
            self._owners.push(owner)

    def _heap_push(self, claim: uint64_t) -> None:
        hole: uint64_t = self._heap.size
        self._heap.push(claim)
        heap: cython.p_ulonglong = self._heap.data
        while hole and heap[(hole - 1) // 2] < claim:
            heap[hole] = heap[(hole - 1) // 2]
            hole = (hole - 1) // 2
        heap[hole] = claim

    def _heap_pop(self) -> None:
        heap: cython.p_ulonglong = self._heap.data
        self._heap.size -= 1
        size: uint64_t = self._heap.size
        claim: uint64_t = heap[size]
        hole: uint64_t = 0
        while 2 * hole + 1 < size:
            child: uint64_t = 2 * hole + 1
            if child + 1 < size and heap[child + 1] > heap[child]:
                child += 1
            if heap[child] < claim:
                break
            heap[hole] = heap[child]
            hole = child
        heap[hole] = claim

    def build(self) -> SpanMap:
        order: Vector = self._lows.order()
        heap: Vector = self._heap
        starts: Vector = Vector()
        owners: Vector = Vector()
        opened: uint64_t = 0
        address: uint64_t = 0
        while True:
            while heap.size and self._highs.data[heap.data[0]] <= address:
                self._heap_pop()
            while opened < order.size and self._lows.data[order.data[opened]] == address:
                self._heap_push(order.data[opened])
                opened += 1
            owner: uint64_t = self._owners.data[heap.data[0]] if heap.size else 0
            if owners.size == 0 or owners.data[owners.size - 1] != owner:
                starts.push(address)
                owners.push(owner)
            if opened < order.size:
                address = self._lows.data[order.data[opened]]
                if heap.size:
                    address = min(address, self._highs.data[heap.data[0]])
            elif heap.size:
                address = self._highs.data[heap.data[0]]
            else:
                return SpanMap(starts.freeze(8), owners.freeze(4))
