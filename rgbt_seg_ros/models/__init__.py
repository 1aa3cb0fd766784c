"""Model files, their card, and the models that ship in the package."""
