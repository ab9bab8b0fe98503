"""Python runs this in each process that a test launches."""

from seeding import repeat_fresh_seeds

repeat_fresh_seeds()
