"""Look after a store: how far it has got, whether it is sound, and joining several."""
