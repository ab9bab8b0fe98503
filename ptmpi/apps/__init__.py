"""The applications: a model, its inputs and its results in each folder."""
