"""Pooling the slow and obvious way: each cell by itself."""

import numpy as np


def pool(values, cells, counted, summarize):
    regions = [[(slice(*rows), slice(*columns)) for columns in cells.columns] for rows in cells.rows]
    return np.array([[summarize(values[region][counted[region]]) for region in row] for row in regions])


def counts(labels, bins, cells, counted):
    return pool(labels, cells, counted, lambda chosen: np.bincount(chosen.astype(int), minlength=bins))
