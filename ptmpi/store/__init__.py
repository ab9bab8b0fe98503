"""The Zarr store of a run. docs/store.md gives its format."""
