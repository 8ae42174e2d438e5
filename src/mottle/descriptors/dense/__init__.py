"""What dense SIFT and dense SURF share: the points, and the sums over the windows round them."""
