"""ABO genotypes in pedigrees."""
