"""The lowest values of any energy on a box, and the probability of rare ones."""
