"""Array operations in the forms that XLA compiles best for a CPU. Each gives the plain form's values."""
