"""Holds eks-stepup against tools that were written elsewhere."""
