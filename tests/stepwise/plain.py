"""The method written out as plainly as possible, with determinants and lists, to check the kernels by."""

import numpy as np
from scipy.stats import f


def wilks(A, B, repaired):
    """Return Lambda of two groups of responses, and the number of responses that it rests on."""
    both = np.vstack([A, B])
    centred = both - both.mean(axis=0)
    kept = []
    for column in np.flatnonzero(np.ptp(both, axis=0)):
        trial = centred[:, [*kept, column]]
        if np.linalg.matrix_rank(trial / np.linalg.norm(trial, axis=0), tol=1e-7) > len(kept):
            kept.append(column)
    if len(kept) < both.shape[1] and not repaired:
        return 0.0, both.shape[1]
    within = np.vstack([A - A.mean(axis=0), B - B.mean(axis=0)])[:, kept]
    value = np.linalg.det(within.T @ within) / np.linalg.det(centred[:, kept].T @ centred[:, kept])
    return (value if value >= 1e-12 else 0.0), len(kept)


class PlainTree:
    def __init__(self, X, Y, min_samples, alpha, repaired):
        self.X, self.Y, self.alpha, self.repaired = X, Y.reshape(len(X), -1), alpha, repaired
        self.small = min_samples + self.Y.shape[1]
        self.rows, self.links, self.critical = [], [], {}
        work, closed = [self.add(list(range(len(X))))], set()
        for number in range(12):
            done, before = [], len(self.rows)
            while work:
                node = work.pop()
                sides = None if node in closed or number == 11 else self.best_cut(self.rows[node])
                if sides:
                    self.links[node] = (self.add(sides[0]), self.add(sides[1]))
                    work += self.links[node]
                else:
                    closed.add(node)
                    done.append(node)
            if len(self.rows) == before:
                break
            work = self.merge(done)

    def add(self, rows):
        self.rows.append(rows)
        self.links.append((-1, -1))
        return len(self.rows) - 1

    def differ(self, a, b):
        value, p = wilks(self.Y[a], self.Y[b], self.repaired)
        if p == 0 or value == 0:
            return p > 0 and self.repaired
        df = len(a) + len(b) - p - 1
        if (p, df) not in self.critical:
            self.critical[p, df] = f.isf(self.alpha, p, df)
        return (1 - value) / value * df / p >= self.critical[p, df]

    def best_cut(self, rows):
        if len(rows) <= self.small:
            return None
        least, sides = 1.0, None
        for x in self.X.T:
            ranked = sorted(rows, key=x.__getitem__)
            cuts = [k for k in range(1, len(rows)) if not self.repaired or x[ranked[k - 1]] < x[ranked[k]]]
            values = [wilks(self.Y[ranked[:k]], self.Y[ranked[k:]], self.repaired)[0] for k in cuts]
            if not self.repaired and 0 in values and not any(0 < value < 1 - 1e-12 for value in values):
                return None
            for k, value in zip(cuts, values, strict=True):
                if value < least - 1e-12 and (self.repaired or value > 0):
                    least, sides = value, (ranked[:k], ranked[k:])
        return sides if sides and self.differ(*sides) else None

    def merge(self, nodes):
        low = 0
        while low < len(nodes):
            a = self.rows[nodes[-1]]
            for position in range(len(nodes) - 2, low - 1, -1):
                b = self.rows[nodes[position]]
                if min(len(a), len(b)) > self.small and not self.differ(a, b):
                    new = self.add(a + b)
                    self.links[nodes.pop()] = self.links[nodes[position]] = (new, new)
                    nodes[position], low = new, 0
                    break
            else:
                nodes[-1], nodes[low] = nodes[low], nodes[-1]
                low += 1
        return nodes
