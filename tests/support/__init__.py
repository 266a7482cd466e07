"""Servers, kernels and browsers that the tests share."""
